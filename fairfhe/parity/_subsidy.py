"""The repair of prices, from areas' group shares."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from .._errors import InputError
from .._stats.arrays import Data, aligned, numbers, vector
from .._types import Floats
from ._repair import Repair, squarable


class CrossSubsidy(Repair):
    """A repair that adjusts area prices so that every group's excess over its risk has one mean and one variance.

    It needs only each area's group shares, and keeps total revenue in expectation. It matches two moments,
    which is less than parity, and assumes that all groups pay the same within an area.
    """

    method: Literal["cross-subsidy"] = "cross-subsidy"
    risk_fit: list[float]
    mean_shares: list[float]
    slopes: list[float]
    noise_variances: list[float]  # for each unit of a group's share
    cost: float  # mean squared change in price

    @classmethod
    def fit(cls, price: Data, shares: Data, risk: Data, weights: Data | None = None) -> "CrossSubsidy":
        """Fits the adjustment.

        `shares` has a column for each group; what they leave is one more group. `weights` count customers.
        """
        from scipy.optimize import linprog

        x, q, design, w = _areas(price, shares, risk, weights)
        root, mean = np.sqrt(w)[:, None], w @ q
        if np.linalg.matrix_rank(q - mean, 1e-9) < max(1, q.shape[1] - 1):
            raise InputError("The shares hardly differ between areas, so this repair is undefined and unnecessary.")
        risk_fit = np.linalg.lstsq(design * root, x * root[:, 0])[0]
        excess = x - design @ risk_fit
        slopes = np.append(np.linalg.lstsq((q - mean)[:, :-1] * root, excess * root[:, 0])[0], 0.0)
        shift, within = (q - mean) @ slopes, (q * w[:, None] / mean).T
        # The unknowns are each share's noise variance, and the variance that all groups then have.
        equal = np.column_stack([within @ q, -np.ones(len(mean))])
        noise = linprog(np.append(mean, 0), A_eq=equal, b_eq=-within @ (excess - shift) ** 2).x
        if noise is None:
            raise InputError("No noise can give these groups equal variances.")
        names = [str(name) for name in pd.DataFrame(shares).columns]
        return cls(
            groups=[*names, "everyone else"][: len(mean)],
            risk_fit=risk_fit.tolist(),
            mean_shares=mean.tolist(),
            slopes=slopes.tolist(),
            noise_variances=noise[:-1].tolist(),
            cost=float(w @ shift**2 + mean @ noise[:-1]),
        )

    def _change(self, shares: Data) -> tuple[Floats, Floats]:
        q = _shares(shares, len(self.groups))
        return -(q - self.mean_shares) @ self.slopes, (q @ self.noise_variances).clip(0)

    def apply(self, price: Data, shares: Data, *, seed: int) -> Floats:
        price, shares = aligned(price=price, shares=shares)
        shift, variance = self._change(shares)
        return np.asarray(vector(price, "The price") + np.random.default_rng(seed).normal(shift, np.sqrt(variance)))

    def evaluate(self, price: Data, shares: Data, risk: Data, weights: Data | None = None) -> dict[str, Any]:
        """The cost, and each group's mean and s.d. of excess, as expectations over the noise."""
        price, shares = aligned(price=price, shares=shares)
        x, _, design, w = _areas(price, shares, risk, weights)
        within = _shares(shares, len(self.groups)).T * w
        within /= within.sum(axis=1, keepdims=True)
        excess, (shift, variance) = x - design @ self.risk_fit, self._change(shares)

        def moments(values: Floats, noise: Floats | float) -> dict[str, dict[str, float]]:
            means = within @ values
            sds = np.sqrt(within @ (values**2 + noise) - means**2)
            return {g: {"mean": float(m), "sd": float(s)} for g, m, s in zip(self.groups, means, sds, strict=True)}

        after = moments(excess + shift, variance)
        return {"cost": float(w @ (shift**2 + variance)), "before": moments(excess, 0.0), "after": after}


def _shares(shares: Data, groups: int | None = None) -> Floats:
    q = numbers(shares, "The shares")
    rest = 1 - q.sum(axis=1)
    if q.min() < 0 or rest.min() < -1e-6:
        raise InputError("Shares must be fractions that add up to at most 1 in each area. Divide percentages by 100.")
    if groups not in (None, q.shape[1], q.shape[1] + 1):
        raise InputError(f"The repair was fitted with {groups} groups, and {q.shape[1]} shares are given.")
    return np.column_stack([q, rest]) if (groups > q.shape[1] if groups else rest.max() > 1e-6) else q


def _areas(price: Data, shares: Data, risk: Data, weights: Data | None) -> tuple[Floats, Floats, Floats, Floats]:
    price, shares, risk, weights = aligned(price=price, shares=shares, risk=risk, weights=weights)
    w = np.ones(len(price)) if weights is None else vector(weights, "The weights")
    if w.min() < 0 or not w.any():
        raise InputError("Weights count customers, so none may be negative and some must be positive.")
    design = np.column_stack([np.ones(len(w)), squarable(risk, "The risk")])
    squarable(price, "The price")
    return vector(price, "The price"), _shares(shares), design, w / w.sum()
