"""Comp's reading of an expansion: its gradient and Hessian at any point, and how far those can be off.

A point has each cell's shift c, and then the controls' δ. So has a direction. _stats/expansion.py defines the terms.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import factorial

import numpy as np
from numpy.polynomial import chebyshev

from .._stats.expansion import PROBE_NODES, Expansion, Moments, monomials
from .._types import Bools, Floats, Ints, Summand

# Each has the last order, the largest shift of a group's log-odds, and the size of x·δ that it is made for.
_SIZES = ((5, 2.0, 0.2), (7, 3.0, 0.5), (9, 5.0, 0.8))
_FIRST_VECTORS = 350  # beyond which a sketch is tried before a longer series
_FEWEST_NODES, _MOST_NODES = 4, 80
_ERROR = 5e-3  # of an interpolation, in standard errors
_LINEAR_NODES = (3, 3, 3, 2, 1)  # which are exact, since the summand is a polynomial
_PROBE_MARGIN = 2.0  # for the chance that the probes make a norm look smaller than it is
_EMPTY = 1e-6  # a cell's curvature, below which it is noise


def expansions(summand: Summand, controls: int, rows: int, most: int) -> Iterator[Expansion]:
    """The expansions of at most so many vectors, smallest first. They follow only from what the holder knows."""
    nodes: tuple[int, ...]
    for number, (last, reach, size) in enumerate(_SIZES):
        if summand == "linear meat":
            reach, nodes, orders = 1.0, _LINEAR_NODES, [4, 1]
        else:
            nodes = tuple(_nodes(order - 1, reach, size, _ERROR / rows**0.5) for order in range(last + 1))
            orders = [*range(last, 2, -1), 1]
        within = [each for k in orders if (each := Expansion(summand, controls, reach, nodes[: k + 1])).count <= most]
        if within:
            yield next((each for each in within if number or each.count <= _FIRST_VECTORS), within[-1])


def _nodes(power: int, reach: float, size: float, error: float) -> int:
    """About how many nodes keep a term with that power of x·δ within that error. The poles at ±iπ decide it."""
    distance, power, counts = np.hypot(np.pi, reach), max(0, power), np.arange(_FEWEST_NODES, _MOST_NODES)
    errors = (size * counts / distance) ** power / factorial(power) * (reach / (np.pi + distance)) ** counts
    return int(counts[errors > error].max(initial=_FEWEST_NODES - 1)) + 1


class ExpandedSum:
    """The sum over the `kept` cells. `sums` and their `noise` have a row for each vector and a column for each cell."""

    def __init__(self, expansion: Expansion, sums: Floats, noise: Floats, moments: Moments, kept: Bools) -> None:
        self.expansion, self.moments = expansion, moments
        (envelope, *orders), (_, *noises) = _in_runs(expansion, sums), _in_runs(expansion, noise)
        self.envelope = envelope[0, 0, kept].clip(0)
        self.missed: Floats | None = None  # by probe, node and cell
        if expansion.is_sketched:
            probed, orders[2] = orders[2], self._divided(*orders[:2])
            noises[2] = np.zeros_like(orders[2])
            along = np.einsum("mi,ijng,mj->mng", moments.probes[0], orders[2], moments.probes[1], optimize=True)
            self.missed = (probed - self.weights(2, expansion.spaced(PROBE_NODES), 0) @ along)[..., kept]
        # Each order's sums are a whole tensor, with one axis for all its controls, then its nodes, then the cells.
        self._sums, self._noise = ([self._whole(*each)[..., kept] for each in enumerate(by)] for by in (orders, noises))

    def _whole(self, order: int, sums: Floats) -> Floats:
        if self.expansion.is_sketched and order == 2:
            return sums.reshape(-1, *sums.shape[2:])
        return sums[_monomial_of_entries(self.expansion.controls, order)]

    def _divided(self, zeroth: Floats, first: Floats) -> Floats:
        """Each cell's sums of F″xxᵀ, as if its controls scattered about their own mean as all cells' do."""
        nodes = self.expansion.shifts(2)
        at = np.append(nodes, 0.0)
        totals, linear = self.weights(0, at, 2) @ zeroth[0], self.weights(1, at, 1) @ first
        sizes = np.maximum(totals[-1], _EMPTY)
        means, shares, totals, linear = linear[:, -1] / sizes, sizes / sizes.sum(), totals[:-1], linear[:, :-1]
        crossed = (linear - means[:, None] * totals / 2)[:, None] * means[None, :, None]
        between = crossed + crossed.swapaxes(0, 1)
        within = np.moveaxis(self.moments.curvatures, 0, -1) - between.sum(axis=-1)
        scatter = within @ self.weights(2, np.zeros(1), 0)[0] / sizes.sum()
        beyond_share = totals - shares * totals.sum(axis=1, keepdims=True)
        return np.asarray(between + within[..., None] * shares + scatter[..., None, None] * beyond_share)

    def weights(self, order: int, shifts: Floats, times: int) -> Floats:
        """The weights that turn an order's values at its nodes into its term, differentiated `times` times by c.

        They have a row for each shift, and a column for each node.
        """
        expansion = self.expansion
        times -= max(0, expansion.lowest_derivative - order)  # the values are differentiated so often already
        return _interpolation(expansion.reach, expansion.shifts(order), shifts, times)

    def derivatives(self, point: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian. A meat has only the Hessian right."""
        return self._assembled(self._sums, point, np.asarray)

    def noise_in_derivatives(self, point: Floats) -> tuple[Floats, Floats]:
        """The most that the noise can add to each of their entries."""
        return self._assembled(self._noise, point, np.abs)

    def _assembled(
        self, orders: list[Floats], point: Floats, weigh: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats]:
        """The gradient and the Hessian, as weighted totals of the sums. `weigh` is applied to each weight's factors."""
        shifts, delta = np.split(point, [len(self.envelope)])

        def derivative(in_controls: int, in_shift: int) -> Floats:
            """Each cell's, so many times along the controls and by its own c."""
            total = np.zeros((len(delta) ** in_controls, len(shifts)))
            for order in range(in_controls, len(orders)):
                term = np.einsum("mng,gn->mg", orders[order], weigh(self.weights(order, shifts, in_shift)))
                for _ in range(order - in_controls):
                    term = weigh(delta) @ term.reshape(-1, len(delta), len(shifts))
                total += term / factorial(order - in_controls)
            return total

        gradient, crossed = np.append(derivative(0, 1), derivative(1, 0).sum(axis=1)), derivative(1, 1)
        of_controls = derivative(2, 0).sum(axis=1).reshape(len(delta), len(delta))
        return gradient, np.block([[np.diag(derivative(0, 2)[0]), crossed.T], [crossed, of_controls]])


