"""Gaps and odds ratios between groups, with the controls held equal."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..._errors import PeerError
from ..._protocol.questions import ControlFacts, ScoreQuestion
from ..._scenario.settings import Scenario
from ..._stats.figures import GroupStatus
from ..._stats.intervals import put_interval
from ..._sums.comp import GroupFit, Reply, SumSource
from ..._types import Bools, Floats, Ints
from .expanded_likelihood import LARGEST_LOG_ERROR, LogOddsRatios
from .expanding import ExpansionFitter
from .groups import SummedGroups
from .membership import Membership

_GAP_PLACES = 9  # of a gap over the score's magnitude; further places are noise
_EXACT_FIT = 1e-9  # the share of the residual squares below which the groups leave only noise


def kind_of_errors(scenario: Scenario, membership: Membership) -> Literal["classical", "robust", "clustered"]:
    """The errors that were chosen. Classical ones are wrong under sample weights, and for shares."""
    if scenario.parity.cluster:
        return "clustered"
    return "robust" if scenario.data.weights or membership.probabilistic else scenario.parity.errors


class Adjustment:
    """The regressions on the groups and the controls, over the rows that have every control."""

    def __init__(
        self, groups: SummedGroups, reference: str, controls: ControlFacts, reply: Reply, scenario: Scenario
    ) -> None:
        self._sandwich = kind_of_errors(scenario, groups.membership) != "classical"
        self._groups, self._controls = groups, controls
        self._clusters = controls.clusters.count if controls.clusters else None
        self._expands = controls.most_expanded > 0 and not self._clusters and not groups.membership.probabilistic
        offered = [name for name in ("controls", "levels") if name in reply.sums]  # either may be absent, but not both
        with_controls = np.vstack([reply[name] for name in offered or ["controls"]])
        if len(with_controls) != controls.terms or bool(scenario.parity.cluster) != bool(self._clusters):
            raise PeerError("ML's facts on the controls do not agree with its sums or with the settings.")
        weights = groups.with_the_rest(reply["weight"], np.array([controls.weight]))[0]
        pair_sums = reply["controlled weights"] if "controlled weights" in reply.sums else None
        shown = len(groups.names)
        products = groups.cross_products(weights, pair_sums)[:shown, :shown]
        self._others = others = np.arange(len(weights)) != groups.names.index(reference)
        self._names = [name for name in groups.names if name != reference]
        # Each regressor in terms of the shown groups. The withheld rows' is 1 less them all; the controls span the 1.
        self._from_shown = from_shown = groups.with_the_rest(np.eye(shown), np.zeros(shown))[:, others]
        self._products = from_shown.T @ products @ from_shown
        self._with_controls = with_controls @ from_shown
        self._with_residual = reply["residual"][0] @ from_shown
        squares, axes = np.linalg.eigh(self._products - self._with_controls.T @ self._with_controls)
        kept = squares > 1e-7 * controls.weight
        self._inverse, self._rank = axes[:, kept] / squares[kept] @ axes[:, kept].T, int(kept.sum())
        self._estimable = np.sum(axes[:, kept] ** 2, axis=1) >= 1 - 1e-6  # the controls determine the other groups

    def add_gaps(
        self, figures: pd.DataFrame, source: SumSource, score: ScoreQuestion, expanding: ExpansionFitter
    ) -> None:
        """Adds each group's coefficient in a linear regression of the score. Robust errors are HC1."""
        controls, rows = self._controls, self._groups.membership.rows
        coef = self._inverse @ self._with_residual
        degrees = rows - controls.terms - self._rank
        if degrees < 1:
            return
        squares = max(0.0, controls.residual_squares - coef @ self._with_residual)
        variances = squares / degrees * np.diag(self._inverse)
        noise = max(_EXACT_FIT * controls.residual_squares, controls.weight * 100.0**-_GAP_PLACES)
        chosen = np.flatnonzero(self._estimable[: len(self._names)])
        if self._sandwich and squares > noise and len(chosen):
            mean_square = controls.residual_squares / controls.weight
            scaled = coef / np.sqrt(mean_square)
            sandwich = self._expanded_sandwich(expanding, scaled, chosen)
            if sandwich is None:
                fit = self._linear_fit(scaled, variances / mean_square)
                sandwich = source.sandwich_variances(score, fit, chosen, self._clusters)
            factor = self._cluster_factor(rows, rows - degrees) if self._clusters else rows / degrees
            variances[chosen] = sandwich * mean_square * factor
        if self._clusters:
            degrees = self._clusters - 1
        error = np.sqrt(variances)
        reach = stdtrit(degrees, 0.975) * error
        coef[~self._estimable] = np.nan
        gaps = [controls.unit * values.round(_GAP_PLACES) for values in (coef, coef - reach, coef + reach)]
        self._put(figures, "adjusted_gap", gaps)
        # Where the controls determine the score, the gap and its error are both noise, and so would their ratio be.
        t = coef.round(_GAP_PLACES) / np.maximum(error, 10.0**-_GAP_PLACES)
        self._put_beside(figures, "adjusted_gap", "se", controls.unit * error.round(_GAP_PLACES))
        self._put_beside(figures, "adjusted_gap", "p", 2 * stdtr(degrees, -np.abs(t)))

    def _cluster_factor(self, rows: int, coefficients: int) -> float:
        """The small-sample factor of a clustered variance, as in Stata and statsmodels. It is 1 with no clusters."""
        if not self._clusters:
            return 1.0
        return self._clusters / (self._clusters - 1) * (rows - 1) / max(1, rows - coefficients)

    def _completed(self, of_groups: Floats) -> Floats:
        """A linear fit's coefficients, from the groups'. The controls are orthonormal, and the target free of them."""
        return np.concatenate([-self._with_controls @ of_groups, of_groups])

    def _linear_fit(self, coef: Floats, variances: Floats) -> GroupFit:
        groups = self._groups.regressors[:, : len(self._from_shown)] @ self._from_shown
        every_row = np.ones(len(groups), bool)
        return GroupFit(False, groups, every_row, self._completed(coef), self._completed(self._inverse), variances)

    def _expanded_sandwich(self, expanding: ExpansionFitter, coef: Floats, chosen: Ints) -> Floats | None:
        """The chosen gaps' sandwich variances from an expansion, or None if none can give them."""
        # Withheld groups have a coefficient of their own here, and the meat would need their own sums.
        if not self._expands or len(self._groups.withheld):
            return None
        point, directions = self._as_point(coef), np.array([self._as_point(row) for row in self._inverse[chosen]])
        return expanding.linear_sandwich(self._controls, self._groups.columns, point, directions)

    def _as_point(self, of_groups: Floats) -> Floats:
        """A linear fit as an expansion has it: each group's own constant, and slopes of standardised controls."""
        of_controls = self._completed(of_groups)[: self._controls.terms] / np.sqrt(self._controls.weight)
        return np.append(of_controls[0] + self._from_shown @ of_groups, of_controls[1:])

    def add_odds_ratios(
        self, figures: pd.DataFrame, source: SumSource, score: ScoreQuestion, expanding: ExpansionFitter
    ) -> None:
        """Adds the same for a logistic regression of approval. Withheld groups join the reference."""
        count = len(self._names)
        # A group with one decision throughout has no optimum. In the limit, its rows do not weigh in the fit.
        one_sided = _has_one_decision(figures["approval_rate"].reindex(self._names).to_numpy(float))
        log_ratio, error = np.full(count, np.nan), np.full(count, np.nan)
        reference_rate = figures["approval_rate"][figures["reference"]].to_numpy(float)
        if not one_sided.all() and not _has_one_decision(reference_rate).any():
            found = self._expanded(expanding, one_sided) or self._regressed(source, score, one_sided)
            is_shown = np.isfinite(found.variances)
            shown = np.flatnonzero(~one_sided)[is_shown]
            log_ratio[shown], error[shown] = found.values[is_shown], np.sqrt(found.variances[is_shown])
        degrees = self._clusters - 1 if self._clusters else np.inf
        reach = stdtrit(degrees, 0.975) * error
        self._put(figures, "adjusted_odds_ratio", np.exp([log_ratio, log_ratio - reach, log_ratio + reach]).tolist())
        self._put_beside(figures, "adjusted_odds_ratio", "p", 2 * stdtr(degrees, -np.abs(log_ratio / error)))

    def _expanded(self, expanding: ExpansionFitter, one_sided: Bools) -> LogOddsRatios | None:
        fitted = np.flatnonzero(~one_sided)
        if not self._expands or not self._estimable[fitted].all():
            return None
        reference, others = int(self._others.argmin()), np.flatnonzero(self._others)[fitted]
        groups = self._groups.with_the_rest_in(reference)
        return expanding.fit(self._controls, groups, [reference, *others], robust=self._sandwich)

    def _regressed(self, source: SumSource, score: ScoreQuestion, one_sided: Bools) -> LogOddsRatios:
        """The ratios from a fit on the rows. A ratio that the rows do not determine has no finite variance.

        Sandwich errors have the weights squared in the meat, and a small-sample factor only if they are clustered.
        """
        columns = self._groups.regressors[:, self._others][:, : len(self._names)]
        kept, fitted = np.asarray(~columns[:, one_sided].any(axis=1)), np.flatnonzero(~one_sided)
        groups = columns[:, fitted] * kept[:, None]
        fit = source.regress_approvals(score, groups, np.diag(self._products)[fitted], kept)
        chosen = np.flatnonzero((fit.classical_variances < LARGEST_LOG_ERROR**2) & self._estimable[fitted])
        variances = np.full(len(fitted), np.inf)
        variances[chosen] = fit.classical_variances[chosen]
        if self._sandwich and len(chosen):
            factor = self._cluster_factor(int(kept.sum()), self._controls.terms + len(fitted))
            variances[chosen] = factor * source.sandwich_variances(score, fit, chosen, self._clusters)
        return LogOddsRatios(fit.coef[fit.terms :], variances)

    def _put(self, figures: pd.DataFrame, name: str, estimate_and_bounds: Sequence[Floats]) -> None:
        value, low, high = (self._by_group(figures, values) for values in estimate_and_bounds)
        put_interval(figures, name, value, low, high, (figures["status"] != GroupStatus.TOO_FEW_ROWS).to_numpy())

    def _put_beside(self, figures: pd.DataFrame, estimate: str, suffix: str, values: Floats) -> None:
        """Writes a figure about an estimate, for the groups whose estimate is shown."""
        figures[f"{estimate}_{suffix}"] = np.where(figures[estimate].notna(), self._by_group(figures, values), np.nan)

    def _by_group(self, figures: pd.DataFrame, values: Floats) -> Floats:
        return pd.Series(values[: len(self._names)], self._names).reindex(figures.index).to_numpy(float)


def _has_one_decision(approval_rates: Floats) -> Bools:
    return np.asarray((approval_rates == 0) | (approval_rates == 1))
