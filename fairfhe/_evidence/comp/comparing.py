"""The figures of one feature's groups: against the reference, against the best-treated group, and for the rest."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from ..._protocol.questions import ScoreFacts
from ..._protocol.vectors import VectorName
from ..._stats.ages import is_elderly
from ..._stats.figures import (
    GroupStatus,
    add_means,
    add_shortfalls,
    figures_from_sums,
    put_raw_gaps,
    rounded_sums,
    with_mean_weight_one,
)
from ..._stats.intervals import Z_95
from ..._stats.labels import is_comparator, is_non_answer
from ..._stats.parity_result import SMALL_GROUP
from ..._stats.shares import ShareRegression
from ..._sums.comp import CompColumns, Sums
from ..._types import Floats
from .groups import Groups
from .segments import strata_of

_CLEAR = 3.0  # standard errors, by which the best-treated group must stand above the reference
_LEAST_SPREAD = 1e-4  # of two standardised columns together. Any less is noise
UNJUDGED = "no known group"


class GroupComparer:
    """`by_group` has the sums by these groups, and `products` their columns' weighted cross-products."""

    def __init__(
        self, groups: Groups, by_group: Sums, products: Floats, facts: ScoreFacts, ask: Callable[[CompColumns], Sums]
    ) -> None:
        self._groups, self._products, self._facts, self._ask = groups, products, facts, ask
        table = by_group.of(VectorName.FIGURES).table
        self._sums, self._counted = rounded_sums(table), rounded_sums(with_mean_weight_one(table, table))
        self._totals = {name: float(sums.sum()) for name, sums in self._sums.items()}

    def against(self, reference: str | None) -> pd.DataFrame:
        """Each group's figures against this one, or against the default reference."""
        figures = figures_from_sums(self._counted, self._groups.names, reference)
        if self._groups.membership.probabilistic:
            self._add_regression(figures)
        self._add_means(figures)
        add_shortfalls(figures, self._counted)
        base = int(figures["reference"].argmax())
        with np.errstate(divide="ignore", invalid="ignore"):
            compared = strata_of(
                self._sums, {name: np.full_like(sums, sums[base]) for name, sums in self._sums.items()}
            )
            figures["parity_p"] = np.where(figures["reference"], np.nan, compared.parity_p())
        return figures

    def against_best(self, figures: pd.DataFrame) -> pd.DataFrame | None:
        """The figures against the known group that fares best, if one clearly fares better than the reference."""
        name, parity = ("adverse_impact_ratio", 1) if "approved" in self._sums else ("smd", 0)
        name += "_linear" if self._groups.membership.probabilistic else ""
        value, low = figures[name], figures[f"{name}_low"]
        feature = self._groups.membership.feature
        is_known = np.array([is_comparator(each) and not is_elderly(feature, each) for each in figures.index])
        is_known &= ~figures.index.isin(self._groups.unrecognised)
        better = low[is_known & (value - parity > _CLEAR * (value - low) / Z_95)]
        # They are computed in any case, or the holder could tell from the questions whether some group fares better.
        against = self.against(None if better.empty else str(better.idxmax()))
        return None if better.empty else against

    def unjudged(self, figures: pd.DataFrame, others: Collection[str] = ()) -> pd.DataFrame | None:
        """All non-answers, small groups and `others` as one, against the remaining rows, if there are enough."""
        is_known = ~figures.index.map(is_non_answer).to_numpy(bool) & ~figures.index.isin(others)
        is_judged = (figures["status"] != GroupStatus.TOO_FEW_ROWS).to_numpy() & is_known
        both = {name: np.array([sums[is_judged].sum(), sums[~is_judged].sum()]) for name, sums in self._counted.items()}
        if both["rows"].min() < SMALL_GROUP:
            return None
        return figures_from_sums(both, ["the rest", UNJUDGED], "the rest").iloc[1:]

    def correlation(self, moments: pd.DataFrame) -> float | None:
        """The weighted correlation of merit with a number. `moments` has the sums by that and by its square."""
        number, number_squared = moments.loc["weight"].to_numpy() / self._weight
        covariance = (moments.loc["merit"].to_numpy()[0] - self._totals["merit"] * number) / self._weight
        spread = self._deviation * np.sqrt(max(0.0, number_squared - number**2))
        return round(float(covariance / spread), 4) if spread > _LEAST_SPREAD else None

    def _add_means(self, figures: pd.DataFrame) -> None:
        """Adds each group's mean and raw gap, in the score's units. With shares, the gap is the one by regression."""
        scale = self._facts.merit_scale
        add_means(figures, self._sums, scale)
        if self._groups.membership.probabilistic:
            gap, high = self._deviation * figures.reindex(columns=["smd_linear", "smd_linear_high"]).to_numpy(float).T
            put_raw_gaps(figures, gap, high - gap, scale[1])

    @property
    def score_deviation(self) -> float:
        return float(f"{self._deviation * abs(self._facts.merit_scale[1]):.4g}")

    @property
    def _weight(self) -> float:
        return self._totals.get("weight", self._totals["rows"])

    @property
    def _deviation(self) -> float:
        """The weighted standard deviation of merit, in the rows that have a group."""
        variance = self._totals["merit_squared"] / self._weight - (self._totals["merit"] / self._weight) ** 2
        return float(np.sqrt(max(0.0, variance)))

    def _add_regression(self, figures: pd.DataFrame) -> None:
        """Adds the ratio by regression on the shares or, where nobody is approved or denied, the mean difference."""
        groups, has_approvals = self._groups, "approved" in self._sums
        outcome = self._sums["approved" if has_approvals else "merit"]
        regression = ShareRegression(figures, self._products, outcome, ratio=has_approvals)
        columns, most = regression.error_columns(groups.matrix()), 3 * (len(groups.membership.names) - 1)
        error_sums = self._ask(CompColumns(columns, most - columns.shape[1])).of(VectorName.OUTCOME_TERMS).table
        name = "adverse_impact_ratio_linear" if has_approvals else "smd_linear"
        regression.put(name, error_sums, 1.0 if has_approvals else self._deviation or 1.0)
