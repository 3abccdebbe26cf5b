"""Gaps and odds ratios between groups, with the controls held equal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from .._errors import PeerError
from .._limits import MIN_CELL
from .._protocol.questions import ScoreFacts, ScoreQuestion
from .._protocol.source import GroupFit, Regressors, Sums, SumSource
from .._protocol.vectors import VectorName
from .._rows.groups import Groups, Membership
from .._scenario.settings import Scenario
from .._stats.figures import GroupStatus, put_interval, rounded_sums
from .._stats.parity_result import SMALL_GROUP
from .._types import Bools, Floats, Ints
from .expansions import LARGEST_LOG_ERROR, ExpansionFitter, LogOddsRatios

_GAP_PLACES = 9  # of a gap over the score's magnitude; further places are noise
_EXACT_FIT = 1e-9  # the share of the residual squares below which the groups leave only noise
_DETERMINED = 1e-7  # of all weight. A column of which the controls leave less only repeats them
_NO_WEIGHT = 1e-3  # of a row's mean weight
_MOSTLY = 0.5  # the share from which a row belongs to the groups that are left out of a fit
FEW_ROWS_PER_TERM = 10  # below which a logistic fit is biased by over about a tenth
# A clustered variance is too small by about one cluster's worth. A second degree of freedom makes up for that.
_SPENT_CLUSTERS = 2


def kind_of_errors(scenario: Scenario, membership: Membership) -> Literal["classical", "robust", "clustered"]:
    """The errors of an adjusted gap. Classical ones are wrong under sample weights, and for shares."""
    if scenario.parity.cluster:
        return "clustered"
    return "robust" if scenario.data.weights or membership.probabilistic else scenario.parity.errors


@dataclass(frozen=True)
class Regressing:
    """The ways to a regression of one score."""

    source: SumSource
    score: ScoreQuestion
    facts: ScoreFacts
    expanding: ExpansionFitter


class Adjustment:
    """The regressions on the controls, the groups, and an indicator of the rest. They have all the holder's rows.

    A fit that needs the holder is made even where it has nothing to find, since its absence would tell of the groups.
    """

    def __init__(
        self, groups: Groups, reference: str, products: Floats, sums: Sums, ways: Regressing, scenario: Scenario
    ) -> None:
        """`products` has the groups' weighted cross-products, and `sums` is by all of the groups' columns."""
        assert ways.facts.controls is not None
        self._sandwich = kind_of_errors(scenario, groups.membership) != "classical"
        self._odds_sandwich = bool(scenario.parity.cluster or scenario.data.weights or groups.membership.probabilistic)
        self._groups, self._ways, self._controls = groups, ways, (controls := ways.facts.controls)
        self._clusters = controls.clusters.count if controls.clusters else None
        self._nested = controls.clusters.nested if controls.clusters else 0
        self._is_certain = not groups.membership.probabilistic
        self._mixing = np.column_stack([groups.mixing, groups.layout.of_rest])
        self._sizes, sums = np.append(groups.sizes, groups.rest), sums.times(self._mixing)
        offered = [name for name in (VectorName.CONTROLS, VectorName.LEVELS) if name in sums]
        with_controls = np.vstack([sums[name] for name in offered or [VectorName.CONTROLS]])
        if len(with_controls) != controls.terms:
            raise PeerError("ML's facts on the controls do not agree with its sums.")
        self._figure_sums = rounded_sums(sums.of(VectorName.FIGURES).table)
        self._weights = self._figure_sums.get("weight", self._figure_sums["rows"])
        products = np.pad(products, (0, 1))
        products[-1, -1] = self._weights[-1]
        self._reference = groups.names.index(reference)
        self._others = others = np.delete(np.arange(len(self._sizes)), self._reference)
        self._effective = self._effective_clusters(sums) if self._clusters else None
        self._names = [name for name in groups.names if name != reference]
        self._products, self._with_controls = products[np.ix_(others, others)], with_controls[:, others]
        self._with_residual = sums[VectorName.RESIDUAL][0, others]
        unexplained = self._products - self._with_controls.T @ self._with_controls
        squares, axes = np.linalg.eigh(unexplained)
        kept = squares > _DETERMINED * controls.weight
        self._inverse, self._rank = axes[:, kept] / squares[kept] @ axes[:, kept].T, int(kept.sum())
        self._estimable = np.sum(axes[:, kept] ** 2, axis=1) >= 1 - 1e-6  # the controls determine the other groups
        self._repeats_controls = np.diag(unexplained) <= _DETERMINED * controls.weight

    def _effective_clusters(self, sums: Sums) -> Floats:
        """Kish's number of the clusters that serve each regressor's group, or the reference's if that is less."""
        squares = np.sum(sums[VectorName.CLUSTERS] ** 2, axis=0)
        counts = np.clip(self._weights**2 / np.maximum(squares, _NO_WEIGHT**2), 1, self._clusters)
        return np.asarray(np.minimum(counts[self._others], counts[self._reference]))

    def _degrees(self, unclustered: float) -> Floats:
        """Each regressor's degrees of freedom."""
        if self._effective is None:
            return np.full(len(self._others), unclustered)
        return np.maximum(1.0, self._effective - _SPENT_CLUSTERS)

    def add_gaps(self, figures: pd.DataFrame) -> None:
        """Adds each group's coefficient in a linear regression of the score. Robust errors are HC1."""
        controls, rows = self._controls, self._ways.facts.rows
        coef = self._inverse @ self._with_residual
        degrees = rows - controls.terms - self._rank
        if degrees < 1:
            return
        squares = max(0.0, controls.residual_squares - coef @ self._with_residual)
        variances = squares / degrees * np.diag(self._inverse)
        negligible = controls.weight * 100.0**-_GAP_PLACES
        if self._sandwich and controls.residual_squares > negligible:
            varies = squares > max(_EXACT_FIT * controls.residual_squares, negligible)
            chosen = np.flatnonzero(self._estimable & self._is_reported & varies)
            mean_square = controls.residual_squares / controls.weight
            sandwich = self._linear_sandwich(coef / np.sqrt(mean_square), variances / mean_square, chosen)
            factor = self._cluster_factor(rows, rows - degrees) if self._clusters else rows / degrees
            variances[chosen] = sandwich * mean_square * factor
        error, own_degrees = np.sqrt(variances), self._degrees(degrees)
        reach = stdtrit(own_degrees, 0.975) * error
        coef[~self._estimable] = np.nan
        gaps = [controls.unit * values.round(_GAP_PLACES) for values in (coef, coef - reach, coef + reach)]
        self._put(figures, "adjusted_gap", gaps)
        # Where the controls determine the score, the gap and its error are both noise, and so would their ratio be.
        t = coef.round(_GAP_PLACES) / np.maximum(error, 10.0**-_GAP_PLACES)
        self._put_beside(figures, "adjusted_gap", "se", controls.unit * error.round(_GAP_PLACES))
        self._put_beside(figures, "adjusted_gap", "p", 2 * stdtr(own_degrees, -np.abs(t)))
        if self._effective is not None:
            figures["cluster_degrees"] = self._by_group(figures, own_degrees)
            figures["has_few_clusters"] = self._by_group(figures, self._effective) < _SPENT_CLUSTERS + 0.5

    def add_explained_gaps(self, figures: pd.DataFrame) -> None:
        """Adds the gaps alone, where the controls take in the columns of parity.explain."""
        coef = np.where(self._estimable, self._inverse @ self._with_residual, np.nan)
        gaps = self._by_group(figures, self._controls.unit * coef.round(_GAP_PLACES))
        figures["explained_gap"] = np.where(figures["adjusted_gap"].notna(), gaps, np.nan)

    @property
    def _is_reported(self) -> Bools:
        """The regressors that are groups with enough rows for a figure. The rest is the last regressor."""
        return np.append(self._sizes[self._others[:-1]] >= SMALL_GROUP, False)

    def _cluster_factor(self, rows: int, coefficients: int) -> float:
        """The small-sample factor of a clustered variance, as in pyfixest. It is 1 with no clusters.

        Effects within one cluster are not counted: the clusters' own factor has paid for them.
        """
        if not self._clusters:
            return 1.0
        return self._clusters / (self._clusters - 1) * (rows - 1) / max(1, rows - coefficients + self._nested)

    def _completed(self, of_groups: Floats) -> Floats:
        """A linear fit's coefficients, from the groups'. The controls are orthonormal, and the target free of them."""
        return np.concatenate([-self._with_controls @ of_groups, of_groups])

    def _regressors(self, chosen: Ints) -> Regressors:
        columns = self._groups.matrix(self._mixing[:, self._others[chosen]])
        return Regressors(columns, len(self._groups.membership.names), self._is_certain)

    def _linear_sandwich(self, coef: Floats, variances: Floats, chosen: Ints) -> Floats:
        """The chosen gaps' sandwich variances, from an expansion if one can give them."""
        ways = self._ways
        if self._is_certain and ways.expanding.has_linear_sandwich:
            point = self._as_point(coef)
            directions = np.array([self._as_point(row) for row in self._inverse[chosen]]).reshape(-1, len(point))
            if (expanded := ways.expanding.linear_sandwich(self._mixing, point, directions)) is not None:
                return expanded
        groups = self._regressors(np.arange(len(coef)))
        every_row = np.ones(len(groups.columns), bool)
        fit = GroupFit(False, groups, every_row, self._completed(coef), self._completed(self._inverse), variances)
        return ways.source.sandwich_variances(ways.score, fit, chosen, self._clusters)

    def _as_point(self, of_groups: Floats) -> Floats:
        """A linear fit as an expansion has it: each group's own constant, and slopes of standardised controls."""
        of_controls = self._completed(of_groups)[: self._controls.terms] / np.sqrt(self._controls.weight)
        return np.append(of_controls[0] + np.insert(of_groups, self._reference, 0), of_controls[1:])

    def add_odds_ratios(self, figures: pd.DataFrame) -> None:
        """Adds the same for a logistic regression of approval."""
        # Rows with one decision throughout have no optimum. In the limit, they do not weigh in the fit. Nor do a few
        # rows on their own, whose optimum can lie far out.
        approved = self._figure_sums["approved"]
        is_mixed = (approved > 0) & (self._weights - approved > _NO_WEIGHT) & (self._sizes >= MIN_CELL)
        weighs = is_mixed[self._others] | self._repeats_controls | ~is_mixed[self._reference]
        fitted = np.flatnonzero(is_mixed[self._others] & ~self._repeats_controls & is_mixed[self._reference])
        found = self._expanded(fitted, weighs) or self._regressed(fitted, weighs)
        log_ratio, error = np.full((2, len(self._others)), np.nan)
        shown = np.isfinite(found.variances)
        log_ratio[fitted[shown]], error[fitted[shown]] = found.values[shown], np.sqrt(found.variances[shown])
        degrees = self._degrees(np.inf)
        reach = stdtrit(degrees, 0.975) * error
        self._put(figures, "adjusted_odds_ratio", np.exp([log_ratio, log_ratio - reach, log_ratio + reach]).tolist())
        self._put_beside(figures, "adjusted_odds_ratio", "p", 2 * stdtr(degrees, -np.abs(log_ratio / error)))
        figures["has_inflated_odds"] = self.inflates_odds

    @property
    def inflates_odds(self) -> bool:
        """Whether the rows are so few for the terms that a logistic fit puts its ratios too far from 1."""
        return self._ways.facts.rows < FEW_ROWS_PER_TERM * self._controls.terms

    def _expanded(self, fitted: Ints, weighs: Bools) -> LogOddsRatios | None:
        if not (self._is_certain and self._ways.expanding.has_odds):
            return None
        if not (self._is_reported & self._estimable)[fitted].any():
            return LogOddsRatios(np.zeros(len(fitted)), np.full(len(fitted), np.inf))
        if not self._estimable[fitted].all():
            return None
        joining = np.eye(len(self._sizes))[:, [self._reference, *self._others[fitted]]]
        joining[np.delete(self._others, fitted), 0] = np.delete(weighs, fitted)  # the controls stand for these
        return self._ways.expanding.fit(self._mixing @ joining, self._sizes @ joining)

    def _regressed(self, fitted: Ints, weighs: Bools) -> LogOddsRatios:
        """The ratios from a fit on the rows. A ratio that the rows do not determine has no finite variance.

        Sandwich errors have the weights squared in the meat, and a small-sample factor only if they are clustered.
        """
        source, score, left_out = self._ways.source, self._ways.score, self._others[~weighs]
        kept = self._groups.matrix(self._mixing[:, left_out].sum(axis=1)) < _MOSTLY
        groups = self._regressors(fitted)
        groups = replace(groups, columns=groups.columns * kept[:, None])
        fit = source.regress_approvals(score, groups, np.diag(self._products)[fitted], kept)
        is_wanted = (self._is_reported & self._estimable)[fitted]
        chosen = np.flatnonzero((fit.classical_variances < LARGEST_LOG_ERROR**2) & is_wanted)
        variances = np.full(len(fitted), np.inf)
        variances[chosen] = fit.classical_variances[chosen]
        if self._odds_sandwich:
            rows = self._ways.facts.rows - round(self._sizes[left_out].sum())
            factor = self._cluster_factor(rows, self._controls.terms + len(fitted))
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
