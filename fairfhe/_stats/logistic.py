"""Logistic regression in plain arithmetic, with or without fixed effects, for the side that holds all its columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._types import Floats, Ints
from .blocks import row_blocks, summed

_ROWS_AT_ONCE = 8192
_ROWS_FOR_A_START = 20_000
_MOST_STEPS = 60
_CONVERGED = 1e-7  # in log-odds
_LONGEST_STEP = 4.0
_LEAST_CURVATURE = 1e-9  # of a level, whose rows the columns may settle
# In log-odds. An extreme control settles such a row, and a slight change in its slope would move it beyond any series.
_SATURATED = 20.0

T = TypeVar("T")


@dataclass(frozen=True)
class Likelihood:
    """The rows come in blocks, so that a large sparse table is never dense as a whole."""

    x: Callable[[slice], Floats]
    target: Floats
    weights: Floats
    penalty: Floats
    typical: Floats  # a usual change in each column, which turns a coefficient into log-odds

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        for rows in row_blocks(len(self.target), _ROWS_AT_ONCE):
            yield rows, self.x(rows)


@dataclass(frozen=True)
class PlainFit:
    coef: Floats
    score: Floats  # like the Hessian, without the penalty
    hessian: Floats
    drifting: list[int]  # the columns that separate the outcomes. None does, if the fit has converged


def newton(
    start: Floats,
    evaluate: Callable[[Floats], tuple[float, T]],
    step_from: Callable[[Floats, T], Floats],
    typical: Floats,
) -> tuple[Floats, T, list[int]]:
    """Minimises a loss by Newton's method. Returns the coefficients, their state, and the columns that drift.

    `evaluate` gives the loss, and the state from which `step_from` finds a whole step. `typical` is for the last
    coefficients, which are the columns'. Any before them are fixed effects, whose steps are bounded already.
    """
    coef, first, allowed = start, len(start) - len(typical), _LONGEST_STEP
    loss, state = evaluate(coef)
    for _ in range(_MOST_STEPS):
        step = step_from(coef, state)
        lengths = np.abs(step[first:] * typical)
        longest = lengths.max(initial=0)
        if np.abs(step[:first]).max(initial=longest) <= _CONVERGED:
            return coef, state, []
        step /= max(1.0, longest / allowed)
        while (moved := evaluate(coef + step))[0] > loss * (1 + 1e-12):
            step /= 2
        coef, (loss, state) = coef + step, moved
        # The allowance grows, since outliers can put a column's optimum very far away.
        allowed = max(_LONGEST_STEP, 2 * float(np.abs(step[first:] * typical).max(initial=0)))
    # Nearly collinear columns leave steps of round-off. Under separation each moves the log-odds by about 1.
    return coef, state, np.flatnonzero(lengths > max(1e-4, longest / 100)).tolist()


def fit_logistic(likelihood: Likelihood, start: Floats | None = None) -> PlainFit:
    penalty = likelihood.penalty

    def evaluate(coef: Floats) -> tuple[float, tuple[Floats, Floats]]:
        loss, score, hessian = loss_and_derivatives(likelihood, coef)
        return loss, (score, hessian)

    def step_from(coef: Floats, derivatives: tuple[Floats, Floats]) -> Floats:
        score, hessian = derivatives
        curvature = hessian + np.diag(penalty + 1e-12 * np.diag(hessian) + 1e-100)  # separation makes it singular
        return np.linalg.solve(curvature, score - penalty * coef)

    start = np.zeros(len(penalty)) if start is None else start
    coef, derivatives, drifting = newton(start, evaluate, step_from, likelihood.typical)
    return PlainFit(coef, *derivatives, drifting)


def start_from_sample(likelihood: Likelihood) -> Floats | None:
    """The optimum for evenly spaced rows, where there are so many that it saves steps over them all."""
    every = len(likelihood.target) // _ROWS_FOR_A_START
    if every < 5:
        return None
    rows = slice(None, None, every)
    x, weights = likelihood.x(rows), every * likelihood.weights[rows]
    fit = fit_logistic(replace(likelihood, x=x.__getitem__, target=likelihood.target[rows], weights=weights))
    # A column that the sample hardly determines, such as a small group's, could start very far from its optimum.
    least_curvature = np.linalg.eigvalsh(fit.hessian / every / np.outer(likelihood.typical, likelihood.typical))[0]
    return fit.coef if not fit.drifting and least_curvature > 1 else None


def loss_and_derivatives(likelihood: Likelihood, coef: Floats) -> tuple[float, Floats, Floats]:
    def in_block(rows: slice) -> Floats:
        x = likelihood.x(rows)
        weights, sign = likelihood.weights[rows], 2 * likelihood.target[rows] - 1
        margin = sign * (x @ coef)
        odds = np.exp(-np.abs(margin))  # of the less likely outcome, so it cannot overflow
        likelier = 1 / (1 + odds)
        miss = np.where(margin > 0, odds, 1.0) * likelier
        loss = weights @ (np.log1p(odds) - np.minimum(margin, 0))
        rooted = x * (np.sqrt(weights * odds) * likelier)[:, None]
        return np.concatenate([[loss], x.T @ (weights * sign * miss), (rooted.T @ rooted).ravel()])

    terms = len(coef)
    loss, score, hessian = np.split(summed(len(likelihood.target), in_block, _ROWS_AT_ONCE), [1, 1 + terms])
    return float(loss[0] + likelihood.penalty @ coef**2 / 2), score, hessian.reshape(terms, terms)


def shrinking_factors(margin: Floats) -> Floats:
    """What each row is multiplied by, given its log-odds on the side of its outcome."""
    return _SATURATED / np.maximum(margin, _SATURATED)


def with_saturated_rows_shrunk(likelihood: Likelihood, fit: PlainFit) -> tuple[Likelihood, PlainFit]:
    """The same fit, in columns of its own. It suits a regression in which ML's coefficients are of no interest.

    A row that is rightly classified beyond `_SATURATED` is scaled down to there. The witness then keeps it beyond 12,
    and the true row lies further out still, so neither adds to the gradient. The columns are made orthonormal again,
    since such a row may have been nearly all of a column's length.
    """
    margin = (2 * likelihood.target - 1) * np.concatenate([x @ fit.coef for _, x in likelihood.blocks()])
    if margin.max() <= _SATURATED:
        return likelihood, fit
    factors = shrinking_factors(margin)
    scales = factors * np.sqrt(likelihood.weights)
    triangles = [np.linalg.qr(x * scales[rows, None], mode="r") for rows, x in likelihood.blocks()]
    triangle = np.linalg.qr(np.vstack(triangles), mode="r")
    whitening, coef = np.linalg.inv(triangle), triangle @ fit.coef
    shrunk = replace(likelihood, x=lambda rows: (likelihood.x(rows) * factors[rows, None]) @ whitening)
    _, score, hessian = loss_and_derivatives(shrunk, coef)
    return shrunk, PlainFit(coef, score, hessian, fit.drifting)


@dataclass(frozen=True)
class LevelLikelihood:
    """A likelihood with fixed effects. A vector of its coefficients has the levels first, and then the columns."""

    columns: Likelihood
    levels: Ints  # of each row, numbered from 0

    @property
    def count(self) -> int:
        """The number of levels."""
        return int(self.levels.max()) + 1

    def totals(self, weights: Floats, values: Floats) -> Floats:
        """Each level's weighted total of a vector, or of each column of a matrix."""
        rows = np.arange(len(self.levels))
        return np.asarray(sparse.csr_array((weights, (self.levels, rows))) @ values)

    def without_one_sided_levels(self) -> "LevelLikelihood":
        """A level with one outcome throughout has no optimum. In the limit, its rows do not weigh in the fit."""
        target, weights = self.columns.target, self.columns.weights
        has_both = (self.totals(weights, target) > 0) & (self.totals(weights, 1 - target) > 0)
        return replace(self, columns=replace(self.columns, weights=weights * has_both[self.levels]))


