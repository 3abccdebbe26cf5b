"""Probabilities of membership, as BISG gives them and as people save them."""

from collections.abc import Sequence

import numpy as np

from .._errors import InputError
from .._tables.columns import Shares
from .._types import Floats

EVERYONE_ELSE = "everyone else"
_ROUNDING = 0.0051  # of one share that was rounded to two places
_LEAST_PERCENT = 1.5  # a row's total that fractions cannot reach


def as_shares(name: str, values: Floats, labels: Sequence[str]) -> Shares:
    """What the shares leave is one more group. A row that lacks one, or has only zeros of a whole, has none."""
    totals = values.sum(axis=1)
    known = ~np.isnan(totals)
    if not known.any():
        return Shares.from_values(name, np.full(values.shape, np.nan), labels)
    if totals[known].max() > _LEAST_PERCENT and np.median(totals[known & (totals > 0)]) > _LEAST_PERCENT:
        values, totals = values / 100, totals / 100
    slack = _ROUNDING * len(labels)
    if values[known].min() < 0 or totals[known].max() > 1 + slack:
        raise InputError(f"The shares of {name!r} must not be negative, nor add up to more than 1, or 100 %, in a row.")
    if ((totals > 0) & (totals < 1 - slack)).any() or len(labels) == 1:
        values = np.column_stack([values, (1 - totals).clip(0)])
        labels = [*labels, EVERYONE_ELSE]
    totals = values.sum(axis=1)
    return Shares.from_values(name, values / np.where(totals > 0, totals, np.nan)[:, None], labels)
