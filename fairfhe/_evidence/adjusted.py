"""Gaps and odds ratios between groups, with the controls held equal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from .._errors import PeerError
from .._limits import MIN_CELL
from .._protocol.questions import ScoreFacts, ScoreQuestion
from .._protocol.source import Cells, GroupFit, Regressors, Sums, SumSource
from .._protocol.vectors import VectorName
from .._rows.groups import Groups, Membership
from .._scenario.settings import Scenario
from .._stats.figures import GroupStatus, put_interval, rounded_sums
from .._stats.parity_result import SMALL_GROUP
from .._types import Bools, Floats, Ints

_GAP_PLACES = 9  # of a gap over the score's magnitude; further places are noise
_EXACT_FIT = 1e-9  # the share of the residual squares below which the groups leave only noise
_DETERMINED = 1e-7  # of all weight. A column of which the controls leave less only repeats them
_NO_WEIGHT = 1e-3  # of a row's mean weight
_MOSTLY = 0.5  # the share from which a row belongs to the groups that are left out of a fit
_LARGEST_LOG_ERROR = 5.0  # of an odds ratio; beyond it the fit has separated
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
    """The score that is regressed, and the source that has its rows."""

    source: SumSource
    score: ScoreQuestion
    facts: ScoreFacts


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

    def _regressors(self, chosen: Ints, left_out: Ints) -> tuple[Regressors, Bools]:
        """The chosen regressors, and the rows that weigh in a fit without the groups that are `left_out`."""
        groups, cells = self._groups, None
        kept = groups.matrix(self._mixing[:, left_out].sum(axis=1)) < _MOSTLY
        if self._is_certain:
            every = np.arange(len(self._sizes))
            cells = Cells(
                columns=groups.layout.columns,
                mixing=self._mixing,
                regressors=1.0 * (every[:, None] == self._others[chosen]),
                kept=~np.isin(every, left_out),
                reported=(self._is_reported & self._estimable)[chosen],
                controls=self._controls,
                rows=self._ways.facts.rows,
            )
        columns = groups.matrix(self._mixing[:, self._others[chosen]]) * kept[:, None]
        return Regressors(columns, len(groups.membership.names), self._is_certain, cells), kept

    def _linear_sandwich(self, coef: Floats, variances: Floats, chosen: Ints) -> Floats:
        """The chosen gaps' sandwich variances."""
        groups, every_row = self._regressors(np.arange(len(coef)), np.zeros(0, int))
        fit = GroupFit(False, groups, every_row, self._completed(coef), self._completed(self._inverse), variances)
        return self._ways.source.sandwich_variances(self._ways.score, fit, chosen, self._clusters)

    def add_odds_ratios(self, figures: pd.DataFrame) -> None:
        """Adds the same for a logistic regression of approval."""
        # Rows with one decision throughout have no optimum. In the limit, they do not weigh in the fit. Nor do a few
        # rows on their own, whose optimum can lie far out.
        approved = self._figure_sums["approved"]
        is_mixed = (approved > 0) & (self._weights - approved > _NO_WEIGHT) & (self._sizes >= MIN_CELL)
        weighs = is_mixed[self._others] | self._repeats_controls | ~is_mixed[self._reference]
        fitted = np.flatnonzero(is_mixed[self._others] & ~self._repeats_controls & is_mixed[self._reference])
        values, variances = self._log_odds_ratios(fitted, self._others[~weighs])
        log_ratio, error = np.full((2, len(self._others)), np.nan)
        shown = np.isfinite(variances)
        log_ratio[fitted[shown]], error[fitted[shown]] = values[shown], np.sqrt(variances[shown])
        degrees = self._degrees(np.inf)
        reach = stdtrit(degrees, 0.975) * error
        self._put(figures, "adjusted_odds_ratio", np.exp([log_ratio, log_ratio - reach, log_ratio + reach]).tolist())
        self._put_beside(figures, "adjusted_odds_ratio", "p", 2 * stdtr(degrees, -np.abs(log_ratio / error)))
        figures["has_inflated_odds"] = self.inflates_odds

    @property
    def inflates_odds(self) -> bool:
        """Whether the rows are so few for the terms that a logistic fit puts its ratios too far from 1."""
        return self._ways.facts.rows < FEW_ROWS_PER_TERM * self._controls.terms

    def _log_odds_ratios(self, fitted: Ints, left_out: Ints) -> tuple[Floats, Floats]:
        """The logs of the ratios, and their variances, which are infinite where the rows do not determine one.

        Sandwich errors have the weights squared in the meat, and a small-sample factor only if they are clustered.
        """
        source, score, (groups, kept) = self._ways.source, self._ways.score, self._regressors(fitted, left_out)
        fit = source.regress_approvals(score, groups, np.diag(self._products)[fitted], kept)
        is_wanted = (self._is_reported & self._estimable)[fitted]
        chosen = np.flatnonzero((fit.classical_variances < _LARGEST_LOG_ERROR**2) & is_wanted)
        variances = np.full(len(fitted), np.inf)
        variances[chosen] = fit.classical_variances[chosen]
        if self._odds_sandwich:
            rows = self._ways.facts.rows - round(self._sizes[left_out].sum())
            factor = self._cluster_factor(rows, self._controls.terms + len(fitted))
            variances[chosen] = factor * source.sandwich_variances(score, fit, chosen, self._clusters)
        return fit.coef[fit.terms :], variances

    def _put(self, figures: pd.DataFrame, name: str, estimate_and_bounds: Sequence[Floats]) -> None:
        value, low, high = (self._by_group(figures, values) for values in estimate_and_bounds)
        put_interval(figures, name, value, low, high, (figures["status"] != GroupStatus.TOO_FEW_ROWS).to_numpy())

    def _put_beside(self, figures: pd.DataFrame, estimate: str, suffix: str, values: Floats) -> None:
        """Writes a figure about an estimate, for the groups whose estimate is shown."""
        figures[f"{estimate}_{suffix}"] = np.where(figures[estimate].notna(), self._by_group(figures, values), np.nan)

    def _by_group(self, figures: pd.DataFrame, values: Floats) -> Floats:
        return pd.Series(values[: len(self._names)], self._names).reindex(figures.index).to_numpy(float)
