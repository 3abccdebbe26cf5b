"""The target: which rows have one, and its coding."""

import numpy as np

from .._errors import InputError, listing, suggestion
from .._notes import Code, Note
from .._scenario.data import Data
from .._scenario.settings import Scenario
from .._tables.columns import Column, Levels, Numbers
from .._tables.table import Table
from .._types import Bools, Floats
from .encoding import Encoding
from .selection import RowSelection, check_labels

_MOST_LABELS = 20  # in an account by outcome


def check_target_labels(table: Table, data: Data) -> None:
    """Refuses a `positive` or `negative` that looks misspelt."""
    if data.negative is not None and not data.merge.keys() & {data.target}:
        table.notes += check_labels(table, data.target, data.positives, "data.positive")
        table.notes += check_labels(table, data.target, data.negative, "data.negative")


def is_labelled(table: Table, data: Data) -> Bools:
    """False in each row that has a label besides those of `positive` and `negative`, if `negative` is set."""
    if data.negative is None:
        return np.ones(table.rows, bool)
    outcome = Encoding.of(data).read_levels(table, data.target)
    return outcome.among([*data.positives, *data.negative]) | ~outcome.present


def keep_labelled(selection: RowSelection, data: Data) -> None:
    """Loses the rows that a fit cannot use for their label."""
    selection.lose(~is_labelled(selection.source, data), Note(code=Code.UNLABELLED, column=data.target))


def outcome_labels(table: Table, data: Data, encoding: Encoding, *, binary: bool) -> Levels | None:
    """Every row's label, by which lost rows are counted. A quantity has none."""
    if not binary:
        return None
    labels = encoding.read_levels(table, data.target)
    return labels if len(labels.levels) <= _MOST_LABELS else None


def coded_target(outcome: Column, scenario: Scenario) -> Floats:
    data, signed = scenario.data, scenario.model.target_coding == "-1/+1"
    if isinstance(outcome, Numbers):
        if (signed or scenario.model.kind == "logistic") and not np.isin(outcome.values, (0, 1)).all():
            raise InputError(f"Target {outcome.name!r} is not 0 or 1. Set `positive` to the label that counts as 1.")
        return 2 * outcome.values - 1 if signed else outcome.values
    labels = f"Target {outcome.name!r} has the labels {listing(outcome.levels)}"
    hit = outcome.among(data.positives)
    others = len(np.unique(outcome.codes[~hit]))
    if data.positive is None and others <= 2:
        raise InputError(f"{labels}. Set `positive` to the one that counts as 1.")
    if others == 2 and not hit.any() and data.negative is None:
        raise InputError(f"{labels}; `positive` is {data.positive!r}.{suggestion(data.positives[0], outcome.levels)}")
    if others > 1 and data.negative is None:
        raise InputError(
            f"{labels}, and only two are allowed. List those that count as 1 in `positive` and as 0 in `negative`, "
            "or correct them."
        )
    return np.where(hit, 1.0, -1.0 if signed else 0.0)
