"""The complete rows of a table, in the roles that a scenario gives its columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._errors import InputError, listing, suggestion
from .._types import Bools, Floats
from .columns import Column, Levels, Numbers, as_frame
from .names import match_key
from .scenario import Scenario
from .table import Table
from .terms import check_merge

_MOST_CODES = 10


@dataclass(frozen=True)
class Sample:
    complete: Bools  # which of the table's rows these are
    target: Floats  # in the scenario's coding
    features: dict[str, Column]
    sensitive: dict[str, Column]
    outcome: Column  # the target as it was read
    missing: dict[str, int]  # rows, by the column that they lack
    given: pd.DataFrame  # what the parity test conditions on; a missing value here drops no row from a fit

    @property
    def rows(self) -> int:
        return len(self.target)

    def counts(self) -> dict[str, int]:
        return {"read": len(self.complete), "used": self.rows, "dropped": len(self.complete) - self.rows}


def training_sample(table: Table, scenario: Scenario) -> Sample:
    data = scenario.data
    for name in (*data.categorical, *data.baseline, *data.merge, *scenario.audit.recode):
        table.require(name)
    roles = set(map(match_key, [data.target, *data.sensitive, *table.index_names]))  # an index only labels the rows
    features = data.features or [name for name in table.names if match_key(name) not in roles]
    names = [data.target, *data.sensitive, *features]
    declared = set(map(match_key, data.declared_categorical))
    check_merges(table, data.merge, data.missing)
    kinds = {name: True if match_key(name) in declared else None for name in names}
    sample = _sample(table, scenario, kinds)
    table.notes += suspected_codes(sample.sensitive.values())
    for column in (sample.outcome, *sample.sensitive.values()):
        if is_constant(column):
            raise InputError(f"Column {column.name!r} has one value in all {sample.rows:,} complete rows.")
    return sample


def held_out_sample(table: Table, scenario: Scenario, training: Sample) -> Sample:
    """Rows read as the training rows were."""
    columns = [training.outcome, *training.sensitive.values(), *training.features.values()]
    sample = _sample(table, scenario, {column.name: isinstance(column, Levels) for column in columns})
    for known in (training.outcome, *training.features.values()):
        column = sample.features.get(known.name, sample.outcome)
        if isinstance(known, Levels) and isinstance(column, Levels):
            require_known_levels(column, known.levels, table.origin)
    return sample


def require_known_levels(column: Levels, known: Iterable[str], origin: str) -> None:
    keys = set(map(match_key, known))
    if unseen := [level for level in column.levels if match_key(level) not in keys]:
        raise InputError(
            f"{origin}: column {column.name!r} holds {listing(unseen)}, which the training rows lack. "
            "Remove those rows, or list the level in `missing`."
        )


def check_merges(table: Table, merges: Mapping[str, Mapping[str, Sequence[str]]], missing: Sequence[str]) -> None:
    for name, groups in merges.items():
        table.notes += check_merge(table.column(name, missing, categorical=True), groups, f"data.merge.{name}")


def suspected_codes(columns: Iterable[Column]) -> list[str]:
    """Codes for races, read as one number, would hide a gap between two of them."""
    counts = {c.name: len(np.unique(c.values)) for c in columns if isinstance(c, Numbers) and not (c.values % 1).any()}
    return [
        f"{name!r} is read as a number. If its {count} values are codes, list it in `categorical`."
        for name, count in counts.items()
        if 2 < count <= _MOST_CODES
    ]


def merged(columns: Sequence[Column], merges: Mapping[str, Mapping[str, Sequence[str]]]) -> list[Column]:
    by_key = {match_key(name): groups for name, groups in reversed(list(merges.items()))}  # the first spelling wins
    return [c.merged(by_key.get(match_key(c.name), {})) if isinstance(c, Levels) else c for c in columns]


def is_constant(column: Column) -> bool:
    return len(column.levels) < 2 if isinstance(column, Levels) else bool(np.ptp(column.values) == 0)


def complete_rows(columns: Sequence[Column], origin: str) -> Bools:
    complete: Bools = np.logical_and.reduce([column.present for column in columns])
    if not complete.any():
        emptiest = min(columns, key=lambda column: column.present.sum())
        raise InputError(f"{origin} has no complete row; column {emptiest.name!r} has the most missing values.")
    return complete


def complete_frame(
    table: Table, names: Sequence[str], missing: Sequence[str], categorical: Sequence[str]
) -> pd.DataFrame:
    """The rows that have all these columns, under their row numbers."""
    columns = table.columns(names, missing, categorical)
    return as_frame(columns, table.rows)[complete_rows(columns, table.origin)]


def _sample(table: Table, scenario: Scenario, kinds: Mapping[str, bool | None]) -> Sample:
    data = scenario.data
    read = [table.column(name, data.missing, categorical=kind) for name, kind in kinds.items()]
    read = merged(read, data.merge)
    complete = complete_rows(read, table.origin)
    columns = {column.name: column.take(complete) for column in read}
    outcome = columns.pop(data.target)
    sensitive = {name: columns.pop(name) for name in data.sensitive}
    given = table.columns(scenario.parity.given, data.missing, data.declared_categorical)
    missing = {column.name: int((~column.present).sum()) for column in read if not column.present.all()}
    context = as_frame(given, table.rows)[complete]
    return Sample(complete, _coded_target(outcome, scenario), columns, sensitive, outcome, missing, context)


def _coded_target(outcome: Column, scenario: Scenario) -> Floats:
    positive = scenario.data.positive
    if isinstance(outcome, Numbers):
        signed = scenario.model.target_coding == "-1/+1"
        if (signed or scenario.model.kind == "logistic") and not np.isin(outcome.values, (0, 1)).all():
            raise InputError(f"Target {outcome.name!r} is not 0 or 1. Set `positive` to the label that counts as 1.")
        return 2 * outcome.values - 1 if signed else outcome.values
    labels = f"Target {outcome.name!r} has the labels {listing(outcome.levels)}"
    if len(outcome.levels) > 2:
        raise InputError(f"{labels}, and only two are allowed. List the others in `missing`, or correct them.")
    if positive is None:
        raise InputError(f"{labels}. Set `positive` to the one that counts as 1.")
    hit = outcome.among([positive])
    if len(outcome.levels) == 2 and not hit.any():
        raise InputError(f"{labels}; `positive` is {positive!r}.{suggestion(positive, outcome.levels)}")
    return np.where(hit, 1.0, 0.0 if scenario.model.target_coding == "0/1" else -1.0)
