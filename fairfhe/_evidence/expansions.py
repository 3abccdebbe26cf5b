"""Odds ratios and sandwich errors from the sums of expansions, where a bound shows them to be accurate.

On split data that spares the encrypted fit and the encrypted sandwich, with their deeper ring and their steps.
A point has each group's c, and then δ. So has a direction.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import factorial

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import factorial as factorials

from .._errors import PeerError
from .._protocol.questions import ControlFacts, ExpansionQuestion, ScoreFacts, ScoreQuestion
from .._protocol.source import CompColumns, Summed, SumSource
from .._protocol.vectors import ColumnSet, VectorName
from .._stats.expansion import Expansion
from .._types import Floats, Ints
from .fit_check import LINEAR, LOGISTIC

# The rows in which the largest error of an interpolation is sought: many log-odds, with either decision.
_LOG_ODDS = np.tile(np.linspace(-30, 30, 1201), 2)
_DECISIONS = np.repeat([0.0, 1.0], len(_LOG_ODDS) // 2)


@dataclass(frozen=True)
class ExpandedSum:
    """An expanded sum's gradient and Hessian at any point, and bounds on their errors."""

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


# Each has the last order, the largest shift of a group's log-odds, and the size of x·δ that it is made for.
_SIZES = ((5, 2.0, 0.25), (7, 3.0, 0.5), (9, 5.0, 0.8))
_FEWEST_NODES, _MOST_NODES = 4, 80
_ERROR = 1.5e-7  # of an interpolation, in each row
_MANY_ROWS = 1e6  # beyond which that must fall as the standard errors do
_RESIDUAL_NODES = (3, 3, 3, 2, 1)  # which are exact, since the summand is a polynomial


class ExpansionFitter:
    """Serves one score, and every feature whose groups are certain. A mixing here gives each row at most one group."""

    def __init__(self, source: SumSource, score: ScoreQuestion, facts: ScoreFacts, columns: CompColumns) -> None:
        assert facts.controls is not None
        self._source, self._score, self._controls, self._columns = source, score, facts.controls, columns
        self._sums: dict[Expansion, Summed] = {}
        is_offered = facts.controls.most_expanded > 0 and not facts.controls.clusters
        self._logistic = list(_expansions(facts.controls, facts.rows)) if is_offered else []
        self._linear = Expansion(facts.controls.terms - 1, 1.0, _RESIDUAL_NODES, "squared residuals")
        self.has_odds = bool(self._logistic)
        self.has_linear_sandwich = is_offered and self._linear.count <= facts.controls.most_expanded

    def ask_for_first(self, *, odds: bool, robust: bool) -> None:
        """Asks for what any groups could need first, so that the holder cannot tell whether these do."""
        wanted = [self._linear] if robust and self.has_linear_sandwich else []
        if odds and self.has_odds:
            wanted.append(self._logistic[0])
        for expansion in wanted:
            self._ask(expansion)

    def fit(self, mixing: Floats, rows: Floats) -> LogOddsRatios | None:
        """Each later group against the first, or None if no expansion is accurate enough. `rows` has their sizes."""
        with suppress(NoOptimum):
            for likelihood in self._logistic:
                if optimum := maximise(self._summed(likelihood, mixing), rows):
                    return optimum.classical
        return None

    def linear_sandwich(self, mixing: Floats, point: Floats, directions: Floats) -> Floats | None:
        """The sandwich variance for each of these rows of the inverse Hessian, or None if noise could spoil one."""
        residuals = self._summed(self._linear, mixing)
        (_, meat), (_, noise) = residuals.derivatives(point), residuals.noise_in_derivatives(point)
        variances = np.diag(directions @ meat @ directions.T)
        errors = np.diag(np.abs(directions) @ noise @ np.abs(directions).T)
        return variances if (errors < LINEAR.se * variances).all() else None

    def _ask(self, expansion: Expansion) -> Summed:
        if expansion not in self._sums:
            question = ExpansionQuestion(
                score=self._score, summand=expansion.summand, reach=expansion.reach, nodes=expansion.nodes
            )
            reply = self._source.ask(question, {ColumnSet.GROUPS: self._columns})
            self._sums[expansion] = reply.by_groups.of(VectorName.EXPANSION)
            if len(self._sums[expansion].values) != expansion.count:
                raise PeerError("ML's expansion does not fit its controls.")
        return self._sums[expansion]

    def _summed(self, expansion: Expansion, mixing: Floats) -> ExpandedSum:
        summed = self._ask(expansion)
        return ExpandedSum(expansion, summed.values @ mixing, summed.noise @ np.abs(mixing))


def _expansions(controls: ControlFacts, rows: int) -> Iterator[Expansion]:
    """The likelihoods that the holder allows, smallest first. They follow only from what the holder knows."""
    error = _ERROR * min(1.0, _MANY_ROWS / rows) ** 0.5
    for last, reach, size in _SIZES:
        nodes = tuple(_nodes(order - 1, reach, size, error) for order in range(last + 1))
        if (likelihood := Expansion(controls.terms - 1, reach, nodes)).count <= controls.most_expanded:
            yield likelihood


def _nodes(power: int, reach: float, size: float, error: float) -> int:
    """About how many nodes keep a term with that power of x·δ within that error. The poles at ±iπ decide it."""
    distance, power, counts = np.hypot(np.pi, reach), max(0, power), np.arange(_FEWEST_NODES, _MOST_NODES)
    errors = (size * counts / distance) ** power / factorial(power) * (reach / (np.pi + distance)) ** counts
    return int(counts[errors > error].max(initial=_FEWEST_NODES - 1)) + 1
