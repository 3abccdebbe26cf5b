"""Logistic regression with a fixed effect for each of any number of levels.

The levels' block of the Hessian is diagonal, so Newton's method eliminates it at a cost linear in the rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._types import Floats, Ints
from .logistic import CONVERGED, LONGEST_STEP, MOST_STEPS, Likelihood, drifting_columns, next_allowance

_LEAST_CURVATURE = 1e-9  # of a level, whose rows the columns may settle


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

    def times(self, coef: Floats) -> Floats:
        """Each row's indicators and columns, times one or more vectors of coefficients."""
        effects, slopes = np.split(coef, [self.count])
        return np.asarray(effects[self.levels] + np.concatenate([x @ slopes for _, x in self.columns.blocks()]))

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
    """The fit over the levels that have both outcomes. The others' effects are left at 0."""
    likelihood = likelihood.without_one_sided_levels()
    count, typical = likelihood.count, likelihood.columns.typical
    coef = np.zeros(count + len(typical))
    allowed = LONGEST_STEP
    for _ in range(MOST_STEPS):
        step, inverse = _newton_step(likelihood, coef)
        lengths = np.abs(step[count:] * typical)
        longest = lengths.max(initial=0)
        if max(longest, np.abs(step[:count]).max()) <= CONVERGED:
            return LevelFit(coef, inverse, [])
        step /= max(1.0, longest / allowed)
        loss = _loss(likelihood, coef)
        while _loss(likelihood, coef + step) > loss * (1 + 1e-12):
            step /= 2
        coef, allowed = coef + step, next_allowance(step[count:] * typical)
    return LevelFit(coef, inverse, drifting_columns(lengths))


def _loss(likelihood: LevelLikelihood, coef: Floats) -> float:
    columns = likelihood.columns
    margin = (2 * columns.target - 1) * likelihood.times(coef)
    return float(columns.weights @ np.logaddexp(0, -margin) + columns.penalty @ coef[likelihood.count :] ** 2 / 2)


def _newton_step(likelihood: LevelLikelihood, coef: Floats) -> tuple[Floats, Floats]:
    """The step, and the `inverse` of a LevelFit."""
    columns, levels = likelihood.columns, likelihood.levels
    x, sign = columns.x(slice(None)), 2 * columns.target - 1
    margin = sign * likelihood.times(coef)
    residual = columns.weights * sign * expit(-margin)
    slope = columns.weights * expit(-margin) * expit(margin)
    level_score = np.bincount(levels, residual)
    curvature = np.bincount(levels, slope)
    means = likelihood.totals(slope, x) / np.where(curvature > 0, curvature, 1)[:, None]
    within = x - means[levels]
    schur = within.T @ (slope[:, None] * within)
    inverse = np.linalg.inv(schur + np.diag(columns.penalty + 1e-12 * np.diag(schur)))
    step = inverse @ (within.T @ residual - columns.penalty * coef[likelihood.count :])
    # This shortens a flat level's step without holding back the others, and makes no difference at the optimum.
    level_step = level_score / (curvature + np.abs(level_score) / LONGEST_STEP + _LEAST_CURVATURE)
    return np.append(level_step - means @ step, step), np.vstack([-means @ inverse, inverse])
