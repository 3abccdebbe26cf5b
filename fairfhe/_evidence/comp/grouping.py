"""The groups that a sensitive column is compared by."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ... import parity
from ..._errors import InputError
from ..._scenario.settings import Parity
from ..._stats.ages import PROTECTED_AGE, names_an_age
from ..._tables.columns import MISSING, Column, Levels, Numbers, as_series
from ..._tables.names import setting_for
from ..._types import Floats

RowLabels: TypeAlias = "pd.Series[Any]"  # each row's label

_MOST_CODES = 20  # HMDA has 18 for race


def is_age(name: str, values: Floats) -> bool:
    """Whether the column is named as an age, and 62 divides its values."""
    return names_an_age(name) and bool(values.min() < PROTECTED_AGE <= values.max())


def values_are_groups(name: str, values: Floats) -> bool:
    """Whether a number has two values, or a few whole ones that stand for groups."""
    distinct = pd.unique(values)
    return len(distinct) <= 2 or (
        len(distinct) <= _MOST_CODES and not (distinct % 1).any() and not is_age(name, values)
    )


def groups_of(column: Column, training: Column, settings: Parity) -> RowLabels:
    """Levels, or a few values, as they are. Another number is cut as the scenario says: else at 62 or the median."""
    at = setting_for(column.name, settings.cuts)
    if isinstance(column, Levels) or isinstance(training, Levels):
        if at is not None:
            raise InputError(f"Column {column.name!r} holds levels, not numbers, so it cannot be cut at {at:g}.")
        return as_series(column)
    groups = _cut(column, training.quantities, at)
    if not column.states:
        return groups
    labels = list(map(label_of_code, column.states.levels))
    codes = np.where(column.states.present, len(groups.cat.categories) + column.states.codes, groups.cat.codes)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index([*groups.cat.categories, *labels])))


def label_of_code(code: str) -> str:
    """The group of the rows in which a number has this code."""
    return MISSING if code == MISSING else f"{MISSING} ({code})"


def _cut(column: Numbers, training: Floats, at: float | None) -> RowLabels:
    """Rows with no quantity get no group."""
    if at is None and values_are_groups(column.name, training):
        return as_series(column).astype("category").cat.rename_categories(lambda value: f"{value:.15g}")
    if at is None and is_age(column.name, training):
        at = PROTECTED_AGE
    if at is None:
        at = max(float(np.median(training)), float(training[training > training.min()].min()))  # both sides get rows
    return parity.cut(np.nan_to_num(column.values), at).mask(np.isnan(column.values))


def is_plain_number(column: Column) -> bool:
    """Whether it is a number in every row. One with codes or missing values can only be tested by its groups."""
    return isinstance(column, Numbers) and not column.states
