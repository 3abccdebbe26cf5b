"""Wald tests on fitted regressions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from ._errors import InputError
from ._types import Floats

__all__ = ["Fit", "WaldTest", "stack", "wald_test"]


@dataclass(frozen=True)
class Fit:
    """A regression's coefficients and their covariance, in the order of `terms`."""

    terms: tuple[str, ...]
    coef: Floats
    covariance: Floats

    @property
    def se(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))


@dataclass(frozen=True)
class WaldTest:
    statistic: float
    df: int
    p_value: float


def wald_test(theta: ArrayLike, covariance: ArrayLike, h: ArrayLike, c: ArrayLike = 0.0) -> WaldTest:
    """Tests Hθ = c by W = (Hθ − c)ᵀ (HΣHᵀ)⁻¹ (Hθ − c), which is χ² with a degree for each row of H.

    This is equation (5) of CryptoCredit, with Σ the covariance of the estimate θ.
    """
    rows = np.atleast_2d(np.asarray(h, dtype=float))
    try:
        gap = rows @ np.asarray(theta, dtype=float) - np.asarray(c, dtype=float)
        spread = rows @ np.asarray(covariance, dtype=float) @ rows.T
    except ValueError as error:
        raise InputError("The shapes of θ, Σ, H and c do not match.") from error
    se = np.sqrt(np.diag(spread).clip(0))  # dividing by it makes the rank independent of units
    if not (np.isfinite(gap).all() and se.min() > 0) or np.linalg.eigvalsh(spread / np.outer(se, se))[0] < 1e-13:
        raise InputError("The rows of H must be independent, Σ positive definite, and θ finite.")
    statistic = float(gap / se @ np.linalg.solve(spread / np.outer(se, se), gap / se))
    return WaldTest(statistic, len(rows), float(chdtrc(len(rows), statistic)))


def stack(added: Fit, without: Fit) -> tuple[Floats, Floats]:
    """θ = (β, γ, ζ) and its covariance. Like the paper, it treats the two fits as independent."""
    zeros = np.zeros((len(added.terms), len(without.terms)))
    return np.concatenate([added.coef, without.coef]), np.block(
        [[added.covariance, zeros], [zeros.T, without.covariance]]
    )
