"""A column cut into bins, by which its power to tell the groups apart is measured."""

import numpy as np

from ..._limits import MAX_TERMS
from ..._stats.binned import Bins, narrowed
from ..._stats.ranks import bins_from, quantile_thresholds
from ..._tables.columns import Column, Levels
from ..._types import Floats

_DECILES = 10
_MOST_VALUES = 30  # a number with no more has a bin for each


def bins_of(column: Column) -> Bins:
    """Each row's bin. A level's is its code, unless there are so many that the rarest share one."""
    if isinstance(column, Levels):
        if len(column.levels) <= MAX_TERMS:
            return narrowed(column.codes)
        commonest_first = np.argsort(-np.bincount(column.codes), kind="stable")
        return narrowed(np.minimum(np.argsort(commonest_first), MAX_TERMS))[column.codes]
    thresholds = _thresholds(column.values)
    bins = bins_from(column.values, thresholds)
    if column.states:
        return narrowed(np.where(column.states.present, column.states.codes + np.int64(len(thresholds) + 1), bins))
    return bins


def _thresholds(values: Floats) -> Floats:
    """The least value of each bin but the first. No bin is empty."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]  # NaN is sorted last
    rises = ordered[1:] != ordered[:-1]
    if np.count_nonzero(rises) < _MOST_VALUES:
        return np.asarray(ordered[1:][rises])
    thresholds = np.unique(quantile_thresholds(ordered, _DECILES))
    return np.asarray(thresholds[thresholds > ordered[0]])
