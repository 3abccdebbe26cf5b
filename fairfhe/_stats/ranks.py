"""Columns as ranks, which no outlier, skew or choice of units can distort: their bins, features and AUC."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._types import Floats, Ints
from .arrays import Data, frame, labels
from .blocks import ENTRIES_AT_ONCE, Bins, formed, row_blocks

_TAIL_POWER = 8  # a rank to this power has most of its variance in the top fifth of the rows
# The share of the significance level that each feature gets: level, spread, upper tail, lower tail.
_SHARES = np.array([0.55, 0.15, 0.15, 0.15])


@dataclass(frozen=True)
class Features:
    """Columns between 0 and 1 that describe a variable, and each one's share of the significance level."""

    values: Floats
    shares: Floats
    names: Sequence[str]  # of the group or column that each describes


def ranks(values: Floats) -> Floats:
    """Each value's rank, between 0 and 1. Ties share their middle rank."""
    order = np.argsort(values)
    _, counts = runs_of(values[order])
    return by_row(middle_ranks(counts), counts, order)


def runs_of(ordered: Floats) -> tuple[Floats, Ints]:
    """The distinct values among sorted ones, and how many there are of each."""
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return ordered[starts], np.diff(starts, append=len(ordered))


def middle_ranks(counts: Ints) -> Floats:
    return np.asarray((np.cumsum(counts) - counts / 2) / counts.sum())


def by_row(of_runs: Floats, counts: Ints, order: Ints) -> Floats:
    """Gives each row the entry for its run of equal values. `order` sorts the rows."""
    values = np.empty(len(order))
    values[order] = np.repeat(of_runs, counts)
    return values


def quantile_bins(values: Floats, count: int) -> Bins:
    """Each value's bin, from 0 to `count` − 1: its rank times `count`. Ties share a bin, so some may be empty."""
    return bins_from(values, quantile_thresholds(np.sort(values), count))


def quantile_thresholds(ordered: Floats, count: int) -> Floats:
    """For each quantile bin but the first, the least of the sorted values that is in it or above, if there is one."""
    rows, bins = len(ordered), np.arange(1, count)
    if not rows:
        return ordered
    at_quantiles = ordered[bins * rows // count]
    starts, ends = np.searchsorted(ordered, at_quantiles, "left"), np.searchsorted(ordered, at_quantiles, "right")
    middles = (ends - (ends - starts) / 2) / rows
    firsts = np.where(count * middles >= bins, starts, ends)
    return ordered[firsts[firsts < rows]]


def bins_from(values: Floats, thresholds: Floats) -> Bins:
    """How many of the thresholds each value reaches. NaN reaches none."""
    bins = np.zeros(len(values), np.min_scalar_type(len(thresholds)))
    for rows in row_blocks(len(values), ENTRIES_AT_ONCE):
        for threshold in thresholds:  # for some tens of them, this is quicker than a binary search
            bins[rows] += values[rows] >= threshold
    return bins


def auc_of_counts(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The AUC, from the weight of each label at each rank, lowest rank first. Both labels must occur.

    It is the chance that a positive row outscores a negative one, with a tie as a half.
    """
    positives, negatives = np.asarray(positives, dtype=float), np.asarray(negatives, dtype=float)
    negatives_below = np.cumsum(negatives) - negatives / 2
    return float(positives @ negatives_below / (positives.sum() * negatives.sum()))


def _number_features(values: Floats, name: str) -> Features:
    rank = ranks(values)
    rank = (rank - rank.min()) / (np.ptp(rank) or 1.0)
    if ((rank == 0) | (rank == 1)).all():  # two values differ in only one way
        return Features(rank[:, None], np.ones(1), [name])
    return Features(formed(len(rank), lambda rows: _shapes(rank[rows])), _SHARES, [name] * len(_SHARES))


def _shapes(rank: Floats) -> Floats:
    return np.column_stack([rank, (2 * rank - 1) ** 2, rank**_TAIL_POWER, (1 - rank) ** _TAIL_POWER])


def features_of(data: Data, name: str) -> Features:
    """The features of every column, with equal shares for the columns. Text has each group against the rest."""
    parts = []
    for label, column in frame(data, name).items():
        if pd.api.types.is_numeric_dtype(column):
            parts.append(_number_features(column.to_numpy(float), str(label)))
        else:
            codes, names = labels(column, name)
            parts.append(Features(np.eye(len(names))[codes], np.full(len(names), 1 / len(names)), names))
    values = parts[0].values if len(parts) == 1 else np.hstack([part.values for part in parts])
    shares = np.concatenate([part.shares for part in parts])
    return Features(values, shares / shares.sum(), [each for part in parts for each in part.names])
