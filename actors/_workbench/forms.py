"""A scenario's settings as the fields of a form, and a form's changes written back with the comments kept."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, get_origin

import tomli
import tomlkit
from tomlkit import TOMLDocument
from tomlkit.items import Array

from fairfhe._errors import InputError, listing
from fairfhe._files import write_files
from fairfhe._scenario.loading import Settings, plain_type, table_fields, validate
from fairfhe._scenario.programme import is_programme, merged, validate_programme
from fairfhe._scenario.settings import Scenario
from fairfhe._split.wanted import wanted_by
from fairfhe._tables.columns import match_key
from fairfhe._tables.table import Table

from .._init import ml_part_path
from .contents import Content, commonest, contents, crossed_counts, label_counts
from .pages import Visit
from .setting_words import WORDS, Words

Keys = tuple[str, ...]


@dataclass
class Field:
    """One setting in a form. `shown` holds its ticked choices, or its one text."""

    keys: Keys
    words: Words
    declared: object
    shown: list[str]
    choices: dict[str, str] = field(default_factory=dict)  # each with a remark, such as its rows
    default: str = ""
    error: str = ""

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def widget(self) -> str:
        if get_origin(self.declared) is list:
            return "ticks" if self.choices else "lines"
        return "lines" if get_origin(self.declared) is dict else "menu" if self.choices else "text"

    def typed(self, visit: Visit) -> list[str]:
        texts = ["\n".join(text.splitlines()).strip() for text in visit.all(self.name)]
        return list(filter(None, texts))

    def value(self, typed: list[str]) -> object:
        """The setting's value, or None for its default. What cannot be read is left for the model to refuse."""
        if self.widget == "ticks" and (typed or self.words.takes == "columns"):
            return typed
        if not typed:
            return None
        lines = [line.strip() for line in typed[0].splitlines() if line.strip()]
        if get_origin(self.declared) is dict:
            if not all("=" in line for line in lines):
                raise InputError(f"{self.name}: each line needs a name, an equals sign and its labels.")
            pairs = (line.split("=", 1) for line in lines)
            return {name.strip(): [each.strip() for each in labels.split("|")] for name, labels in pairs}
        if self.widget == "lines":
            return list(map(_number, lines)) if get_args(self.declared) == (float,) else lines
        if self.declared is bool:
            return typed[0] == "yes"
        if self.declared in (int, float) and not self.choices:
            numbers = list(map(_number, typed[0].split()))
            return numbers[0] if len(numbers) == 1 else numbers
        return typed[0]


