"""A column cut into bins, by which its power to tell the groups apart is measured."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from ..._limits import MAX_TERMS
from ..._protocol.questions import BinFacts
from ..._stats.binned import Bins, narrowed
from ..._stats.blocks import gram, side_by_side
from ..._stats.parity_result import SMALL_GROUP
from ..._stats.ranks import bins_from, middle_ranks, quantile_thresholds
from ..._tables.columns import Column, Levels
from ..._types import Floats

DECILES = 10
_MOST_JOINT_LEVELS = 30  # of one feature
_PLACES = 12
_MOST_VALUES = 30  # a number with no more has a bin for each


def bins_of(column: Column, quantiles: int = DECILES) -> Bins:
    """Each row's bin. A level's is its code, unless there are so many that the rarest share one."""
    if isinstance(column, Levels):
        if len(column.levels) <= MAX_TERMS:
            return narrowed(column.codes)
        commonest_first = np.argsort(-np.bincount(column.codes), kind="stable")
        return narrowed(np.minimum(np.argsort(commonest_first), MAX_TERMS))[column.codes]
    thresholds = _thresholds(column.values, quantiles)
    bins = bins_from(column.values, thresholds)
    if column.states:
        return narrowed(np.where(column.states.present, column.states.codes + np.int64(len(thresholds) + 1), bins))
    return bins


def joint_terms(features: Mapping[str, Column], bins: Mapping[str, Bins]) -> BinFacts:
    """A normal score for each number, and an indicator for each common level or code, with their covariance."""
    terms: list[tuple[str, Floats]] = []
    for name, column in features.items():
        rows = np.bincount(bins[name])
        ranked = 0 if isinstance(column, Levels) else len(rows) - len(column.states.levels if column.states else ())
        if ranked > 1:
            terms.append((name, np.pad(ndtri(middle_ranks(rows[:ranked])), (0, len(rows) - ranked))))
        commonest = ranked + np.argsort(-rows[ranked:], kind="stable")[:_MOST_JOINT_LEVELS]
        terms += [(name, np.eye(1, len(rows), level)[0]) for level in commonest if rows[level] >= SMALL_GROUP]
    if not (terms := terms[:MAX_TERMS]):
        return BinFacts(terms=(), covariance=())
    count = len(bins[terms[0][0]])
    centred = [(bins[name], values - values @ np.bincount(bins[name]) / count) for name, values in terms]
    covariance = gram(count, lambda rows: side_by_side([values[own[rows]] for own, values in centred])) / count
    return BinFacts(
        terms=tuple((name, tuple(values.tolist())) for name, values in terms),
        covariance=tuple(map(tuple, covariance.round(_PLACES).tolist())),
    )


def _thresholds(values: Floats, quantiles: int) -> Floats:
    """The least value of each bin but the first. No bin is empty."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]  # NaN is sorted last
    rises = ordered[1:] != ordered[:-1]
    if np.count_nonzero(rises) < _MOST_VALUES:
        return np.asarray(ordered[1:][rises])
    thresholds = np.unique(quantile_thresholds(ordered, quantiles))
    return np.asarray(thresholds[thresholds > ordered[0]])
