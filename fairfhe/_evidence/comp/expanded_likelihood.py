"""The optimum of an expanded likelihood, if a bound shows that it is close to the true one."""

from dataclasses import dataclass

import numpy as np

from ..._fitting.check import LOGISTIC
from ..._types import Floats
from .expanded_sum import ErrorBounds, ExpandedSum

LARGEST_LOG_ERROR = 5.0  # of an odds ratio; beyond it the fit has separated
_LEAST_CURVATURE = 1e-4  # for each row. With less, the controls all but settle the decisions or a group
_MOST_UNREPORTED_ERROR = 0.02  # of a control's variance, which reaches a group's only to the second order
_MOST_STEPS = 30
_CONVERGED = 1e-9  # in log-odds


@dataclass(frozen=True)
class LogOddsRatios:
    values: Floats
    variances: Floats


class NoOptimum(Exception):
    """The likelihood is so flat that no larger expansion would do better."""


class Optimum:
    """The maximum of an expanded likelihood, which gives each later group's odds ratio against the first."""

    def __init__(self, likelihood: ExpandedSum, rows: Floats, point: Floats, inverse: Floats) -> None:
        self._inverse, self._bounds = inverse, ErrorBounds(likelihood, rows, point)
        count, identity = len(rows), np.eye(len(point))
        self._contrasts = identity[1:count] - identity[0]
        self._unreported = np.vstack([identity[0], identity[count:]])
        variances = np.diag(self._contrasts @ inverse @ self._contrasts.T)
        self.classical = LogOddsRatios(self._contrasts @ point, variances)

    @property
    def is_accurate(self) -> bool:
        reported = all(self._is_within(contrast, LOGISTIC.se) for contrast in self._contrasts)
        return reported and all(self._is_within(contrast, _MOST_UNREPORTED_ERROR) for contrast in self._unreported)

    def _is_within(self, contrast: Floats, in_variance: float) -> bool:
        """Whether an estimate and its variance are within the tolerance, to the first order.

        A standard error is off by half as much as its variance.
        """
        direction = self._inverse @ contrast
        direction /= np.sqrt(contrast @ direction)
        estimate_holds = self._bounds.of_gradient(direction) <= LOGISTIC.coef / 2
        return estimate_holds and self._bounds.of_hessian(direction, direction) <= in_variance


def maximise(likelihood: ExpandedSum, rows: Floats) -> Optimum | None:
    """The optimum, or None if the expansion cannot be shown to be accurate there."""
    expansion, count = likelihood.expansion, len(rows)
    by_group, *_ = expansion.parted(likelihood.sums)
    approvals = np.append(by_group[0], by_group[1:].sum(axis=1))
    point = np.zeros(count + expansion.controls)
    roots = np.sqrt(np.append(rows, np.full(expansion.controls, rows.sum())))
    for steps in range(_MOST_STEPS):
        expected, hessian = likelihood.derivatives(point)
        if not np.linalg.eigvalsh(hessian / np.outer(roots, roots))[0] > _LEAST_CURVATURE:
            if steps == 0:
                raise NoOptimum
            return None
        step = np.linalg.solve(hessian, approvals - expected)
        if np.abs(step).max() < _CONVERGED:
            optimum = Optimum(likelihood, rows, point, np.linalg.inv(hessian))
            if optimum.classical.variances.max() >= LARGEST_LOG_ERROR**2:
                raise NoOptimum
            return optimum if optimum.is_accurate else None
        point += step / max(1.0, np.abs(step).max())
        point[:count] = point[:count].clip(-expansion.reach, expansion.reach)
    return None
