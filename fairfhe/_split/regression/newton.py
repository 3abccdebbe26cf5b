"""Comp's steps from ML's plain fit to the optimum with the sensitive columns. Most need only a gradient."""

from dataclasses import dataclass

import numpy as np

from ..._errors import AuditError, RunStatus
from ..._fitting.check import LOGISTIC, Estimate, failed, invert
from ..._fitting.convergence import bfgs, not_converged
from ..._types import Floats
from .derivatives import Derivatives

# In log-odds. The last step is taken unseen, so the Hessian is that far from the optimum's: 0.03 % in an error.
_CONVERGED = 5e-4
LONGEST_STEP = 2.5
_SHORT_STEP = 0.05  # along which a Hessian hardly changes
MOST_STEPS = 40
_STEPS_PER_HESSIAN = 6
_LEAST_HESSIAN_NOISE = 2e-10


@dataclass(frozen=True)
class Objective:
    """What is maximised. Each field has ML's columns, and then Comp's."""

    start: Floats  # ML's plain fit, and zeros
    penalty: Floats
    typical: Floats  # a usual change in the column; 0 where its coefficient is of no interest


class ShiftSolver:
    def __init__(self, derivatives: Derivatives, objective: Objective) -> None:
        self._derivatives, self._objective = derivatives, objective
        self._penalty = np.diag(objective.penalty)

    def solve(self) -> Estimate:
        point = np.zeros(len(self._penalty))
        slopes = self._derivatives.begin()
        assert slopes.hessian is not None
        hessian = slopes.hessian + self._penalty
        gradient, inverse = self._gradient(slopes.score, point), invert(hessian)
        last_length, age = 1.0, 0
        for _ in range(MOST_STEPS):
            step = inverse @ gradient
            length = self._length(step, hessian)
            step /= max(1.0, length / LONGEST_STEP)
            looks_last = length * min(1.0, length / last_length) <= _CONVERGED / 2
            whole = looks_last or age >= _STEPS_PER_HESSIAN
            point = point + step
            slopes = self._derivatives.at(point, "whole" if whole else "none")
            fall = gradient - self._gradient(slopes.score, point)
            gradient, last_length, age = gradient - fall, max(length, 1e-12), age + 1
            if slopes.hessian is None:
                inverse = bfgs(inverse, step, fall)
                continue
            hessian = slopes.hessian + self._penalty
            inverse, age = invert(hessian), 0
            if length <= _SHORT_STEP and self._length(inverse @ gradient, hessian) <= _CONVERGED:
                _require_predicted(step, fall, hessian, inverse)
                self._require_precise(inverse)
                return Estimate(self._objective.start + point + inverse @ gradient, inverse)
        raise not_converged(f"it was still moving after {MOST_STEPS} steps")

    def _gradient(self, score: Floats, point: Floats) -> Floats:
        return score - self._objective.penalty * (self._objective.start + point)

    def _length(self, step: Floats, hessian: Floats) -> float:
        return step_length(step, hessian, self._objective, self._derivatives.rows)

    def _require_precise(self, inverse: Floats) -> None:
        noise, shown = self._derivatives, self._objective.typical > 0
        reach = (np.linalg.norm(inverse, axis=0) / np.sqrt(np.diag(inverse)))[shown].max(initial=0)
        se_error = max(noise.hessian_noise, _LEAST_HESSIAN_NOISE) * reach**2 / 2
        require_precise(noise.score_noise * reach, se_error, most_se_error=LOGISTIC.se / 2)


def step_length(step: Floats, hessian: Floats, objective: Objective, rows: int) -> float:
    """A step's length in log-odds: of any one term, or of a usual row among those that weigh in the fit."""
    usual = np.sqrt(step @ hessian @ step / (rows * np.diag(hessian).mean()))
    return float(max(usual, np.abs(step * objective.typical).max()))


def require_precise(coef_error: float, se_error: float, *, most_se_error: float) -> None:
    """Refuses a fit that noise could move too far. `coef_error` is in standard errors, and `se_error` is relative."""
    if coef_error > LOGISTIC.coef / 2 or se_error > most_se_error:
        raise AuditError(
            "The columns are so nearly collinear that noise could move a result beyond its tolerance. "
            "Leave out a column that all but repeats others, or set model.ridge.",
            RunStatus.CHECK_FAILED,
        )


def _require_predicted(step: Floats, fall: Floats, hessian: Floats, inverse: Floats) -> None:
    """The mix ties each set of totals together. This ties the Hessian to the gradients."""
    miss = fall - hessian @ step
    if np.sqrt(miss @ inverse @ miss) > 0.1 * np.sqrt(step @ hessian @ step) + LOGISTIC.coef / 2:
        raise failed("its Hessian does not predict the change in its gradient")