def _in_runs(expansion: Expansion, sums: Floats) -> list[Floats]:
    """The sums of each run of vectors, by polynomial, function and cell."""
    parts = np.split(sums, np.cumsum([count * width for count, width in expansion.runs])[:-1])
    return [part.reshape(*run, -1) for part, run in zip(parts, expansion.runs, strict=True)]


@cache
def _monomial_of_entries(controls: int, order: int) -> Ints:
    """The monomial that each entry of a symmetric tensor holds."""
    digits = controls ** np.arange(order)[::-1]
    entries = np.arange(controls**order)[:, None] // digits % controls
    return np.asarray(np.searchsorted(monomials(controls, order) @ digits, np.sort(entries, axis=1) @ digits))


def _interpolation(reach: float, nodes: Floats, shifts: Floats, times: int) -> Floats:
    if times < 0:
        return np.zeros((len(shifts), len(nodes)))
    series = np.linalg.inv(chebyshev.chebvander(nodes / reach, len(nodes) - 1))
    return np.asarray(chebyshev.chebval(shifts / reach, chebyshev.chebder(series, times, 1 / reach)).T)


class Errors:
    """How far an expansion's gradient and Hessian can be off at one point, along any direction.

    A row's error is a multiple of its envelope, times powers of x·δ. The multiple is taken as its root mean square over
    the rows, and Hölder's inequality bounds the rest by the holder's power means. To that come the sums' noise,
    and what the probes show a sketch to miss.
    """

    def __init__(self, expanded: ExpandedSum, point: Floats) -> None:
        self._expanded, self._cells = expanded, expanded.envelope
        self._gradient_noise, self._hessian_noise = expanded.noise_in_derivatives(point)
        self._shifts, self._delta = np.split(point, [len(self._cells)])
        self._in_a_row = self._errors_in_a_row()

    def _errors_in_a_row(self) -> Floats:
        """The root mean square of a row's error over its envelope, by order, by derivative in c, and by cell.

        The order after the last stands for Taylor's remainder, so all of it is error.
        """
        expansion, predictors = self._expanded.expansion, self._expanded.moments.predictors
        rows = np.tile(predictors, 2), np.repeat([0.0, 1.0], len(predictors))  # with either decision
        errors = np.zeros((expansion.last_order + 2, 3, len(self._shifts)))
        for order, times in product(range(len(errors)), range(3)):
            if order + times >= expansion.lowest_derivative:
                miss = expansion.derivative(order + times, *rows, self._shifts)
                if order <= expansion.last_order:
                    miss -= self._expanded.weights(order, self._shifts, times) @ expansion.at_nodes(order, *rows)
                errors[order, times] = np.sqrt(np.mean((miss / expansion.envelope(*rows)) ** 2, axis=1))
        if expansion.summand == "linear meat" and expansion.is_sketched:  # its series has one more order, and then ends
            errors[3, 0] += 2 * self._size(self._delta, 4)
        return errors

    def of_gradient(self, direction: Floats) -> float:
        shifts, controls = np.split(direction, [len(self._cells)])
        error = self._series(0, 1, shifts, controls) + self._series(1, 0, np.ones_like(shifts), controls)
        delta, length = self._length(self._delta), self._length(controls)
        missed = self._missed(1, shifts) * delta**2 / 2 + self._missed(0, np.ones_like(shifts)) * delta * length
        return float(error + missed + np.abs(direction) @ self._gradient_noise)

    def of_hessian(self, direction: Floats) -> float:
        shifts, controls = np.split(direction, [len(self._cells)])
        ones, delta, length = np.ones_like(shifts), self._length(self._delta), self._length(controls)
        error = self._series(0, 2, shifts**2, controls) + 2 * self._series(1, 1, shifts, controls)
        error += self._series(2, 0, ones, controls)
        missed = self._missed(2, shifts**2) * delta**2 / 2 + 2 * self._missed(1, shifts) * delta * length
        missed += self._missed(0, ones) * length**2
        return float(error + missed + np.abs(direction) @ self._hessian_noise @ np.abs(direction))

    def _series(self, in_controls: int, in_shift: int, factors: Floats, controls: Floats) -> float:
        """The error of a derivative so many times along `controls` and by c, with each cell's times its factor."""
        total, cells = 0.0, self._cells
        for order in range(in_controls, len(self._in_a_row)):
            by_cell, power = np.abs(factors) * self._in_a_row[order, in_shift], order - in_controls
            if order == 0:
                total += cells @ by_cell
                continue
            # A direction's own part needs only its mean square where no cell weighs more than another.
            is_even = in_shift == 0
            exponent = 2 * power if is_even and in_controls == 1 else order if is_even else 2 * order
            along = self._size(controls, 2 if is_even and in_controls == 1 else exponent) ** in_controls
            weight = np.sqrt(cells.sum() * (cells @ by_cell**2))
            total += weight * along * self._size(self._delta, exponent) ** power / factorial(power)
        return float(total)

    def _size(self, controls: Floats, exponent: int) -> float:
        """A bound on the power mean of x·controls with that exponent."""
        last = self._expanded.expansion.last_order
        if exponent <= 2:
            return self._length(controls)
        return self._expanded.moments.power_mean(controls, last, int(exponent > 2 * last))

    def _length(self, controls: Floats) -> float:
        return float(np.sqrt(controls @ self._expanded.moments.metric @ controls))

    def _missed(self, times: int, factors: Floats) -> float:
        """The Frobenius norm of what a sketch misses in the cells' second orders, each times its factor."""
        expansion, missed = self._expanded.expansion, self._expanded.missed
        if missed is None:
            return 0.0
        weights = _interpolation(expansion.reach, expansion.spaced(PROBE_NODES), self._shifts, times)
        return _PROBE_MARGIN * float(np.sqrt(np.mean(np.einsum("mng,gn,g->m", missed, weights, factors) ** 2)))


