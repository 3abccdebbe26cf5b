"""The vectors that hold a score against the true outcomes. comp/outcomes.py reads their sums.

The outcome is the label that the score rises with. A row whose outcome is not known is 0 in every vector.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..._protocol.vectors import VectorName
from ..._stats.binned import BinnedValues, Bins, narrowed, without_small_bins
from ..._stats.blocks import ByRows
from ..._stats.parity_result import SMALL_GROUP
from ..._stats.ranks import quantile_bins
from ..._sums.vectors import Vectors
from ..._types import Bools, Favourable, Floats
from .score import ExaminedScore

_RANK_BINS = 64
_LEAST_RANK_BINS = 10  # fewer would understate an AUC by several points
_ROWS_PER_RANK_BIN = 100
_CURVE_BINS = 10
_ROWS_PER_CURVE_BIN = 200


def outcome_vectors(examined: ExaminedScore, favourable: Favourable, *, binned: bool) -> Iterator[Vectors]:
    """The ranks are `binned` where a vector for each would be too many to sum."""
    if examined.deserving is None:
        return
    known = ~np.isnan(examined.deserving)
    if (rows := int(known.sum())) < SMALL_GROUP:
        return
    is_probability = _is_probability(examined.score)
    held = _KnownOutcomes(examined.score, examined.deserving == (favourable == "high"), known, examined.weights)
    yield Vectors.computed(VectorName.KNOWN_OUTCOMES, len(known), held.calibration if is_probability else held.counts)

    score = examined.score[known]
    count = min(_RANK_BINS, rows // _ROWS_PER_RANK_BIN)
    if not binned or count >= _LEAST_RANK_BINS:
        bins = _large_bins(score, count) if binned else _runs(score, held.positive[known])
        yield from held.by_bin(
            bins, {VectorName.POSITIVES_BY_RANK: held.positives, VectorName.NEGATIVES_BY_RANK: held.negatives}
        )

    count = min(_CURVE_BINS, rows // _ROWS_PER_CURVE_BIN)
    if is_probability and count > 1:
        terms: dict[VectorName, ByRows] = {VectorName.CURVE_ROWS: held.rows, VectorName.CURVE_EXPECTED: held.expected}
        terms[VectorName.CURVE_OBSERVED] = held.positives
        if examined.weights is not None:
            terms[VectorName.CURVE_WEIGHT] = held.weight
        yield from held.by_bin(_large_bins(score, count), terms)


@dataclass(frozen=True)
class _KnownOutcomes:
    """The terms of some rows, which are computed whenever they are read."""

    score: Floats
    positive: Bools
    known: Bools
    weights: Floats | None

    def rows(self, rows: slice) -> Floats:
        return self.known[rows].astype(float)

    def weight(self, rows: slice) -> Floats:
        return self.rows(rows) if self.weights is None else self.known[rows] * self.weights[rows]

    def positives(self, rows: slice) -> Floats:
        return self.weight(rows) * self.positive[rows]

    def negatives(self, rows: slice) -> Floats:
        return self.weight(rows) * ~self.positive[rows]

    def expected(self, rows: slice) -> Floats:
        return self.weight(rows) * self.score[rows]

    def counts(self, rows: slice) -> dict[str, Floats]:
        return {"rows": self.rows(rows), "weight": self.weight(rows), "observed": self.positives(rows)}

    def calibration(self, rows: slice) -> dict[str, Floats]:
        score, weights = self.score[rows], self.weight(rows)
        residual = self.positive[rows] - score
        return self.counts(rows) | {
            "expected": self.expected(rows),
            "squared weight": weights**2,
            "residual": weights**2 * residual,
            "squared residual": (weights * residual) ** 2,
            "binomial variance": weights**2 * score * (1 - score),
        }

    def by_bin(self, bins_of_known: Bins, terms: Mapping[VectorName, ByRows]) -> Iterator[Vectors]:
        bins = np.zeros(len(self.known), bins_of_known.dtype)
        bins[self.known] = bins_of_known
        for name, values in terms.items():
            yield Vectors(name, BinnedValues(bins, values))


def _is_probability(score: Floats) -> bool:
    """Whether the score lies between 0 and 1, and is no decision of 0 or 1."""
    return bool(score.min() >= 0 and score.max() <= 1 and not np.isin(score, (0, 1)).all())


def _runs(score: Floats, positive: Bools) -> Bins:
    """A bin for each score, except that neighbours with one and the same outcome share one. That alters no AUC."""
    _, rank = np.unique(score, return_inverse=True)
    positives = np.bincount(rank, positive)
    kind = np.sign(positives) - np.sign(np.bincount(rank) - positives)  # 0 where a score has both outcomes
    starts = (kind[1:] != kind[:-1]) | (kind[1:] == 0)
    return narrowed(np.append(0, np.cumsum(starts)))[rank]


def _large_bins(score: Floats, count: int) -> Bins:
    """Quantile bins. Ties can leave one with few rows, which then joins a neighbour."""
    return without_small_bins(quantile_bins(score, count), SMALL_GROUP)
