"""The kernel conditional independence test of Zhang et al. (2012), on low-rank factors, and its sweep of thresholds."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from .._errors import InputError
from .._stats.arrays import Data, aligned, encoded, median_distance, testable, vector
from .._stats.parity_result import InsufficientEvidence, ParityTest, gamma_tail, group_cautions, simulated_tail
from .._stats.rcot import rcot
from .._types import Floats

_MOST_ROWS = 10_000
_MOST_RANK = 3000
_RIDGE = 1e-3
_ROWS_AT_ONCE = 256
# causal-learn's widths for under 200 rows, under 1,200, and more.
_CONDITIONAL_WIDTHS = (1.2, 0.7, 0.4)
_UNCONDITIONAL_WIDTHS = (0.8, 0.5, 0.3)
_LEAST_EXPECTED = 10  # events in a group, below which the null law is too thin
_MOST_SKEW = 1.5
_FARTHEST = 6  # standard deviations

Null = Literal["gamma", "simulated"]


def kci(
    score: Data,
    sensitive: Data,
    given: Data | None = None,
    *,
    null: Null = "gamma",
    width: Literal["empirical", "median"] = "empirical",
    seed: int = 0,
) -> ParityTest:
    """Tests whether the score is independent of the sensitive feature, given `given`.

    The defaults are causal-learn's. The result warns of what misleads this test: rare events, skewed or outlying
    columns, and many columns given. `rcot` holds in those cases.
    """
    if null not in ("gamma", "simulated") or width not in ("empirical", "median"):
        raise InputError("`null` is gamma or simulated, and `width` is empirical or median.")
    if len(score) > _MOST_ROWS:
        raise InputError(f"The kernel test takes at most {_MOST_ROWS:,} rows, not {len(score):,}. Use rcot.")
    score, sensitive, given = testable(score, sensitive, given)
    x, a = encoded(score, "The score"), encoded(sensitive, "The sensitive feature")
    z = None if given is None else encoded(given, "What is given")
    rows, rng = len(x), np.random.default_rng(seed)

    def factor(block: Floats) -> Floats:
        if width == "median":
            return _factor(block, 4 * median_distance(block, 1000, rng) ** 2)
        size = int(np.searchsorted([200, 1200], rows, "right"))
        if z is None:
            return _factor(block, 2 * _UNCONDITIONAL_WIDTHS[size] ** 2 / block.shape[1])
        return _factor(block, 2 * _CONDITIONAL_WIDTHS[size] ** 2 * z.shape[1])

    if z is None:
        statistic, p = _unconditional(factor(x), factor(a), null, rng)
    else:
        statistic, p = _conditional(factor(np.hstack([x, z / 2])), factor(a), factor(z), null, rng)
    warnings = [*_unreliable(x, a, z), *group_cautions(sensitive)]
    if given is not None and (columns := pd.DataFrame(given).shape[1]) > 2:
        warnings.append(f"With {columns} columns given, kci can reject a true null far too often. Use rcot.")
    if null == "gamma" and p < 0.01:
        warnings.append("Below 0.01 the gamma null understates p, often threefold. The simulated null does not.")
    return ParityTest("kci", statistic, p, rows, null, seed, tuple(warnings))


def _unconditional(fx: Floats, fa: Floats, null: Null, rng: np.random.Generator) -> tuple[float, float]:
    statistic = float(np.sum((fx.T @ fa) ** 2))
    weights = np.outer(np.linalg.eigvalsh(fx.T @ fx), np.linalg.eigvalsh(fa.T @ fa)).ravel() / len(fx)
    if null == "simulated":
        return statistic, simulated_tail(statistic, weights, rng)
    return statistic, gamma_tail(statistic, float(weights.sum()), 2 * float(weights @ weights))


def _conditional(fx: Floats, fa: Floats, fz: Floats, null: Null, rng: np.random.Generator) -> tuple[float, float]:
    squares, axes = np.linalg.eigh(fz.T @ fz)
    explained = fz @ axes / np.sqrt(squares + _RIDGE)
    rx, ra = (factor - explained @ (explained.T @ factor) for factor in (fx, fa))
    statistic = float(np.sum((rx.T @ ra) ** 2))
    u, v, rows = _leading(rx), _leading(ra), len(fx)
    if null == "simulated":
        products = (u[:, :, None] * v[:, None, :]).reshape(rows, -1) if u.shape[1] * v.shape[1] < rows else None
        gram = u @ u.T * (v @ v.T) if products is None else products.T @ products
        return statistic, simulated_tail(statistic, np.linalg.eigvalsh(gram), rng)
    mean = np.sum(u * u, axis=1) @ np.sum(v * v, axis=1)
    blocks = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE))
    variance = 2 * sum(np.sum((u[block] @ u.T * (v[block] @ v.T)) ** 2) for block in blocks)
    return statistic, gamma_tail(statistic, float(mean), float(variance))


def _unreliable(x: Floats, a: Floats, z: Floats | None) -> list[str]:
    found = []
    if _rarest_share(x) * _rarest_share(a) * len(x) < _LEAST_EXPECTED:
        found.append(f"Some group expects under {_LEAST_EXPECTED} events, so kci's p can be far too small. Use rcot.")
    for name, block in (("The score", x), ("The sensitive feature", a), ("A given column", z)):
        if block is not None and any(map(_is_lopsided, block.T)):
            found.append(f"{name} is skewed or has an outlier, so kci can invent a gap or miss one. Use rcot.")
    return found


def _rarest_share(block: Floats) -> float:
    """The share of the rows that differ from a column's commonest value."""
    shares = [1 - np.unique(column, return_counts=True)[1].max() / len(column) for column in block.T]
    return float(min(share for share in shares if share))


