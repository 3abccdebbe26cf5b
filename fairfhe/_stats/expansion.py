"""A sum over a regression's rows as a polynomial in its coefficients, whose own coefficients are sums by group.

The holder fits a target y on its controls x alone, which gives each row its predictor η. With the groups added that is
t = η + c + x·δ, where c is the same throughout a group. The sum of a function F(t) is a Taylor series in x·δ, whose
terms are interpolated in c. docs/method/split.md has more.

| Summand | F | Its sum gives |
|---|---|---|
| likelihood | w (log(1 + eᵗ) − yt) | the logistic fit, with its Hessian |
| linear meat | has the second derivative w² (y − t)² | the middle of a gap's sandwich, as its Hessian |
| logistic meat | has the second derivative w² (y − σ(t))² | the same for an odds ratio |

With many controls, the terms of the second order are too many to sum by group. The expansion is then *sketched*. The
holder gives them for all rows together, Comp divides them among the groups, and random probes measure what that misses.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from numpy.polynomial import Polynomial, chebyshev
from scipy.special import expit

from .._types import Floats, Ints, Summand
from .blocks import LazyMatrix, polynomial_at, summed

PROBES, PROBE_NODES, QUANTILES = 12, 4, 16
_SURELY_SATURATED = 200.0  # in log-odds; its exponential is still a number
_RIDGE = 1e-5  # of the metric, in which a control that settles its rows has no length


@dataclass(frozen=True)
class Expansion:
    """The shape of an expansion, on which both parties agree."""

    summand: Summand
    controls: int  # beside the constant
    reach: float  # the largest c
    nodes: tuple[int, ...]  # for each order of the Taylor series, from 0: at how many values of c it is summed

    @property
    def is_sketched(self) -> bool:
        return len(self.nodes) == 2

    @property
    def last_order(self) -> int:
        return max(2, len(self.nodes) - 1)

    @property
    def lowest_derivative(self) -> int:
        """The lowest derivative of F that is of any use."""
        return 1 if self.summand == "likelihood" else 2

    @property
    def runs(self) -> list[tuple[int, int]]:
        """The vectors come in runs, each of so many polynomials in x by so many functions of η.

        First is the envelope, then each order's monomials, and last any probes.
        """
        orders = [(comb(order + self.controls - 1, order), nodes) for order, nodes in enumerate(self.nodes)]
        return [(1, 1), *orders, *([(PROBES, PROBE_NODES)] if self.is_sketched else [])]

    @property
    def count(self) -> int:
        """The number of vectors."""
        return sum(polynomials * functions for polynomials, functions in self.runs)

    def shifts(self, order: int) -> Floats:
        """The values of c at which an order is summed. A sketched one has those of the order before."""
        return self.spaced(self.nodes[min(order, len(self.nodes) - 1)])

    def spaced(self, count: int) -> Floats:
        """So many Chebyshev nodes within the reach."""
        return np.asarray(self.reach * chebyshev.chebpts1(count))

    def at_nodes(self, order: int, predictor: Floats, target: Floats) -> Floats:
        """What multiplies the monomials of an order, with a row for each node."""
        return self.derivative(max(order, self.lowest_derivative), predictor, target, self.shifts(order))

    def derivative(self, order: int, predictor: Floats, target: Floats, shifts: Floats) -> Floats:
        """That derivative of F at a weight of 1, with a row for each shift and a column for each row of the table."""
        if self.summand == "linear meat":
            return np.asarray(Polynomial([0, 0, 1]).deriv(order - 2)(predictor + shifts[:, None] - target))
        against = np.exp(-predictor.clip(-_SURELY_SATURATED, _SURELY_SATURATED))
        chance = 1 / (1 + np.outer(np.exp(-shifts), against))
        if self.summand == "likelihood":
            return chance - target if order == 1 else polynomial_at(_by_log_odds((0, 1), order - 1), chance)
        # The target is 0 or 1, so its squared residual is σ² + y (1 − 2σ).
        squared, crossed = (polynomial_at(_by_log_odds(each, order - 2), chance) for each in ((0, 0, 1), (1, -2)))
        return np.asarray(squared + target * crossed)

    def envelope(self, predictor: Floats, target: Floats) -> Floats:
        """A positive function of each row, a multiple of which bounds every higher derivative of F."""
        if self.summand == "linear meat":
            return 1 + (predictor - target) ** 2
        return np.asarray(expit(predictor) * expit(-predictor))


def expanded_controls(terms: int) -> int:
    """The controls of a regression with so many terms. Where the constant is alone, one that is always 0 stands in."""
    return max(1, terms - 1)


@cache
def _by_log_odds(coef: tuple[int, ...], times: int) -> Polynomial:
    """A polynomial in the chance of approval, differentiated so many times by the log-odds."""
    return _by_log_odds(coef, times - 1).deriv() * Polynomial([0, 1, -1]) if times else Polynomial(coef)


@cache
def monomials(controls: int, order: int) -> Ints:
    """The controls that each monomial of that order multiplies, in rows."""
    factors = list(combinations_with_replacement(range(controls), order))
    return np.array(factors, int).reshape(len(factors), order)


@dataclass(frozen=True)
class Moments:
    """What the holder sums over all its rows together, in plain."""

    metric: Floats  # the mean of xxᵀ under the envelope
    tails: Floats  # two such matrices, which give the power means of x·δ that bound the first order left out
    curvatures: Floats  # if sketched, the sum of F″xxᵀ at each node
    probes: Floats  # if sketched, two sets of directions, which are standard normal in the metric
    predictors: Floats  # the quantiles of η under the envelope, rounded so that none is a row's own

    def power_mean(self, direction: Floats, last_order: int, which: int) -> float:
        """About the largest that the mean of x·direction can be, to the power 2 (last_order + which)."""
        half = last_order + which
        bulk, tail = (max(0.0, float(direction @ each @ direction)) for each in (self.metric, self.tails[which]))
        return float((bulk ** (half - 1) * tail) ** (0.5 / half))


@dataclass(frozen=True)
class ExpandedRows:
    """The holder's rows, with its fit on the controls alone."""

    expansion: Expansion
    controls: Floats  # with variance 1
    predictor: Floats
    target: Floats
    weights: Floats  # squared already, for a meat

    def take(self, rows: slice) -> "ExpandedRows":
        own = (self.controls[rows], self.predictor[rows], self.target[rows], self.weights[rows])
        return ExpandedRows(self.expansion, *own)

    def functions(self, run: int) -> Floats:
        """The functions of η in a run of the vectors, in rows."""
        expansion, fit = self.expansion, (self.predictor, self.target)
        if run == 0:
            return (self.weights * expansion.envelope(*fit))[None]
        if run <= len(expansion.nodes):
            return self.weights * expansion.at_nodes(run - 1, *fit)
        return self.weights * expansion.derivative(2, *fit, expansion.spaced(PROBE_NODES))

    def polynomials(self, run: int, probes: Floats) -> Floats:
        """The polynomials in x in a run of the vectors, in rows."""
        x = np.ascontiguousarray(self.controls.T)
        if run > len(self.expansion.nodes):
            return np.asarray((probes[0] @ x) * (probes[1] @ x))
        factors = monomials(len(x), max(0, run - 1))
        values = np.ones((len(factors), len(self.target)))
        for each in factors.T:
            values *= x[each]
        return values

    def moments(self) -> Moments:
        expansion, (count, controls) = self.expansion, self.controls.shape
        envelope = self.functions(0)[0]
        envelope /= envelope.sum()

        def weighted_squares(x: Floats, weights: Floats) -> Floats:
            return np.array([(rooted := x * each[:, None]).T @ rooted for each in np.sqrt(weights.clip(0))])

        metric = summed(count, lambda rows: weighted_squares(self.controls[rows], envelope[None, rows])[0])
        metric += _RIDGE * np.eye(controls)
        whitening = np.linalg.inv(np.linalg.cholesky(metric))

        def of_block(rows: slice) -> Floats:
            own = self.take(rows)
            radius = np.sum((own.controls @ whitening.T) ** 2, axis=1)
            # A row's whole length could lie along δ. With many controls, what all rows share is taken to be normal, and
            # only the excess to lie along it.
            powers = np.array([[expansion.last_order - 1], [expansion.last_order]])
            along = np.minimum(radius, (radius - controls + 1).clip(0) + 2 * powers + 1)
            weights = [envelope[rows] * along**powers]
            if expansion.is_sketched:
                weights.append(own.weights * expansion.at_nodes(2, own.predictor, own.target))
            return weighted_squares(own.controls, np.vstack(weights))

        tails, curvatures = np.split(summed(count, of_block), [2])
        drawn = np.random.default_rng(0).standard_normal((2, PROBES * expansion.is_sketched, controls))
        levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
        quantiles = np.quantile(self.predictor, levels, weights=envelope, method="inverted_cdf")
        return Moments(metric, tails, curvatures, drawn @ whitening, quantiles.round(1))


