"""ML's columns for a fit with fixed effects or many terms, in a basis that hides each level and needs no Hessian."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..._stats.logistic import Likelihood
from ..._stats.logistic_levels import LevelLikelihood, fit_with_levels
from ..._stats.rotated import RotatedIndicators
from ..._types import Floats
from .saturation import shrinking_factors

# Of the mean slope. Without it, a column whose rows are all but settled would be long enough to magnify the noise.
_LEAST_SLOPE = 0.02
_DEPENDENT = 1e-7  # the length below which a control only repeats the levels and the other controls


@dataclass(frozen=True)
class WhitenedFit:
    """ML's plain fit, whose Hessian is close to `curvature` times the identity, and never above that."""

    likelihood: Likelihood
    coef: Floats
    curvature: float


def whitened_fit(likelihood: LevelLikelihood, most_terms: int) -> WhitenedFit | None:
    """The fit with its levels secretly rotated, or None if it has too many terms or no level with both outcomes."""
    likelihood = likelihood.without_one_sided_levels()
    target, weights = likelihood.columns.target, likelihood.columns.weights
    fitted_levels = np.unique(likelihood.levels[weights > 0])
    if not 0 < len(fitted_levels) <= most_terms - len(likelihood.columns.penalty):
        return None
    predictor = likelihood.times(fit_with_levels(likelihood).coef)
    factors = shrinking_factors((2 * target - 1) * predictor) * (weights > 0)
    slope = expit(factors * predictor) * expit(-factors * predictor)
    curvature = float(np.average(slope, weights=weights))
    whitening_weights = weights * (slope / curvature + _LEAST_SLOPE)
    metric = whitening_weights * factors**2  # for the rows before they are shrunk

    level_weights = np.asarray(np.bincount(likelihood.levels, metric), float)
    level_weights[level_weights == 0] = 1  # such a level has no column
    controls = _within_levels(likelihood, metric, level_weights)
    places = np.searchsorted(fitted_levels, likelihood.levels) * (weights > 0)
    indicators = RotatedIndicators.drawn(places, level_weights[fitted_levels] ** -0.5)
    terms = len(fitted_levels) + controls.shape[1]

    def x(rows: slice) -> Floats:
        return np.asarray(np.hstack([controls[rows], indicators[rows, :]]) * factors[rows, None])

    rotated = Likelihood(x, target, weights, np.zeros(terms), np.full(terms, len(target) ** -0.5))
    weighted_predictor = whitening_weights * factors * predictor
    coef = np.sum([weighted_predictor[rows] @ block for rows, block in rotated.blocks()], axis=0)
    return WhitenedFit(rotated, coef, curvature * (1 + _LEAST_SLOPE))


def _within_levels(likelihood: LevelLikelihood, metric: Floats, level_weights: Floats) -> Floats:
    """A basis of what the levels leave of the controls, orthonormal under the metric."""
    controls = likelihood.columns.x(slice(None))
    means = likelihood.totals(metric, controls) / level_weights[:, None]
    within = controls - means[likelihood.levels]
    _, lengths, axes = np.linalg.svd(within * np.sqrt(metric)[:, None], full_matrices=False)
    kept = lengths > _DEPENDENT
    return np.asarray(within @ (axes[kept].T / lengths[kept]))
