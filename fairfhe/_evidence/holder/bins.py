"""A column cut into bins, by which its power to tell the groups apart is measured."""

import numpy as np
import pandas as pd

from ..._limits import MAX_TERMS
from ..._stats.ranks import quantile_bins
from ..._tables.columns import Column, Levels
from ..._types import Ints

_DECILES = 10
_MOST_VALUES = 30  # a number with no more has a bin for each


def bins_of(column: Column) -> Ints:
    """Each row's bin. A level's is its code, unless there are so many that the rarest share one."""
    if isinstance(column, Levels):
        if len(column.levels) <= MAX_TERMS:
            return column.codes
        commonest_first = np.argsort(-np.bincount(column.codes), kind="stable")
        return np.asarray(np.minimum(np.argsort(commonest_first), MAX_TERMS)[column.codes])
    bins = np.zeros(len(column.values), dtype=np.int64)
    quantities = column.quantities
    ordered = quantile_bins(quantities, _DECILES) if len(pd.unique(quantities)) > _MOST_VALUES else quantities
    bins[~np.isnan(column.values)] = np.unique(ordered, return_inverse=True)[1]
    if column.states:
        bins = np.where(column.states.present, bins.max() + 1 + column.states.codes, bins)
    return bins