@dataclass(frozen=True)
class ExpansionVectors(LazyMatrix):
    """The vectors of an expansion, in the order of its runs."""

    rows: ExpandedRows
    probes: Floats
    chosen: range  # of the expansion's vectors

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.target), len(self.chosen)

    def piece(self, rows: slice, columns: slice) -> "ExpansionVectors":
        return replace(self, rows=self.rows.take(rows), chosen=self.chosen[columns])

    def lengths(self) -> Floats:
        def squares(rows: slice) -> Floats:
            own, runs = self.rows.take(rows), range(len(self.rows.expansion.runs))
            by_run = [own.polynomials(run, self.probes) ** 2 @ (own.functions(run) ** 2).T for run in runs]
            return np.concatenate(by_run, axis=None)

        return np.asarray(np.sqrt(summed(self.shape[0], squares))[self.chosen])

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        own, wanted, start = self.rows.take(part[0]), self.chosen[part[1]], 0
        block = np.empty((len(wanted), len(own.target)))
        for run, (count, width) in enumerate(own.expansion.runs):
            within = range(max(start, wanted.start), min(start + count * width, wanted.stop))
            if within:
                polynomials, functions = own.polynomials(run, self.probes), own.functions(run)
            for vector in within:
                polynomial, function = divmod(vector - start, width)
                np.multiply(polynomials[polynomial], functions[function], out=block[vector - wanted.start])
            start += count * width
        return block.T
