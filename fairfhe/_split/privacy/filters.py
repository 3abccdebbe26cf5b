"""Comp sees which of its rows ML leaves out, so a policy says which columns may leave a row out."""

from collections.abc import Iterable, Iterator, Sequence

from ..._design.encoding import Encoding
from ..._design.reviewed import contribution_names
from ..._design.target import is_labelled
from ..._errors import Refusal
from ..._ml.limits import Limits
from ..._scenario.settings import Scenario
from ..._tables.columns import as_series
from ..._tables.names import match_key, setting_for
from ..._tables.table import Table
from ..._types import JobKind


def require_listed_filters(scenario: Scenario, limits: Limits) -> None:
    """Refuses data.only on a column that the policy does not list. It looks at no row."""
    for name in _unlisted(scenario.data.only, limits.filters):
        raise _refusal("data.only", name)


def refuse_choice_by_value(
    table: Table, scenario: Scenario, job: JobKind, columns: Sequence[str], limits: Limits, *, testing: bool
) -> None:
    """Refuses any other setting that would leave a row out for its value in an unlisted column.

    It looks at the whole file, so the answer is the same whichever ids Comp sent.
    """
    present = [name for name in columns if name in table]
    for name in _unlisted(present, limits.filters):
        for setting in _settings_that_choose(table, scenario, job, name, limits, testing=testing):
            raise _refusal(setting, name)


def refuse_missing(columns: Iterable[str], limits: Limits) -> None:
    """Takes the columns that some of Comp's rows lack."""
    if limits.may_be_empty is None:
        return
    for name in _unlisted(columns, [*limits.may_be_empty, *limits.filters]):
        raise Refusal(
            f"its policy does not let Comp learn which rows lack {name!r}. "
            'Leave that column out, or set data.on_missing = "level".',
            "The policy's `may_be_empty` would allow it.",
        )


def _settings_that_choose(
    table: Table, scenario: Scenario, job: JobKind, name: str, limits: Limits, *, testing: bool
) -> Iterator[str]:
    data, review, encoding = scenario.data, scenario.review, Encoding.of(scenario.data)

    def is_among(names: Iterable[str | None]) -> bool:
        return match_key(name) in {match_key(each) for each in names if each}

    def holds(words: Iterable[str]) -> bool:
        unlisted = _unlisted(words, limits.missing)
        return bool(unlisted) and bool((table.which(name, unlisted) >= 0).any())

    if holds(data.missing):
        yield "data.missing"
    # A code leaves a score nothing to use. In a test file, so does any code that the training rows lack.
    scores = [data.target, data.weights, review.score if review else None, *scenario.further_scores]
    scores += contribution_names(table, scenario) if job == "review" else []
    if (testing or is_among(scores)) and holds(setting_for(name, data.codes) or []):
        yield "data.codes"
    if is_among([data.weights]):
        weights = encoding.read_strictly(table, name, categorical=False)
        if (as_series(weights) == 0).any():
            yield "a weight of 0"
    if job == "audit" and is_among([data.target]) and not is_labelled(table, data).all():
        yield "data.negative"
    if review and review.denied and is_among([review.score]):
        labels = encoding.read_levels(table, name)
        if (labels.present & ~labels.among([*review.approved, *review.denied])).any():
            yield "review.denied"


def _unlisted(names: Iterable[str], listed: Iterable[str]) -> list[str]:
    keys = set(map(match_key, listed))
    return [name for name in names if match_key(name) not in keys]


def _refusal(setting: str, name: str) -> Refusal:
    return Refusal(
        f"its policy does not let {setting} leave rows out by column {name!r}, since Comp would see which.",
        "The policy's `filters` would allow it.",
    )
