"""Gaps between groups with what is given held equal."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, stdtrit

from ..._protocol.messages import Outline
from ..._stats.figures import GroupStatus
from ..._types import Floats

_MOST_STEPS = 40
_LARGEST_LOG_ERROR = 5.0  # of an odds ratio; beyond it the fit has separated


def add_adjusted_gaps(figures: pd.DataFrame, outline: Outline, sums: Floats, gram: Floats) -> None:
    """Each group's coefficient in a regression of the score on the groups and the controls, with classical errors.

    `sums` has the residual's row and then the controls', and a column for each group of `figures`. `gram` is the
    groups' weighted cross-products. One last column of both may hold the groups that are withheld.
    """
    others = np.arange(sums.shape[1]) != figures["reference"].argmax()
    with_residual, with_controls = sums[0, others], sums[1:, others]
    square = gram[np.ix_(others, others)] - with_controls.T @ with_controls
    squares, axes = np.linalg.eigh(square)
    kept = squares > 1e-7 * np.diag(gram).max()
    inverse = axes[:, kept] / squares[kept] @ axes[:, kept].T
    coef = inverse @ with_residual
    degrees = outline.controlled_rows - outline.controls - int(kept.sum())
    if degrees < 1:
        return
    variance = max(0.0, outline.residual_squares - coef @ with_residual) / degrees
    reach = stdtrit(degrees, 0.975) * np.sqrt(variance * np.diag(inverse))
    coef[np.sum(axes[:, kept] ** 2, axis=1) < 1 - 1e-6] = np.nan  # the controls determine that group
    unit = outline.residual_unit
    _put(figures, "adjusted_gap", *(unit * values.round(9) for values in (coef, coef - reach, coef + reach)))


def add_odds_ratios(figures: pd.DataFrame, approved: Floats, groups: Floats, controls: Floats, weights: Floats) -> None:
    """The same by logistic regression of approval. `groups` has a column for each group of `figures`."""
    others = np.delete(groups, int(figures["reference"].argmax()), axis=1)
    design = np.hstack([others, controls * np.sqrt(weights.sum())])
    count, coef = others.shape[1], np.zeros(design.shape[1])
    for _ in range(_MOST_STEPS):
        chance = expit(design @ coef)
        hessian = design.T @ ((weights * chance * (1 - chance))[:, None] * design)
        inverse = np.linalg.inv(hessian + 1e-9 * np.eye(len(coef)))  # what has no optimum gets a huge error
        step = inverse @ (design.T @ (weights * (approved - chance)))
        coef += step
        error = np.sqrt(np.abs(np.diag(inverse)[:count]))
        settled = np.abs(step[:count]) < 1e-7
        if (settled | (error > 100 * _LARGEST_LOG_ERROR)).all():
            break
    put_odds_ratios(figures, np.where(settled, coef[:count], np.nan), error)


def put_odds_ratios(figures: pd.DataFrame, log_ratio: Floats, error: Floats) -> None:
    log_ratio = np.where(error < _LARGEST_LOG_ERROR, log_ratio, np.nan)
    reach = ndtri(0.975) * error
    _put(figures, "adjusted_odds_ratio", np.exp(log_ratio), np.exp(log_ratio - reach), np.exp(log_ratio + reach))


def _put(figures: pd.DataFrame, name: str, *estimate_and_bounds: Floats) -> None:
    """The values are for every group but the reference."""
    base = int(figures["reference"].argmax())
    for suffix, values in zip(("", "_low", "_high"), estimate_and_bounds, strict=True):
        by_group = np.insert(values, base, np.nan)[: len(figures)]
        figures[name + suffix] = np.where(figures["status"] == GroupStatus.TOO_FEW_ROWS, np.nan, by_group)