_MOST_STEPS = 30
_CONVERGED = 1e-9  # in log-odds


@dataclass(frozen=True)
class ExpandedFit:
    """A penalised logistic regression from an expansion. `to_point` turns its coefficients into a point."""

    likelihood: ExpandedSum
    to_point: Floats
    penalty: Floats

    def derivatives(self, coef: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian of the loss."""
        gradient, hessian = self.likelihood.derivatives(self.to_point @ coef)
        curvature = self.to_point.T @ hessian @ self.to_point + np.diag(self.penalty)
        return gradient @ self.to_point + self.penalty * coef, curvature

    def reaches(self, coef: Floats) -> bool:
        """Whether the expansion holds for every cell's shift."""
        shifts = (self.to_point @ coef)[: len(self.likelihood.envelope)]
        return bool(np.abs(shifts).max() <= self.likelihood.expansion.reach)

    def optimum(self) -> Floats | None:
        """The coefficients, or None if the expansion has no optimum within its reach."""
        coef = np.zeros(len(self.penalty))
        for _ in range(_MOST_STEPS):
            gradient, hessian = self.derivatives(coef)
            if not (self.reaches(coef) and np.linalg.eigvalsh(hessian)[0] > 0):
                break
            step = np.linalg.solve(hessian, -gradient)
            if (length := np.abs(self.to_point @ step).max()) < _CONVERGED:
                return coef
            coef = coef + step / max(1.0, 2 * length)
        return None
