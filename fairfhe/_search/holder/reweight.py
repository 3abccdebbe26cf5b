"""A refit with a penalty on each group's shortfall in approvals. Its training reads the groups; the model does not."""

from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._stats.parity_result import SMALL_GROUP
from ..._types import Floats, Ints
from .refit import Fitting

# Of the sigmoid that smooths an approval, in standard deviations of the score. On Adult, at an AUC of 0.858, 0.25
# gives a ratio of 0.71 and this 0.82. A narrower one fits noise.
_WIDTH = 0.1
_STIFFNESS = 20.0  # of the penalty, against the loss of one row
_MOST_STEPS = 150


class Reweighting:
    """The reweighted refits of one set of rows and columns. Each refit starts from the last."""

    def __init__(self, groups: sparse.csr_array, reference: Ints, sign: float) -> None:
        self._groups, self._reference, self._sign = groups, reference, sign
        self._problem: _Problem | None = None

    def refit(self, lift: float, fitting: Fitting, coef: Floats, rate: float) -> Floats:
        if self._problem is None:
            groups = sparse.csr_array(self._groups[fitting.positions])
            self._problem = _Problem(fitting, coef, groups, self._reference, self._sign, rate)
        return self._problem.solve(lift)


class _Problem:
    def __init__(
        self, fitting: Fitting, coef: Floats, groups: sparse.csr_array, reference: Ints, sign: float, rate: float
    ) -> None:
        self._fitting, self._start, self._sign, self._rate = fitting, coef, sign, rate
        self._weights = fitting.weights / fitting.weights.sum()
        self._groups, self._reference = groups, reference
        self._sizes = (groups.T @ self._weights).clip(1e-12)
        rows = np.asarray(groups.sum(axis=0))
        self._counted = (rows >= SMALL_GROUP) & (rows[reference] >= SMALL_GROUP) & (reference != np.arange(len(rows)))
        self._step = np.zeros(len(coef))
        self._level = 0.0

    @cached_property
    def _axes(self) -> Floats:
        """The directions along which the loss curves alike, so that the optimiser needs few steps."""
        fitting = self._fitting
        chance = expit(fitting.x @ self._start)
        slope = chance * (1 - chance) if fitting.logistic else 1 / self._variance
        curvature = (fitting.x.T @ fitting.x.multiply((self._weights * slope)[:, None])).toarray()
        values, axes = np.linalg.eigh(curvature + np.diag(fitting.penalty) / fitting.weights.sum())
        return np.asarray(axes * np.where(values > 1e-12 * values.max(), values, np.inf) ** -0.5)

    @cached_property
    def _variance(self) -> float:
        return float(self._weights @ (self._fitting.x @ self._start - self._fitting.target) ** 2)

    def solve(self, lift: float) -> Floats:
        from scipy.optimize import minimize

        rates = self._rates(self._smoothed(self._fitting.x @ self._start)[1])
        ratios = rates / rates[self._reference]
        lowest = ratios[self._counted].min(initial=1.0)
        floors = np.maximum(lowest + lift * (1 - lowest), np.minimum(ratios, 1))  # and no group may lose
        objective = partial(self._objective, floors, np.maximum(ratios, 1))
        self._step = minimize(
            objective, self._step, jac=True, method="L-BFGS-B", tol=1e-7, options={"maxiter": _MOST_STEPS}
        ).x
        return np.asarray(self._start + self._axes @ self._step)

    def _smoothed(self, linear: Floats) -> tuple[Floats, Floats, float]:
        """The standardised merits, the smoothed approvals at the approval rate, and the score's spread."""
        centred = linear - self._weights @ linear
        spread = float(np.sqrt(self._weights @ centred**2)) or 1.0
        merit = self._sign * centred / spread
        for _ in range(50):
            approved = expit((merit - self._level) / _WIDTH)
            excess = self._weights @ approved - self._rate
            if abs(excess) < 1e-9:
                break
            self._level += np.clip(_WIDTH * excess / (self._weights @ (approved * (1 - approved)) + 1e-12), -0.5, 0.5)
        return merit, approved, spread

    def _rates(self, approved: Floats) -> Floats:
        return np.asarray((self._groups.T @ (self._weights * approved) / self._sizes).clip(1e-9))

    def _objective(self, floors: Floats, ceilings: Floats, step: Floats) -> tuple[float, Floats]:
        fitting, coef = self._fitting, self._start + self._axes @ step
        linear = fitting.x @ coef
        loss, by_row = self._loss(linear)
        shortfall, shortfall_by_row = self._shortfall(linear, floors, ceilings)
        ridge = fitting.penalty * coef / fitting.weights.sum()
        gradient = fitting.x.T @ (by_row + shortfall_by_row) + ridge
        return loss + shortfall + float(ridge @ coef) / 2, self._axes.T @ gradient

    def _loss(self, linear: Floats) -> tuple[float, Floats]:
        target, weights = self._fitting.target, self._weights
        if self._fitting.logistic:
            return float(weights @ (np.logaddexp(0, linear) - target * linear)), weights * (expit(linear) - target)
        residual = linear - target
        return float(weights @ residual**2) / (2 * self._variance), weights * residual / self._variance

    def _shortfall(self, linear: Floats, floors: Floats, ceilings: Floats) -> tuple[float, Floats]:
        merit, approved, spread = self._smoothed(linear)
        rates = self._rates(approved)
        ratios = rates / rates[self._reference]
        excess = np.where(self._counted, ratios - ratios.clip(floors, ceilings), 0.0)
        by_log_ratio = _STIFFNESS * excess * ratios
        by_rate = (by_log_ratio - np.bincount(self._reference, by_log_ratio, len(rates))) / rates
        slope = self._weights * approved * (1 - approved) / _WIDTH
        by_merit = slope * (self._groups @ (by_rate / self._sizes))
        by_merit -= slope * by_merit.sum() / slope.sum()  # the cut-off moves to keep the approval rate
        by_merit -= self._weights * merit * (by_merit @ merit)  # and the score's scale does not matter
        return _STIFFNESS * float(excess @ excess) / 2, self._sign * by_merit / spread
