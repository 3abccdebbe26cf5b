"""A programme: a scenario file whose [[reviews]] each add their own tables to the shared ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from .._errors import InputError
from .._tables.columns import match_key
from .data import SettingsTable, Text
from .loading import Settings, read_settings, validate, validated
from .policy import PolicySettings
from .settings import Cover, Scenario

_SHARED_WITH_A_SCREEN = ("data", "policy", "report", "redlining")  # a redlining screen has no use for the others


class _Heading(SettingsTable):
    """The keys of an entry that are no tables of a scenario."""

    name: Annotated[Text, Field(pattern=r"\S")]
    each: Annotated[Text, Field(pattern=r"\S")] | None = None


@dataclass(frozen=True)
class Entry:
    """One of the [[reviews]]. With `each` it stands for a review of every level of that column."""

    name: str
    each: str | None
    settings: Settings  # its own tables, merged over the shared ones
    scenario: Scenario  # of those settings

    def scenario_at(self, level: str | None, reviews: int) -> Scenario:
        """The scenario of one of a programme's `reviews`, among which the chance of a false finding is divided."""
        added: Settings = {}
        if "significance" not in self.scenario.policy.model_fields_set:
            added["policy"] = {"significance": PolicySettings().significance / reviews}
        if self.scenario.report.model is None:
            added["report"] = {"model": title_of(self.name, level)}
        if self.each and level is not None:
            added["data"] = {"only": {self.filter_on_each or self.each: [level]}}
        return validate(merged(self.settings, added), self.name)

    @property
    def filter_on_each(self) -> str | None:
        """The key of data.only that lists the levels to review, if there is one."""
        only = self.settings["data"].get("only") or {}
        return next((name for name in only if self.each and match_key(name) == match_key(self.each)), None)


@dataclass(frozen=True)
class Programme:
    """The checked entries of a file, with its `settings` as they were given."""

    entries: list[Entry]
    settings: Settings
    cover: Cover  # the shared [report]

    @property
    def scenarios(self) -> list[Scenario]:
        return [entry.scenario for entry in self.entries]


def title_of(name: str, level: str | None) -> str:
    return name if level is None else f"{name}: {level}"


def is_programme(settings: Mapping[str, Any]) -> bool:
    return "reviews" in settings


def load_programme(path: Path, overrides: Sequence[str] = ()) -> Programme:
    """The overrides change the shared tables."""
    return validate_programme(read_settings(path, overrides), path.name)


def validate_programme(settings: Mapping[str, Any], origin: str) -> Programme:
    shared, given = {key: each for key, each in settings.items() if key != "reviews"}, settings.get("reviews")
    if not (isinstance(given, list) and given and all(isinstance(each, Mapping) for each in given)):
        raise InputError(f"{origin}: begin each review of a programme with [[reviews]], in double brackets.")
    entries = [_entry(shared, each, f"{origin}: review {number}") for number, each in enumerate(given, 1)]
    names = [match_key(entry.name) for entry in entries]
    for entry in entries:
        if names.count(match_key(entry.name)) > 1:
            raise InputError(f"{origin}: two reviews are named {entry.name!r}. Give each its own name.")
    scenarios = (entry.scenario for entry in entries)
    if len({(each.crypto, each.split.ml_path) for each in scenarios if each.split}) > 1:
        raise InputError(f"{origin}: the reviews of split data share one ML, so [crypto] and split.ml_path must agree.")
    return Programme(entries, dict(settings), validated(Cover, shared.get("report") or {}, f"{origin}: report"))


def _entry(shared: Settings, given: Mapping[str, Any], origin: str) -> Entry:
    heading = validated(_Heading, {key: given[key] for key in _Heading.model_fields if key in given}, origin)
    own, origin = {key: given[key] for key in given if key not in _Heading.model_fields}, f"{origin}, {heading.name!r}"
    if "redlining" in own:
        shared = {name: table for name, table in shared.items() if name in _SHARED_WITH_A_SCREEN}
    settings = merged(shared, own)
    if settings.get("review") is None and settings.get("redlining") is None:
        raise InputError(f"{origin}: a review of a programme needs the table `review`, or `redlining`.")
    entry = Entry(heading.name, heading.each, settings, validate(settings, origin))
    if entry.each:
        validate(merged(settings, {"data": {"only": {entry.each: ["a level"]}}}), f"{origin}: each")
    return entry


def merged(shared: Mapping[str, Any], own: Mapping[str, Any]) -> Settings:
    """Tables are merged key by key, at any depth. Any other value replaces the shared one, and so does a list."""
    joined = dict(shared)
    for key, value in own.items():
        are_tables = isinstance(value, Mapping) and isinstance(joined.get(key), Mapping)
        joined[key] = merged(joined[key], value) if are_tables else value
    return joined
