"""The optimum of an expanded likelihood, and a bound on how far it can lie from the true one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import factorial

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import factorial as factorials

from ..._fitting.check import LOGISTIC
from ..._stats.expansion import Expansion, derivative
from ..._types import Floats, Ints

_LOG_ODDS = np.linspace(-30, 30, 1201)  # at which the largest error of an interpolation is sought
_NOISE = 1e-9  # of an encrypted sum, for each row
_MOST_CANCELLING = 10.0  # of Σ|δx| in any row. Beyond it the monomials' noise could outweigh their sum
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


class ExpandedLikelihood:
    """The likelihood of the `fitted` groups' rows. A point has each of those groups' c, and then δ."""

    def __init__(self, expansion: Expansion, sums: Floats, rows: Floats, fitted: Sequence[int]) -> None:
        self._expansion, self._rows, self._count = expansion, rows[fitted], len(fitted)
        approvals, orders, moments = expansion.parted(sums)
        self._approvals = np.append(approvals[0, fitted], approvals[1:, fitted].sum(axis=1))
        self._powers = np.vstack([expansion.powers(order) for order in range(len(orders))])
        self._values = [each[:, :, fitted] for each in orders]
        self._last_powers, self._moments = expansion.powers(expansion.order + 1), moments[:, fitted]
        of_one_control = np.abs(moments.sum(axis=1))[self._last_powers.argmax(axis=0)]
        self._largest = of_one_control ** (1 / (expansion.order + 1))  # no control is larger in any row

    def solve(self) -> LogOddsRatios | None:
        """Each later group against the first, or None if the expansion cannot be shown to be accurate there."""
        count, reach = self._count, self._expansion.reach
        point = np.zeros(count + self._expansion.controls)
        roots = np.sqrt(np.append(self._rows, np.full(self._expansion.controls, self._rows.sum())))
        for steps in range(_MOST_STEPS):
            gradient, hessian = self._derivatives(point)
            if not np.linalg.eigvalsh(hessian / np.outer(roots, roots))[0] > _LEAST_CURVATURE:
                if steps == 0:
                    raise NoOptimum
                return None
            step = np.linalg.solve(hessian, gradient)
            if np.abs(step).max() < _CONVERGED:
                return self._ratios(point, np.linalg.inv(hessian))
            point += step / max(1.0, np.abs(step).max())
            point[:count] = point[:count].clip(-reach, reach)
        return None

    def _derivatives(self, point: Floats) -> tuple[Floats, Floats]:
        """The gradient of the log-likelihood, and its negated Hessian."""
        shifts, delta = np.split(point, [self._count])
        level, slope, bend = (self._sums_at(shifts, times) for times in range(3))
        units = np.eye(len(delta), dtype=int)
        plain = _taylor(delta, self._powers)
        once = np.array([_taylor(delta, self._powers - unit) for unit in units])
        twice = np.array([[_taylor(delta, self._powers - one - other) for one in units] for other in units])
        expected = np.append(plain @ slope, once @ level.sum(axis=1))
        crossed = once @ slope
        hessian = np.block([[np.diag(plain @ bend), crossed.T], [crossed, twice @ level.sum(axis=1)]])
        return self._approvals - expected, hessian

    def _sums_at(self, shifts: Floats, times: int) -> Floats:
        """Each monomial's sum in each group, at the group's own c, differentiated so many times by it."""
        interpolated = [
            np.einsum("mng,gn->mg", values, self._interpolation(order, shifts, times))
            for order, values in enumerate(self._values)
        ]
        return np.vstack(interpolated)

    def _interpolation(self, order: int, shifts: Floats, times: int) -> Floats:
        """For each shift, what the values at an order's nodes weigh in that derivative of their interpolant."""
        reach, degree = self._expansion.reach, self._expansion.nodes[order] - 1
        series = np.linalg.inv(chebyshev.chebvander(self._expansion.shifts(order) / reach, degree))
        return np.asarray(chebyshev.chebval(shifts / reach, chebyshev.chebder(series, times, 1 / reach)).T)

    def _ratios(self, point: Floats, inverse: Floats) -> LogOddsRatios | None:
        count, identity = self._count, np.eye(len(point))
        contrasts = np.vstack([identity[1:count] - identity[0], identity[0], identity[count:]])
        variances = np.einsum("ij,jk,ik->i", contrasts, inverse, contrasts)
        if np.abs(point[count:]) @ self._largest > _MOST_CANCELLING:
            return None
        errors = self._term_errors(point[:count])
        for number, direction in enumerate(contrasts @ inverse / np.sqrt(variances)[:, None]):
            in_estimate, in_variance = self._bounds(point, direction, errors)
            # A standard error is off by half as much as its variance.
            allowed = LOGISTIC.se if number < count - 1 else _MOST_UNREPORTED_ERROR
            if not (in_estimate <= LOGISTIC.coef / 2 and in_variance <= allowed):
                return None
        return LogOddsRatios((contrasts @ point)[: count - 1], variances[: count - 1])

    def _term_errors(self, shifts: Floats) -> Floats:
        """The largest error in any row, by order, by derivative in c, and by group.

        The order after the last stands for Taylor's remainder, so all of it is error.
        """
        expansion = self._expansion
        errors = np.zeros((expansion.order + 2, 3, self._count))
        for order, times in product(range(len(errors)), range(3)):
            miss = derivative(order + times, _LOG_ODDS, shifts)
            if order <= expansion.order:
                at_nodes = derivative(order, _LOG_ODDS, expansion.shifts(order))
                miss = miss - self._interpolation(order, shifts, times) @ at_nodes
            errors[order, times] = np.abs(miss).max(axis=1) + _NOISE
        return errors

    def _bounds(self, point: Floats, direction: Floats, errors: Floats) -> tuple[float, float]:
        """How far an estimate can be off, in standard errors, and its variance, relatively, to the first order.

        `direction` is the estimate's row of the inverse Hessian, over its standard error. Hölder's inequality bounds
        each mean over a group's rows by the norms of x·δ and of x along the direction.
        """
        along_shift, along_controls = np.abs(direction[: self._count]), self._norm(direction[self._count :])
        size = self._norm(point[self._count :])

        def bound(in_controls: int, in_shift: int) -> float:
            terms = [each[in_shift] * size**k / factorial(k) for k, each in enumerate(errors[in_controls:])]
            return float(self._rows * along_controls**in_controls * along_shift**in_shift @ np.sum(terms, axis=0))

        return bound(0, 1) + bound(1, 0), bound(0, 2) + 2 * bound(1, 1) + bound(2, 0)

    def _norm(self, coef: Floats) -> Floats:
        """Each group's power mean of x·coef, whose exponent is the order after the last."""
        exponent = self._expansion.order + 1
        total = factorial(exponent) * _taylor(coef, self._last_powers) @ self._moments
        return np.asarray((np.abs(total) / self._rows) ** (1 / exponent))


def _taylor(delta: Floats, powers: Ints) -> Floats:
    """δ to each row of powers, over their factorials. It is 0 where a power is negative."""
    whole = powers.clip(0)
    return np.asarray(np.prod(delta**whole / factorials(whole), axis=1) * (powers >= 0).all(axis=1))
