"""The vectors that hold a score against the true outcomes. comp/outcomes.py reads their sums.

The outcome is the label that the score rises with. A row whose outcome is not known is 0 in every vector.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._stats.auc import counts_by_rank
from ..._stats.parity_result import SMALL_GROUP
from ..._stats.ranks import quantile_bins
from ..._sums.vectors import Vectors
from ..._types import Favourable, Floats, Ints
from .score import ExaminedScore

_RANK_BINS = 64
_LEAST_RANK_BINS = 10  # fewer would understate an AUC by several points
_ROWS_PER_RANK_BIN = 100
_CURVE_BINS = 10
_ROWS_PER_CURVE_BIN = 200


def outcome_vectors(examined: ExaminedScore, favourable: Favourable, smallest_bin: int | None) -> Iterator[Vectors]:
    """`smallest_bin` is the fewest rows that a vector may describe, or None if every score may be told apart."""
    if examined.deserving is None:
        return
    known = np.flatnonzero(~np.isnan(examined.deserving))
    least = smallest_bin or SMALL_GROUP
    if len(known) < least:
        return
    score = examined.score[known]
    outcome = examined.deserving[known] if favourable == "high" else 1 - examined.deserving[known]
    weights = np.ones(len(known)) if examined.weights is None else examined.weights[known]
    is_probability = _is_probability(examined.score)

    def by_bin(name: str, values: Floats, bins: Ints) -> Vectors:
        shape = len(examined.score), int(bins.max()) + 1
        return Vectors(name, "groups", sparse.csr_array((values, (known, bins)), shape))

    terms = {"rows": np.ones(len(known)), "weight": weights, "observed": weights * outcome}
    if is_probability:
        terms |= _calibration_terms(score, outcome, weights)
    matrix = np.zeros((len(examined.score), len(terms)))
    matrix[known] = np.column_stack(list(terms.values()))
    yield Vectors("known outcomes", "groups", matrix, tuple(terms))

    count = min(_RANK_BINS, len(known) // _ROWS_PER_RANK_BIN)
    if smallest_bin is None or count >= _LEAST_RANK_BINS:
        bins = _runs(score, outcome) if smallest_bin is None else _large_bins(score, count, least)
        yield by_bin("positives by rank", weights * outcome, bins)
        yield by_bin("negatives by rank", weights * (1 - outcome), bins)

    count = min(_CURVE_BINS, len(known) // _ROWS_PER_CURVE_BIN)
    if is_probability and count > 1:
        bins = _large_bins(score, count, least)
        for name in ("rows", "expected", "observed", *([] if examined.weights is None else ["weight"])):
            yield by_bin(f"curve {name}", terms[name], bins)


def _is_probability(score: Floats) -> bool:
    """Whether the score lies between 0 and 1, and is no decision of 0 or 1."""
    return bool(score.min() >= 0 and score.max() <= 1 and not np.isin(score, (0, 1)).all())


def _calibration_terms(score: Floats, outcome: Floats, weights: Floats) -> dict[str, Floats]:
    residual = outcome - score
    return {
        "expected": weights * score,
        "squared weight": weights**2,
        "residual": weights**2 * residual,
        "squared residual": (weights * residual) ** 2,
        "binomial variance": weights**2 * score * (1 - score),
    }


def _runs(score: Floats, outcome: Floats) -> Ints:
    """A bin for each score, except that neighbours with one and the same outcome share one. That alters no AUC."""
    positives, negatives = counts_by_rank(score, outcome)
    kind = np.sign(positives) - np.sign(negatives)  # 0 where a score has both outcomes
    starts = (kind[1:] != kind[:-1]) | (kind[1:] == 0)
    return np.asarray(np.append(0, np.cumsum(starts))[np.unique(score, return_inverse=True)[1]])


def _large_bins(score: Floats, count: int, least: int) -> Ints:
    """Quantile bins. Ties can leave one with under `least` rows, which then joins a neighbour."""
    bins = quantile_bins(score, count)
    joined, full, rows = [], 0, 0
    for size in np.bincount(bins):
        joined.append(full)
        rows += size
        if rows >= least:
            full, rows = full + 1, 0
    return np.asarray(np.minimum(joined, full - 1)[bins])
