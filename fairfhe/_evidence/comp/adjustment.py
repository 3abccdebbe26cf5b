"""Gaps and odds ratios between groups, with the controls held equal."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..._protocol.questions import ControlFacts, ScoreQuestion
from ..._stats.figures import GroupStatus
from ..._stats.intervals import put_interval
from ..._sums.comp import Reply, SumSource
from ..._types import Floats
from .groups import SummedGroups

_LARGEST_LOG_ERROR = 5.0  # of an odds ratio; beyond it the fit has separated
_GAP_PLACES = 9  # of a gap over the score's magnitude; further places are noise


class Adjustment:
    """The regressions on the groups and the controls, over the rows that have every control."""

    def __init__(self, groups: SummedGroups, reference: str, controls: ControlFacts, reply: Reply) -> None:
        self._groups, self._controls = groups, controls
        totals = np.zeros(controls.terms)
        totals[0] = np.sqrt(controls.weight)  # over all rows, only the constant's sum is not zero
        with_controls = groups.with_the_rest(reply["controls"], totals)
        pair_sums = reply["controlled weights"] if "controlled weights" in reply.sums else None
        products = groups.cross_products(with_controls[0] * totals[0], pair_sums)
        self._others = others = np.arange(len(products)) != groups.names.index(reference)
        self._names = [name for name in groups.names if name != reference]
        self._products = products[np.ix_(others, others)]
        self._with_controls = with_controls[:, others]
        self._with_residual = groups.with_the_rest(reply["residual"], np.zeros(1))[0, others]

    def add_gaps(self, figures: pd.DataFrame) -> None:
        """Adds each group's coefficient in a linear regression of the score, with classical errors."""
        controls = self._controls
        squares, axes = np.linalg.eigh(self._products - self._with_controls.T @ self._with_controls)
        kept = squares > 1e-7 * controls.weight
        inverse = axes[:, kept] / squares[kept] @ axes[:, kept].T
        coef = inverse @ self._with_residual
        degrees = self._groups.membership.rows - controls.terms - int(kept.sum())
        if degrees < 1:
            return
        variance = max(0.0, controls.residual_squares - coef @ self._with_residual) / degrees
        error = np.sqrt(variance * np.diag(inverse))
        reach = stdtrit(degrees, 0.975) * error
        coef[np.sum(axes[:, kept] ** 2, axis=1) < 1 - 1e-6] = np.nan  # the controls determine that group
        gaps = [controls.unit * values.round(_GAP_PLACES) for values in (coef, coef - reach, coef + reach)]
        self._put(figures, "adjusted_gap", gaps)
        # Where the controls determine the score, the gap and its error are both noise, and so would their ratio be.
        t = coef.round(_GAP_PLACES) / np.maximum(error, 10.0**-_GAP_PLACES)
        self._put_beside(figures, "adjusted_gap", "se", controls.unit * error.round(_GAP_PLACES))
        self._put_beside(figures, "adjusted_gap", "p", 2 * stdtr(degrees, -np.abs(t)))

    def add_odds_ratios(self, figures: pd.DataFrame, source: SumSource, score: ScoreQuestion) -> None:
        """Adds the same for a logistic regression of approval. Withheld groups join the reference."""
        count = len(self._names)
        columns = self._groups.regressors[:, self._others][:, :count]
        log_ratio, error = source.regress_approvals(score, columns, np.diag(self._products)[:count])
        log_ratio = np.where(error < _LARGEST_LOG_ERROR, log_ratio, np.nan)
        reach = ndtri(0.975) * error
        self._put(figures, "adjusted_odds_ratio", np.exp([log_ratio, log_ratio - reach, log_ratio + reach]).tolist())
        self._put_beside(figures, "adjusted_odds_ratio", "p", 2 * ndtr(-np.abs(log_ratio / error)))

    def _put(self, figures: pd.DataFrame, name: str, estimate_and_bounds: Sequence[Floats]) -> None:
        value, low, high = (self._by_group(figures, values) for values in estimate_and_bounds)
        put_interval(figures, name, value, low, high, (figures["status"] != GroupStatus.TOO_FEW_ROWS).to_numpy())

    def _put_beside(self, figures: pd.DataFrame, estimate: str, suffix: str, values: Floats) -> None:
        """Writes a figure about an estimate, for the groups whose estimate is shown."""
        figures[f"{estimate}_{suffix}"] = np.where(figures[estimate].notna(), self._by_group(figures, values), np.nan)

    def _by_group(self, figures: pd.DataFrame, values: Floats) -> Floats:
        return pd.Series(values[: len(self._names)], self._names).reindex(figures.index).to_numpy(float)