def _is_lopsided(column: Floats) -> bool:
    if len(np.unique(column)) <= 2:
        return False
    return bool(abs(np.mean(column**3)) > _MOST_SKEW or np.abs(column).max() > _FARTHEST)


def _factor(block: Floats, divisor: float) -> Floats:
    """F with FFᵀ the centred Gaussian Gram matrix, by pivoted Cholesky on the distinct rows."""
    points, inverse = np.unique(block, axis=0, return_inverse=True)
    factor, residual = np.empty((min(len(points), _MOST_RANK), len(points))), np.ones(len(points))
    rank = 0
    while residual[pivot := residual.argmax()] > 1e-13 and rank < len(points):
        if rank == _MOST_RANK:
            raise InputError("The kernel test cannot take this many rows with this many columns given. Use rcot.")
        column = np.exp(-np.sum((points - points[pivot]) ** 2, axis=1) / divisor)
        factor[rank] = (column - factor[:rank, pivot] @ factor[:rank]) / np.sqrt(residual[pivot])
        residual -= factor[rank] ** 2
        rank += 1
    full = factor[:rank].T[inverse.ravel()]
    return np.asarray(full - full.mean(axis=0))


def _leading(factor: Floats) -> Floats:
    squares, axes = np.linalg.eigh(factor.T @ factor)
    return np.asarray(factor @ axes[:, squares > 1e-5 * squares.max()])


def threshold_sweep(
    score: Data,
    sensitive: Data,
    given: Data | None = None,
    *,
    thresholds: Sequence[float],
    seed: int = 0,
    test: Callable[..., ParityTest] | None = None,
) -> pd.DataFrame:
    """Tests the split `sensitive >= threshold` at each threshold. One split alone can hide a dependence.

    `test` is `rcot` or `kci`. The default is the paper's, `kci`, for as many rows as it takes.
    """
    score, sensitive, given = aligned(score=score, sensitive=sensitive, given=given)
    values = vector(sensitive, "The sensitive feature")
    test = test or (kci if len(values) <= _MOST_ROWS else rcot)

    def outcome(above: Data) -> tuple[float, float, str]:
        if above.all() or not above.any():
            return np.nan, np.nan, "Undefined: every row is on one side."
        try:
            found = test(score, above, given, seed=seed)
        except InsufficientEvidence as error:
            return np.nan, np.nan, str(error)
        return found.statistic, found.p_value, " ".join(found.warnings)

    rows = [(at, (values >= at).sum(), *outcome(values >= at)) for at in thresholds]
    return pd.DataFrame(rows, columns=["threshold", "at_or_above", "statistic", "p_value", "warnings"])
