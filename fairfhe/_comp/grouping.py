"""The groups that a sensitive column is compared by."""

import re
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .. import parity
from .._data.columns import Column, Levels, as_series
from .._data.names import setting_for
from .._data.scenario import Parity
from .._errors import InputError
from .._types import Floats

Groups: TypeAlias = "pd.Series[Any]"  # each row's label

PROTECTED_AGE = 62.0  # Regulation B's "elderly"
_AGE = re.compile(r"(co)?(app(licant)?|borrower|customer|client|cust|person)?age[ds]?(in)?(years?|yrs?)?")


def is_age(name: str, values: Floats) -> bool:
    """Whether a word of the name is "age", as none of "percentage" is, and 62 divides the values."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(_AGE.fullmatch, words)) and bool(values.min() < PROTECTED_AGE <= values.max())


def groups_of(column: Column, training: Column, settings: Parity) -> Groups:
    """Levels, or two values, as they are. A number is cut as the scenario says: else at 62 or the median."""
    at = setting_for(column.name, settings.cuts)
    if isinstance(column, Levels) or isinstance(training, Levels):
        if at is not None:
            raise InputError(f"Column {column.name!r} holds levels, not numbers, so it cannot be cut at {at:g}.")
        return as_series(column)
    values = training.values
    if at is None and len(np.unique(values)) == 2:
        return as_series(column)
    if at is None and is_age(column.name, values):
        at = PROTECTED_AGE
    middle = max(float(np.median(values)), float(values[values > values.min()].min()))  # both sides get rows
    return parity.cut(column.values, middle if at is None else at)


def own_groups(column: Column, settings: Parity) -> Groups:
    return groups_of(column, column, settings)
