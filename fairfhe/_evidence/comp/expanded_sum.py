"""An expanded sum's gradient and Hessian at any point, and bounds on their errors.

A point has each group's c, and then δ. So has a direction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import factorial

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import factorial as factorials

from ..._stats.expansion import Expansion
from ..._types import Floats, Ints

# The rows in which the largest error of an interpolation is sought: many log-odds, with either decision.
_LOG_ODDS = np.tile(np.linspace(-30, 30, 1201), 2)
_DECISIONS = np.repeat([0.0, 1.0], len(_LOG_ODDS) // 2)


@dataclass(frozen=True)
class ExpandedSum:
    expansion: Expansion
    sums: Floats  # with a row for each vector and a column for each group
    noise: Floats  # how far each of those may be off

    def derivatives(self, point: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian. A sum of squares has only the Hessian right."""
        return self._assembled(self.sums, point, np.asarray)

    def noise_in_derivatives(self, point: Floats) -> tuple[Floats, Floats]:
        """The most that the noise can add to each of their entries."""
        return self._assembled(self.noise, point, np.abs)

    def _assembled(self, sums: Floats, point: Floats, weigh: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """The gradient and the Hessian, as weighted totals of `sums`. `weigh` is applied to each weight's factors."""
        expansion, (_, orders, _) = self.expansion, self.expansion.parted(sums)
        shifts, delta = np.split(point, [sums.shape[1]])

        def at_shifts(times: int) -> Floats:
            """Each monomial's sum in each group, at the group's own c, differentiated so many times by it."""
            weights = [weigh(self._interpolation(order, shifts, times)) for order in range(len(orders))]
            return np.vstack([np.einsum("mng,gn->mg", *pair) for pair in zip(orders, weights, strict=True)])

        level, slope, bend = (at_shifts(times) for times in range(3))
        powers = np.vstack([expansion.powers(order) for order in range(len(orders))])
        units = np.eye(len(delta), dtype=int)
        plain = weigh(_taylor(delta, powers))
        once = weigh(np.array([_taylor(delta, powers - unit) for unit in units]))
        twice = weigh(np.array([[_taylor(delta, powers - one - other) for one in units] for other in units]))
        gradient, crossed = np.append(plain @ slope, once @ level.sum(axis=1)), once @ slope
        return gradient, np.block([[np.diag(plain @ bend), crossed.T], [crossed, twice @ level.sum(axis=1)]])

    def _interpolation(self, order: int, shifts: Floats, times: int) -> Floats:
        """The weights that turn an order's values at its nodes into its term, differentiated `times` times by c.

        They have a row for each shift, and a column for each node.
        """
        reach, nodes = self.expansion.reach, self.expansion.shifts(order)
        times -= max(0, self.expansion.lowest_derivative - order)  # the values are differentiated so often already
        if times < 0:
            return np.zeros((len(shifts), len(nodes)))
        series = np.linalg.inv(chebyshev.chebvander(nodes / reach, len(nodes) - 1))
        return np.asarray(chebyshev.chebval(shifts / reach, chebyshev.chebder(series, times, 1 / reach)).T)

    def term_errors(self, shifts: Floats) -> Floats:
        """The largest error of a logistic summand in any row, by order, by derivative in c, and by group.

        The order after the last stands for Taylor's remainder, so all of it is error.
        """
        expansion = self.expansion
        errors = np.zeros((expansion.order + 2, 3, len(shifts)))
        for order, times in product(range(len(errors)), range(3)):
            if order + times < expansion.lowest_derivative:
                continue
            miss = expansion.derivative(order + times, _LOG_ODDS, _DECISIONS, shifts)
            if order <= expansion.order:
                miss -= self._interpolation(order, shifts, times) @ expansion.at_nodes(order, _LOG_ODDS, _DECISIONS)
            errors[order, times] = np.abs(miss).max(axis=1)
        return errors


class ErrorBounds:
    """How far a logistic sum's gradient and Hessian can be off at one point, along any directions.

    Hölder's inequality bounds each mean over a group's rows by the norms of x·δ and of x along the directions.
    """

    def __init__(self, likelihood: ExpandedSum, rows: Floats, point: Floats) -> None:
        self._likelihood, self._rows = likelihood, rows
        self._gradient_noise, self._hessian_noise = likelihood.noise_in_derivatives(point)
        _, self._size = self._sizes(point)
        self._errors = likelihood.term_errors(point[: len(rows)])

    def of_gradient(self, direction: Floats) -> float:
        shift, controls = self._sizes(direction)
        in_a_row = shift * self._series(0, 1) + controls * self._series(1, 0)
        return float(self._rows @ in_a_row + np.abs(direction) @ self._gradient_noise)

    def of_hessian(self, one: Floats, other: Floats) -> float:
        (shift, controls), (other_shift, other_controls) = self._sizes(one), self._sizes(other)
        in_a_row = shift * other_shift * self._series(0, 2)
        in_a_row += (shift * other_controls + controls * other_shift) * self._series(1, 1)
        in_a_row += controls * other_controls * self._series(2, 0)
        return float(self._rows @ in_a_row + np.abs(one) @ self._hessian_noise @ np.abs(other))

    def _series(self, in_controls: int, in_shift: int) -> Floats:
        """Each group's error in a row, for a derivative taken so many times along the controls and by c."""
        terms = [each[in_shift] * self._size**k / factorial(k) for k, each in enumerate(self._errors[in_controls:])]
        return np.asarray(np.sum(terms, axis=0))

    def _sizes(self, direction: Floats) -> tuple[Floats, Floats]:
        """Each group's |c|, and its power mean of x·δ, whose exponent is the order after the last."""
        shifts, delta = np.split(direction, [len(self._rows)])
        likelihood, expansion = self._likelihood, self._likelihood.expansion
        exponent = expansion.order + 1
        (*_, moments), (*_, noise) = expansion.parted(likelihood.sums), expansion.parted(likelihood.noise)
        weights = factorial(exponent) * _taylor(delta, expansion.powers(exponent))
        total = np.abs(weights @ moments) + np.abs(weights) @ noise
        return np.abs(shifts), (total / self._rows) ** (1 / exponent)


def _taylor(delta: Floats, powers: Ints) -> Floats:
    """δ to each row of powers, over their factorials. It is 0 where a power is negative."""
    whole = powers.clip(0)
    return np.asarray(np.prod(delta**whole / factorials(whole), axis=1) * (powers >= 0).all(axis=1))
