"""The figures of one feature's groups: against the reference, against the best-treated group, and for the rest."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._protocol.questions import ScoreFacts, ScoreQuestion
from ..._stats.figures import GroupStatus, add_means, add_shortfalls, figures_from_sums, put_raw_gaps, rounded_sums
from ..._stats.labels import is_non_answer
from ..._stats.parity_result import SMALL_GROUP
from ..._stats.shares import ShareRegression
from ..._sums.comp import CompColumns, Reply, SumSource
from .groups import SummedGroups

_CLEAR = 3.0  # standard errors, by which the best-treated group must stand above the reference
_Z = float(ndtri(0.975))
UNJUDGED = "no known group"


class GroupComparer:
    def __init__(self, groups: SummedGroups, source: SumSource, score: ScoreQuestion, reply: Reply) -> None:
        self._groups, self._source, self._score, self._reply = groups, source, score, reply
        self._totals = reply.facts_of(ScoreFacts).totals
        self._sums = rounded_sums(reply.sums["figures"])

    def against(self, reference: str | None) -> pd.DataFrame:
        """Each group's figures against this one, or against the default reference."""
        figures = figures_from_sums(self._sums, self._groups.names, reference)
        if self._groups.membership.probabilistic:
            self._add_regression(figures)
        self._add_means(figures)
        add_shortfalls(figures, self._sums)
        return figures

    def against_best(self, figures: pd.DataFrame) -> pd.DataFrame | None:
        """The figures against the known group that fares best, if one clearly fares better than the reference."""
        name, parity = ("adverse_impact_ratio", 1) if "approved" in self._sums else ("smd", 0)
        name += "_linear" if self._groups.membership.probabilistic else ""
        value, low = figures[name], figures[f"{name}_low"]
        is_known = ~figures.index.map(is_non_answer).to_numpy(bool)
        better = low[is_known & (value - parity > _CLEAR * (value - low) / _Z)]
        return None if better.empty else self.against(str(better.idxmax()))

    def unjudged(self, figures: pd.DataFrame) -> pd.DataFrame | None:
        """The rows of all non-answers and small groups as one, against the other rows, if there are enough."""
        is_judged = (figures["status"] != GroupStatus.TOO_FEW_ROWS).to_numpy() & ~figures.index.map(
            is_non_answer
        ).to_numpy(bool)
        judged = pd.Series({name: sums[is_judged].sum() for name, sums in self._sums.items()})
        both = rounded_sums(pd.DataFrame([judged, pd.Series(self._totals) - judged]).T)
        if both["rows"].min() < SMALL_GROUP:
            return None
        return figures_from_sums(both, ["the rest", UNJUDGED], "the rest").iloc[1:]

    def _add_means(self, figures: pd.DataFrame) -> None:
        """Adds each group's mean and raw gap, in the score's units. With shares, the gap is the one by regression."""
        scale = self._reply.facts_of(ScoreFacts).merit_scale
        add_means(figures, self._sums, scale)
        if self._groups.membership.probabilistic:
            gap, high = self._deviation * figures.reindex(columns=["smd_linear", "smd_linear_high"]).to_numpy(float).T
            put_raw_gaps(figures, gap, high - gap, scale[1])

    @property
    def _deviation(self) -> float:
        """The weighted standard deviation of merit."""
        weight = self._totals.get("weight", self._totals["rows"])
        return float(np.sqrt(self._totals["merit_squared"] / weight - (self._totals["merit"] / weight) ** 2))

    def _add_regression(self, figures: pd.DataFrame) -> None:
        """Adds the ratio by regression on the shares or, where nobody is approved or denied, the mean difference."""
        groups, sums, totals, reply = self._groups, self._sums, self._totals, self._reply
        has_approvals = "approved" in sums
        names = ["weight" if "weight" in sums else "rows", "approved" if has_approvals else "merit"]
        weights, outcome = groups.with_the_rest(
            np.array([sums[k] for k in names]), np.array([totals[k] for k in names])
        )
        products = groups.cross_products(weights, reply["weights"] if "weights" in reply.sums else None)
        regression = ShareRegression(figures, products, outcome, ratio=has_approvals)
        columns = CompColumns(regression.error_columns(groups.regressors))
        name = "adverse_impact_ratio_linear" if has_approvals else "smd_linear"
        if not columns.count:
            figures[[name, f"{name}_low", f"{name}_high"]] = np.nan
            return
        error_sums = self._source.ask(self._score, {"influence": columns}).sums["outcomes"]
        regression.put(name, error_sums, 1.0 if has_approvals else self._deviation)
