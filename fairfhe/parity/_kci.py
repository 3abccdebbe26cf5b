"""The kernel conditional independence test of Zhang et al. (2012), on low-rank factors."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from .._errors import InputError
from .._types import Floats
from ._inputs import Data, blocks, median_distance, vector
from ._rcot import rcot
from ._result import ParityTest, cautions, gamma_tail, simulated_tail

MOST_ROWS = 10_000
_MOST_RANK = 3000
_RIDGE = 1e-3


def kci(
    score: Data,
    sensitive: Data,
    given: Data | None = None,
    *,
    null: Literal["gamma", "simulated"] = "gamma",
    width: Literal["empirical", "median"] = "empirical",
    seed: int = 0,
) -> ParityTest:
    """Tests whether the score is independent of the sensitive feature, given `given`.

    The defaults are causal-learn's. The gamma null's tail is too thin below about 0.01.
    """
    if null not in ("gamma", "simulated") or width not in ("empirical", "median"):
        raise InputError("`null` is gamma or simulated, and `width` is empirical or median.")
    if len(score) > MOST_ROWS:
        raise InputError(f"The kernel test takes at most {MOST_ROWS:,} rows, not {len(score):,}. Use rcot.")
    x, a, z = blocks(score, sensitive, given)
    rows, rng = len(x), np.random.default_rng(seed)
    usual = 2 * (1.2 if rows < 200 else 0.7 if rows < 1200 else 0.4) ** 2 * max(1, z.shape[1])
    fx, fa, fz = (
        _factor(block, usual if width == "empirical" else 4 * median_distance(block, 1000, rng) ** 2)
        for block in (np.hstack([x, z / 2]), a, z)
    )
    squares, axes = np.linalg.eigh(fz.T @ fz)
    explained = fz @ axes / np.sqrt(squares + _RIDGE)
    rx, ra = (factor - explained @ (explained.T @ factor) for factor in (fx, fa))
    statistic, u, v = float(np.sum((rx.T @ ra) ** 2)), _leading(rx), _leading(ra)
    warnings = cautions(sensitive, given)
    if null == "gamma":
        mean = np.sum(u * u, axis=1) @ np.sum(v * v, axis=1)
        variance = 2 * sum(np.sum((u[i : i + 256] @ u.T * (v[i : i + 256] @ v.T)) ** 2) for i in range(0, rows, 256))
        if (p := gamma_tail(statistic, float(mean), float(variance))) < 0.01:
            warnings.append("Below 0.01 the gamma null understates p, often threefold. The simulated null does not.")
    else:
        products = (u[:, :, None] * v[:, None, :]).reshape(rows, -1) if u.shape[1] * v.shape[1] < rows else None
        gram = u @ u.T * (v @ v.T) if products is None else products.T @ products
        p = simulated_tail(statistic, np.linalg.eigvalsh(gram), rng)
    return ParityTest("kci", statistic, p, rows, null, seed, tuple(warnings))


def threshold_sweep(
    score: Data, sensitive: Data, given: Data | None = None, *, thresholds: Sequence[float], seed: int = 0
) -> pd.DataFrame:
    """Tests the split `sensitive >= threshold` at each threshold. One split alone can hide a dependence."""
    values, results = vector(sensitive, "The sensitive feature"), []
    for threshold in thresholds:
        above = values >= threshold
        row = {"threshold": threshold, "at_or_above": above.sum(), "statistic": np.nan, "p_value": np.nan}
        if above.all() or not above.any():
            results.append(row | {"warnings": "Undefined: every row is on one side."})
        else:
            test = (kci if len(values) <= MOST_ROWS else rcot)(score, above, given, seed=seed)
            results.append(
                row | {"statistic": test.statistic, "p_value": test.p_value, "warnings": " ".join(test.warnings)}
            )
    return pd.DataFrame(results)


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