class Setup:
    """One scenario as a request sees it. In a programme, that is the shared settings or those of one review."""

    def __init__(self, visit: Visit) -> None:
        self.visit, self.name = visit, visit["scenario"]
        self.version = visit.get("version") or visit.folder.version(self.name)
        self.whole = visit.folder.settings(self.name)
        reviews = self.whole.get("reviews", [])
        if not (isinstance(reviews, list) and all(isinstance(each, dict) for each in reviews)):
            _require_valid(self.whole, self.name)
        self.reviews = [str(each.get("name", "")) for each in reviews]
        self._entries = dict(zip(self.reviews, reviews, strict=True))
        self.review = visit.get("review") or None
        if self.review and self.review not in self.reviews:
            raise InputError(f"{self.name} has no review named {self.review!r}.")
        self.settings = merged(self.whole, self._entries[self.review]) if self.review else self.whole
        if not self.get("data", "path"):
            raise InputError(f"{self.name} names no table in `data.path`, so it is no scenario to set up.")
        self.contents: dict[str, Content] = {}
        self._counted: dict[str, dict[str, int]] = {}
        self.unreadable, self._rows = "", 0
        try:
            with self.table() as table:
                self.contents, self._rows = contents(table), table.rows
        except InputError as error:
            self.unreadable = str(error)
        named = [("review", "score"), ("data", "sensitive"), ("data", "features"), ("parity", "given")]
        names = [*self.contents, *(name for keys in [*named, ("parity", "explain")] for name in self.listed(*keys))]
        self._spellings = {match_key(name): name for name in reversed(names)}
        self.columns = list(dict.fromkeys(map(self.spelt, names)))

    def spelt(self, column: str) -> str:
        return self._spellings.get(match_key(column), column)

    def get(self, *keys: str) -> Any:
        return _at(self.settings, keys)

    def listed(self, *keys: str) -> list[str]:
        value = self.get(*keys)
        return [] if value is None else list(map(str, value if isinstance(value, list) else [value]))

    @contextmanager
    def table(self) -> Iterator[Table]:
        folder = self.visit.folder
        path = folder.path(self.name).parent / str(self.get("data", "path"))
        with folder.table(path, self.get("data", "sheet"), self.get("data", "header_row")) as table:
            yield table

    def labels(self, column: str) -> dict[str, str]:
        return {label: f"{rows:,} rows" for label, rows in self._counts(column).items()}

    def values(self, column: str) -> str:
        """What a column holds, under the labels that the scenario gives it."""
        is_relabelled = self.get("data", "merge", column) or self.get("data", "crossed", column)
        if is_relabelled and (counts := self._counts(column)):
            return commonest(counts, self._rows)
        return self.contents[column].values if column in self.contents else ""

    def _counts(self, column: str) -> dict[str, int]:
        def merge(name: str) -> Any:
            return self.get("data", "merge", name) or {}

        parts = self.listed("data", "crossed", column)
        if any(self.get("data", "bins", name) or self.get("parity", "cuts", name) for name in parts):
            return {}  # Only a run knows the groups into which a number is cut.
        if column not in self._counted:
            with suppress(InputError), self.table() as table:  # `unreadable` says why
                self._counted[column] = (
                    crossed_counts(table, {self.spelt(name): merge(name) for name in parts}, merge(column))
                    if parts
                    else label_counts(table, self.spelt(column), merge(column))
                )
        return self._counted.get(column, {})

    def field(self, setting: str, column: str | None = None) -> Field:
        """The field of a setting such as `parity.given`, or of one column's entry in a setting such as `data.only`."""
        table, key, *bound = setting.split(".")
        model = table_fields(plain_type(table_fields(Scenario)[table].annotation))[key]
        declared, keys, words = plain_type(model.annotation), (table, key), WORDS[setting]
        path = (*keys, column, *bound) if column else (*keys, *bound)
        if column:
            declared = float if bound else plain_type(get_args(declared)[1])
        elif bound:
            declared = plain_type(table_fields(declared)[bound[0]].annotation)
        if isinstance(self.get(*path), list) and declared is str:  # the several columns of an event
            declared = list[str]
        if not self.review and (own := [name for name, each in self._entries.items() if _at(each, path) is not None]):
            words = words._replace(help=f"{words.help} It is set apart in {listing(own)}, so change it there too.")
        made = Field(path, words, declared, self.listed(*path))
        if words.takes == "columns":
            made.shown = list(map(self.spelt, made.shown))
            made.choices = {name: self.values(name) for name in self.columns}
            if table == "parity":  # Holding one of these equal would leave nothing to compare.
                for name in (*self.listed("review", "score"), *self.listed("data", "sensitive")):
                    made.choices.pop(self.spelt(name), None)
        elif words.takes == "labels":
            made.choices = self.labels(column or next(iter(self.listed("review", "score")), ""))
        elif get_origin(declared) is Literal or declared is bool:
            made.choices = dict.fromkeys(get_args(declared) or ("yes", "no"), "")
        if declared is bool:
            made.shown = ["yes" if self.get(*path) else "no" for _ in made.shown]
        elif get_origin(declared) is dict and isinstance(groups := self.get(*path), dict):
            made.shown = [f"{name} = {' | '.join(self.listed(*path, name))}" for name in groups]
        if made.choices:  # The chosen come first, and none is lost that the table lacks.
            made.choices = dict.fromkeys(made.shown if made.widget == "ticks" else [], "") | made.choices
            made.choices |= {each: "" for each in made.shown if each not in made.choices}
        elif made.shown:
            made.shown = [("\n" if made.widget == "lines" else " ").join(made.shown)]
        if isinstance(model.default, int | float) and declared is not bool:
            made.default = str(model.default)
        return made

    def save(self, fields: Sequence[Field], also: Callable[[TOMLDocument], None] | None = None) -> None:
        """Writes the fields that were changed, if the whole file is then valid. They keep what was typed."""
        changed = [each for each in fields if sorted(each.typed(self.visit)) != sorted(each.shown)]
        for each in changed:
            each.shown = each.typed(self.visit)
        with self.visit.folder.editing(self.name, self.visit["version"]) as document:
            for each in changed:
                self.put(document, each.keys, each.value(each.shown))
            if also:
                also(document)
            settings = tomli.loads(tomlkit.dumps(document))
            _require_valid(settings, self.name)
            for_ml = self.visit.folder.path(ml_part_path(self.visit.folder.path(self.name)))
            if for_ml.exists():
                write_files(for_ml.parent, {for_ml.name: wanted_by(settings, self.name).as_toml()}, replace=True)

    def put(self, document: TOMLDocument, keys: Keys, value: object) -> None:
        """Sets a setting, or with None removes it. A list is edited in place, which keeps its comments."""
        whole: Any = document
        top = whole["reviews"][self.reviews.index(self.review)] if self.review else whole
        if value is None:
            return _remove(top, keys)
        if isinstance(value, dict):  # Each entry is set by itself, so that the others keep their comments.
            dropped = [name for name in _at(top, keys) or () if _spelling(name, value) not in value]
            for name, labels in (value | dict.fromkeys(dropped)).items():
                if labels is None or labels != _at(top, (*keys, name)):
                    self.put(document, (*keys, name), labels)
            return None
        table = top
        for key in keys[:-1]:
            if (key := _spelling(key, table)) not in table:
                table[key] = tomlkit.inline_table() if self.review else {}  # which keeps a review in one block
            table = table[key]
        key = _spelling(keys[-1], table)
        if isinstance(old := table.get(key), Array) and isinstance(value, list) and "#" in old.as_string():
            for position in reversed(range(len(old))):
                if old[position] not in value:
                    del old[position]
            return old.extend([each for each in value if each not in old])
        table[key] = value
        return None


def place(error: str, fields: Sequence[Field]) -> str:
    """Puts an error beside the setting that it names. It is returned if it names none of these."""
    names = [(each.name, each) for each in fields] + [(f"`{each.keys[-1]}`", each) for each in fields]
    names += [(each.keys[-1], each) for each in fields if "_" in each.keys[-1]]  # which is no word of a sentence
    for name, each in names:
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", error):
            each.error = error
            return ""
    return error


def _require_valid(settings: Settings, name: str) -> None:
    (validate_programme if is_programme(settings) else validate)(settings, name)


def _at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value.get(_spelling(key, value)) if isinstance(value, Mapping) else None
    return value


def _spelling(key: str, table: Mapping[str, object]) -> str:
    return next((each for each in table if match_key(each) == match_key(key)), key)


def _remove(table: Any, keys: Keys) -> None:
    """Removes a key, and a table that it leaves empty, since even an empty [pricing] says something."""
    key = _spelling(keys[0], table)
    if key in table and keys[1:]:
        _remove(table[key], keys[1:])
    if key in table and not (keys[1:] and table[key]):
        del table[key]


def _number(text: str) -> object:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
