"""Columns as ranks, which no outlier, skew or choice of units can distort."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._types import Floats, Ints
from .arrays import Data, frame, labels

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
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    middles = (np.cumsum(counts) - counts / 2) / len(values)
    return np.asarray(middles[position])


def quantile_bins(values: Floats, count: int) -> Ints:
    """Each value's bin, from 0 to `count` − 1, cut at quantiles. Ties share a bin, so some may be empty."""
    return np.floor(count * ranks(values)).astype(np.int64)


def number_features(values: Floats, name: str) -> Features:
    rank = ranks(values)
    rank = (rank - rank.min()) / (np.ptp(rank) or 1.0)
    if np.isin(rank, (0, 1)).all():  # two values differ in only one way
        return Features(rank[:, None], np.ones(1), [name])
    shapes = [rank, (2 * rank - 1) ** 2, rank**_TAIL_POWER, (1 - rank) ** _TAIL_POWER]
    return Features(np.column_stack(shapes), _SHARES, [name] * len(shapes))


def group_features(indicators: Floats, names: Sequence[str]) -> Features:
    """Each group against the rest."""
    count = indicators.shape[1]
    return Features(indicators, np.full(count, 1 / count), names)


def features_of(data: Data, name: str) -> Features:
    """The features of every column, with equal shares for the columns."""
    parts = []
    for label, column in frame(data, name).items():
        if pd.api.types.is_numeric_dtype(column):
            parts.append(number_features(column.to_numpy(float), str(label)))
        else:
            codes, names = labels(column, name)
            parts.append(group_features(np.eye(len(names))[codes], names))
    values = np.hstack([part.values for part in parts])
    shares = np.concatenate([part.shares for part in parts])
    return Features(values, shares / shares.sum(), [each for part in parts for each in part.names])
