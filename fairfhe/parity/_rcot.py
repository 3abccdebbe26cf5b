"""The random-feature test of Strobl et al. (2019). Its cost is linear in the rows.

The score's side and the sensitive feature's side are built apart, so that two parties can hold them.
"""

import numpy as np

from .._types import Floats
from ._inputs import Data, blocks, is_discrete, median_distance, standardised
from ._result import ParityTest, cautions, three_moment_tail

_FEATURES = 5
GIVEN_FEATURES = 100
_ROWS_AT_ONCE = 20_000


def rcot(
    score: Data,
    sensitive: Data,
    given: Data | None = None,
    *,
    features: int = GIVEN_FEATURES,
    joint: bool = False,
    seed: int = 0,
) -> ParityTest:
    """Tests whether the score is independent of the sensitive feature, given `given`.

    `features` random features stand for what is given. RCoT sees only dependence that survives averaging
    over it; `joint=True` is RCIT, which also sees the rest. The p-value depends on the seed, so fix it first.
    """
    x, a, z = blocks(score, sensitive, given)
    u, q = score_side(x, z, features, joint, seed)
    fa = a if is_discrete(sensitive) else sensitive_features(a, seed)
    v = fa - q @ (q.T @ fa)
    covariance = np.zeros((u.shape[1] * v.shape[1],) * 2)
    for start in range(0, len(u), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        products = (u[rows, :, None] * v[rows, None, :]).reshape(len(u[rows]), -1)
        covariance += products.T @ products / len(u)
    statistic, p = conclude(u.T @ fa, covariance, len(u))
    return ParityTest("rcit" if joint else "rcot", statistic, p, len(u), "hbe", seed, tuple(cautions(sensitive, given)))


def score_side(x: Floats, z: Floats, features: int, joint: bool, seed: int) -> tuple[Floats, Floats]:
    """U, the score's features less what z explains; and Q, such that QQᵀ is that ridge projection."""
    rng, rows = np.random.default_rng([seed, 0]), len(x)
    fx = _features(np.hstack([x, z]) if joint else x, _FEATURES, rng)
    if not z.any():
        return fx, np.zeros((rows, 0))
    fz = _features(z, features, rng)
    if z.shape[1] > 3:  # random features then fit z poorly; the direction that predicts the score matters most
        fz = np.hstack([fz, _features(standardised(z @ np.linalg.lstsq(z, x)[0]), 25, rng)])
    # Inverting FzᵀFz would square its condition number. A QR factor, block by block, does not.
    triangles = [np.linalg.qr(fz[i : i + _ROWS_AT_ONCE], mode="r") for i in range(0, rows, _ROWS_AT_ONCE)]
    _, singular, axes = np.linalg.svd(np.vstack(triangles), full_matrices=False)
    damped = singular**2 + (rows - 1) * 1e-10
    q = fz @ (axes.T / np.sqrt(damped))[:, singular**2 / damped >= 1e-10]
    return fx - q @ (q.T @ fx), q


def sensitive_features(a: Floats, seed: int) -> Floats:
    return _features(a, _FEATURES, np.random.default_rng([seed, 1]))


def conclude(cross: Floats, covariance: Floats, rows: int) -> tuple[float, float]:
    """The statistic and p-value, from UᵀFa and the covariance of its terms."""
    statistic = float(rows * np.sum((cross / (rows - 1)) ** 2))
    weights = np.linalg.eigvalsh(covariance).clip(0)
    # What is given may determine the score or the group. Parity then holds trivially.
    return statistic, three_moment_tail(statistic, weights) if weights.sum() > 1e-14 else 1.0


def _features(block: Floats, count: int, rng: np.random.Generator) -> Floats:
    bandwidth = median_distance(block, 500, rng)
    angles = block @ (rng.standard_normal((block.shape[1], count)) / bandwidth)
    angles += rng.uniform(0, 2 * np.pi, count)
    return standardised(np.cos(angles, out=angles))