@dataclass(frozen=True)
class LevelFit:
    """The optimum of a LevelLikelihood."""

    coef: Floats
    inverse: Floats  # those columns of the inverse Hessian that are not the levels'
    drifting: list[int]  # the columns that separate the outcomes, numbered without the levels


def fit_with_levels(likelihood: LevelLikelihood) -> LevelFit:
    """The fit over the levels that have both outcomes. The others' effects are left at 0.

    The levels' block of the Hessian is diagonal, so each step eliminates it at a cost linear in the rows.
    """
    likelihood = likelihood.without_one_sided_levels()
    columns, levels, count = likelihood.columns, likelihood.levels, likelihood.count
    x, sign, inverse = columns.x(slice(None)), 2 * columns.target - 1, np.empty(0)

    def evaluate(coef: Floats) -> tuple[float, Floats]:
        margin = sign * (coef[levels] + x @ coef[count:])
        return float(columns.weights @ np.logaddexp(0, -margin) + columns.penalty @ coef[count:] ** 2 / 2), margin

    def step_from(coef: Floats, margin: Floats) -> Floats:
        nonlocal inverse
        residual = columns.weights * sign * expit(-margin)
        slope = columns.weights * expit(-margin) * expit(margin)
        level_score = np.bincount(levels, residual)
        curvature = np.bincount(levels, slope)
        means = likelihood.totals(slope, x) / np.where(curvature > 0, curvature, 1)[:, None]
        within = x - means[levels]
        schur = within.T @ (slope[:, None] * within)
        of_columns = np.linalg.inv(schur + np.diag(columns.penalty + 1e-12 * np.diag(schur)))
        inverse = np.vstack([-means @ of_columns, of_columns])
        step = of_columns @ (within.T @ residual - columns.penalty * coef[count:])
        # This shortens a flat level's step without holding back the others, and makes no difference at the optimum.
        level_step = level_score / (curvature + np.abs(level_score) / _LONGEST_STEP + _LEAST_CURVATURE)
        return np.append(level_step - means @ step, step)

    coef, _, drifting = newton(np.zeros(count + len(columns.typical)), evaluate, step_from, columns.typical)
    return LevelFit(coef, inverse, drifting)
