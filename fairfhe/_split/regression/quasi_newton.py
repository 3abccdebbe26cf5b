"""Comp's steps to the optimum where ML's columns are whitened. Their block of the Hessian is never summed.

The groups' columns of the inverse Hessian come from conjugate directions. The Hessian's product with a direction is
the fall in the gradient over a short step along it.
"""

from dataclasses import dataclass

import numpy as np

from ..._errors import AuditError, RunStatus
from ..._fitting.check import LOGISTIC, failed, invert
from ..._fitting.convergence import bfgs
from ..._types import Floats
from .derivatives import Derivatives
from .newton import LONGEST_STEP, MOST_STEPS, Objective, require_precise, step_length

# In standard errors. One more step follows.
_CONVERGED = 3e-3
_SHORT_STEP = 0.05  # along which the Hessian hardly changes, and the gradient changes by far more than its noise
_COLUMN_ERROR = 5e-3  # of a column of the inverse, relative, in the Hessian's norm. A variance's is its square
_MOST_PRODUCTS = 20  # for each group
_UNDETERMINED = 0.05  # the damping's share of a group's curvature, beyond which the rows do not determine its ratio


@dataclass(frozen=True)
class GroupEstimate:
    """The shift from ML's fit to the optimum, and the groups' columns of the inverse Hessian there."""

    coef: Floats
    inverse: Floats
    variances: Floats  # infinite where the rows do not determine a coefficient


class WhitenedSolver:
    """Solves one fit, whose `objective` starts at 0. The first `terms` columns are ML's."""

    def __init__(self, derivatives: Derivatives, objective: Objective, terms: int) -> None:
        self._derivatives, self._objective, self._terms = derivatives, objective, terms
        self._penalty = objective.penalty
        slopes = derivatives.begin()
        assert slopes.hessian is not None
        self._point, self._gradient = np.zeros(len(self._penalty)), slopes.score
        self._first_hessian = slopes.hessian + np.diag(self._penalty)
        self._guess = invert(self._first_hessian)  # at the inverse Hessian

    def solve(self) -> GroupEstimate:
        with_groups = self._climb()
        inverse = self._inverse_columns(with_groups)
        coef = self._point + self._guess @ self._gradient
        coef[self._terms :] = self._point[self._terms :] + inverse.T @ self._gradient
        variances = np.diag(inverse[self._terms :])
        determined = variances * self._penalty.max() < _UNDETERMINED
        reach = (np.linalg.norm(inverse, axis=0) / np.sqrt(variances))[determined].max(initial=0)
        noise = self._derivatives.score_noise
        product_noise = noise * np.sqrt(self._first_hessian[0, 0]) / _SHORT_STEP
        require_precise(noise * reach, product_noise * reach**2 / 2, most_se_error=_COLUMN_ERROR)
        return GroupEstimate(coef, inverse, np.where(determined, variances, np.inf))

    def _climb(self) -> Floats:
        """Moves to the optimum, and returns the groups' columns of the Hessian there."""
        for _ in range(MOST_STEPS):
            step = self._guess @ self._gradient
            is_last = step @ self._gradient <= _CONVERGED**2
            length = step_length(step, self._first_hessian, self._objective, self._derivatives.rows)
            step /= max(1.0, length / LONGEST_STEP)
            self._point = self._point + step
            slopes = self._derivatives.at(self._point, "sensitive" if is_last else "none")
            gradient = slopes.score - self._penalty * self._point
            fall, self._gradient = self._gradient - gradient, gradient
            if slopes.hessian is None:
                self._guess = bfgs(self._guess, step, fall)
            elif gradient @ self._guess @ gradient <= _CONVERGED**2:
                return np.asarray((slopes.hessian + np.diag(self._penalty))[:, self._terms :])
        raise AuditError(f"The fit was still moving after {MOST_STEPS} steps.", RunStatus.NOT_CONVERGED)

    def _inverse_columns(self, with_groups: Floats) -> Floats:
        """`directions` stay orthonormal under the Hessian, and `images` are their products with it."""
        terms, count = self._terms, with_groups.shape[1]
        wanted = np.vstack([np.zeros((terms, count)), np.eye(count)])
        root = np.linalg.cholesky(invert(with_groups[terms:]))
        directions, images = wanted @ root, with_groups @ root
        for _ in range(1 + _MOST_PRODUCTS * count):
            columns = directions @ directions[terms:].T
            residuals = wanted - images @ directions[terms:].T
            corrections = self._guess @ residuals
            corrections -= directions @ (images.T @ corrections)
            errors = np.sum(residuals * corrections, axis=0) / np.diag(columns[terms:])
            if errors.max(initial=0) <= _COLUMN_ERROR**2:
                return np.asarray(columns + corrections)
            direction, image = self._product(corrections[:, errors.argmax()], directions)
            directions, images = np.column_stack([directions, direction]), np.column_stack([images, image])
        raise AuditError("The errors did not reach their precision.", RunStatus.NOT_CONVERGED)

    def _product(self, direction: Floats, earlier: Floats) -> tuple[Floats, Floats]:
        """The direction at length 1 under the Hessian, and its product with that."""
        step = direction * _SHORT_STEP / np.sqrt(direction @ self._first_hessian @ direction)
        moved = self._point + step
        fall = self._gradient - (self._derivatives.at(moved, "none").score - self._penalty * moved)
        if step @ fall <= 0:
            raise AuditError("The controls all but determine a group.", RunStatus.NOT_CONVERGED)
        length = np.sqrt(step @ fall)
        # The mix ties each set of totals together. This ties the Hessian to the gradients, as the step is conjugate.
        if np.linalg.norm(earlier.T @ fall) > 0.1 * length + LOGISTIC.coef / 2:
            raise failed("its Hessian does not predict the change in its gradient")
        return step / length, fall / length
