"""One feature's group figures: over all rows, within each segment, across segments, and at other cut-offs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from .._protocol.questions import (
    CutOffFacts,
    CutOffsQuestion,
    ScoreFacts,
    ScoreQuestion,
    SegmentFacts,
    SegmentsQuestion,
)
from .._protocol.source import CompColumns, Sums, SumSource
from .._protocol.vectors import ColumnSet, VectorName
from .._records.base import Interval
from .._records.evidence import AtCutOff, Disparity, Group, Segment, Within
from .._rows.groups import GroupColumns, Groups
from .._stats.figures import (
    Z_95,
    GroupStatus,
    ShareRegression,
    add_means,
    add_shortfalls,
    approval_counts,
    as_records,
    figures_from_sums,
    mean_merits,
    put_interval,
    put_raw_gaps,
    residual_sums,
    rounded_sums,
    with_mean_weight_one,
)
from .._stats.labels import is_comparator, is_elderly, is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._stats.strata import Approvals, MeanGaps, unlike_the_rest_p
from .._tables.columns import Levels
from .._types import Floats

_ANY_ROW = 1e-3  # of a share. Less is noise
_CLEAR = 3.0  # standard errors, by which the best-treated group must stand above the reference
_LEAST_SPREAD = 1e-4  # of two standardised columns together. Any less is noise
_UNJUDGED = "no known group"

TermSums = Mapping[str, Floats]  # of `row_terms`, by group


class GroupComparer:
    """The figures of one feature's groups: against the reference, against the best-treated group, and for the rest.

    `by_group` has the sums by these groups, and `products` their columns' weighted cross-products.
    """

    def __init__(
        self, groups: Groups, by_group: Sums, products: Floats, facts: ScoreFacts, ask: Callable[[CompColumns], Sums]
    ) -> None:
        self._groups, self._products, self._facts, self._ask = groups, products, facts, ask
        table = by_group.of(VectorName.FIGURES).table
        self._sums, self._counted = rounded_sums(table), rounded_sums(with_mean_weight_one(table, table))
        self._totals = totals = {name: float(sums.sum()) for name, sums in self._sums.items()}
        self._weight = totals.get("weight", totals["rows"])

    def against(self, reference: str | None) -> pd.DataFrame:
        """Each group's figures against this one, or against the default reference."""
        figures = _figures(self._counted, self._groups.names, reference)
        add_means(figures, self._sums, self._facts.merit_scale)
        if self._groups.membership.probabilistic:
            self._add_regression(figures)
        compared = _against(self._sums, int(figures["reference"].argmax()))
        with np.errstate(divide="ignore", invalid="ignore"):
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
        return figures_from_sums(both, ["the rest", _UNJUDGED], "the rest").iloc[1:]

    def correlation(self, moments: pd.DataFrame) -> float | None:
        """The weighted correlation of merit with a number. `moments` has the sums by that and by its square."""
        number, number_squared = moments.loc["weight"].to_numpy() / self._weight
        covariance = (moments.loc["merit"].to_numpy()[0] - self._totals["merit"] * number) / self._weight
        spread = self._deviation * np.sqrt(max(0.0, number_squared - number**2))
        return round(float(covariance / spread), 4) if spread > _LEAST_SPREAD else None

    @property
    def score_deviation(self) -> float:
        return float(f"{self._deviation * abs(self._facts.merit_scale[1]):.4g}")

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
        # The raw gap is then the one by regression too.
        gap, high = self._deviation * figures.reindex(columns=["smd_linear", "smd_linear_high"]).to_numpy(float).T
        put_raw_gaps(figures, gap, high - gap, self._facts.merit_scale[1])


@dataclass(frozen=True)
class SegmentSums:
    """A score's terms by the groups' columns, within each segment and at each cut-off."""

    segments: dict[str, dict[str, pd.DataFrame]]  # by column, and then by level
    cut_offs: dict[float, pd.DataFrame]


class Segmenter:
    """Asks for the sums in every segment. Comp's own segments multiply its columns, and the holder's its vectors."""

    def __init__(
        self, source: SumSource, layout: GroupColumns, names: Sequence[str], at_comp: Mapping[str, Levels]
    ) -> None:
        self._source, self._layout, self._names, self._at_comp = source, layout, names, at_comp
        self._summed = np.flatnonzero(layout.of_rest == 0)
        self.columns = {name: self._cells(segments) for name, segments in at_comp.items()}

    def _cells(self, segments: Levels) -> CompColumns:
        """The groups' columns, one segment after another. `segments` has the rows that have a group."""
        members, width = sparse.coo_array(self._layout.columns.matrix[:, self._summed]), len(self._summed)
        codes = np.zeros(members.shape[0], np.int64)
        codes[self._layout.grouped] = segments.codes
        places = members.row, codes[members.row] * width + members.col
        return CompColumns(sparse.csr_array((members.data, places), (len(codes), len(segments.levels) * width)))

    def sums(self, score: ScoreQuestion) -> SegmentSums:
        segments = {name: self._by_segment(name, score) for name in self._names}
        reply = self._source.ask(CutOffsQuestion(score=score), {ColumnSet.GROUPS: self._layout.columns})
        cut_offs = enumerate(reply.facts_of(CutOffFacts).cut_offs)
        return SegmentSums(segments, {at: reply.by_groups.of(VectorName.BY_CUT_OFF, n).table for n, at in cut_offs})

    def _by_segment(self, name: str, score: ScoreQuestion) -> dict[str, pd.DataFrame]:
        if name not in self._at_comp:
            question = SegmentsQuestion(score=score, column=name)
            reply = self._source.ask(question, {ColumnSet.GROUPS: self._layout.columns})
            levels = enumerate(reply.facts_of(SegmentFacts).levels)
            return {level: reply.by_groups.of(VectorName.BY_SEGMENT, code).table for code, level in levels}
        reply = self._source.ask(SegmentsQuestion(score=score), {ColumnSet.CELLS: self.columns[name]})
        cells, width = reply.sums[ColumnSet.CELLS].of(VectorName.CELL_TERMS).table, len(self._summed)
        to_all_columns = np.eye(self._layout.columns.count)[self._summed]
        return {
            level: _mixed(cells.iloc[:, code * width : (code + 1) * width], to_all_columns)
            for code, level in enumerate(self._at_comp[name].levels)
        }


def _mixed(table: pd.DataFrame, mixing: Floats) -> pd.DataFrame:
    return pd.DataFrame(table.to_numpy() @ mixing, table.index)


def with_segments(
    found: Disparity, groups: Groups, sums: SegmentSums, facts: ScoreFacts, whole: pd.DataFrame
) -> Disparity:
    """Adds the segments and the cut-offs to one feature's evidence. `whole` has the terms' sums over all groups."""

    def by_group(table: pd.DataFrame) -> TermSums:
        return rounded_sums(with_mean_weight_one(_mixed(table, groups.mixing), whole))

    reference = next(group.group for group in found.groups if group.reference)
    segments, within = {}, {}
    for name, tables in sums.segments.items():
        if name != groups.membership.feature:
            by_level = {level: by_group(table) for level, table in tables.items()}
            by_level = {level: each for level, each in by_level.items() if each["rows"].any()}
            segments[name], within[name] = _by_segment(by_level, groups.names, reference, facts)
    records = []
    for group in found.groups:
        own = {name: by_group[group.group] for name, by_group in within.items() if group.group in by_group}
        records.append(group.model_copy(update={"within": own}))
    cut_offs = [
        AtCutOff(cut_off=at, groups=group_records(_figures(by_group(table), groups.names, reference)))
        for at, table in sums.cut_offs.items()
    ]
    return found.model_copy(update={"groups": records, "segments": segments, "cut_offs": cut_offs})


def _by_segment(
    by_level: Mapping[str, TermSums], names: list[str], reference: str, facts: ScoreFacts
) -> tuple[dict[str, Segment], dict[str, Within]]:
    sums, base, within = list(by_level.values()), names.index(reference), {}
    rows = np.array([each["rows"] for each in sums])
    parity_p, differs_p = np.full((2, *rows.shape), np.nan)
    for group in (group for group in range(len(names)) if group != base):
        both, large = ((rows[:, [group, base]] >= least).all(axis=1) for least in (_ANY_ROW, SMALL_GROUP))
        if not large.any():
            continue
        tested, overall_p = _strata([sums[code] for code in np.flatnonzero(large)], group, base), None
        with np.errstate(divide="ignore", invalid="ignore"):
            parity_p[large, group] = tested.parity_p()
            if large.sum() > 1:
                differs_p[large, group], overall_p = unlike_the_rest_p(tested), tested.differs_p()
        ratio = _strata([sums[code] for code in np.flatnonzero(both)], group, base).common_ratio()
        within[names[group]] = Within(
            ratio=ratio and Interval(*(float(f"{each:.4g}") for each in ratio)),
            differs_p=None if overall_p is None or np.isnan(overall_p) else float(f"{overall_p:.4g}"),
        )
    segments = {}
    for code, level in enumerate(by_level):
        figures = _figures(sums[code], names, reference).assign(parity_p=parity_p[code], differs_p=differs_p[code])
        add_means(figures, sums[code], facts.merit_scale)
        if facts.controls and residual_sums(sums[code]):
            gaps = _against(sums[code], base)
            assert isinstance(gaps, MeanGaps)
            value, low, high = gap_intervals(gaps, facts.controls.residual_unit)
            put_interval(figures, "adjusted_gap", value, low, high, ~np.isnan(parity_p[code]))
        segments[level] = Segment(groups=group_records(figures[rows[code] >= _ANY_ROW]))
    return segments, within


def _figures(sums: TermSums, names: list[str], reference: str | None) -> pd.DataFrame:
    figures = figures_from_sums(sums, names, reference)
    add_shortfalls(figures, sums)
    return figures


def _strata(segments: Sequence[TermSums], group: int, base: int) -> Approvals | MeanGaps:
    own, others = (
        {term: np.array([sums[term][j] for sums in segments]) for term in segments[0]} for j in (group, base)
    )
    return strata_of(own, others)


def _against(sums: TermSums, base: int) -> Approvals | MeanGaps:
    """Each group, paired with the one at `base`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return strata_of(sums, {term: np.full_like(each, each[base]) for term, each in sums.items()})


def strata_of(own: TermSums, others: TermSums) -> Approvals | MeanGaps:
    """Pairs of groups by their approvals or, with no cut-off, by their mean merit: the residual's, if it was summed."""
    if "approved" in own:
        return Approvals(*approval_counts(own), *approval_counts(others))
    (mean, variance), (base_mean, base_variance) = (mean_merits(residual_sums(each) or each) for each in (own, others))
    return MeanGaps(mean - base_mean, variance + base_variance, np.minimum(own["rows"], others["rows"]))


def gap_intervals(gaps: MeanGaps, unit: float) -> Floats:
    """The gaps in the score's units, and below them their lower and upper bounds."""
    reach = abs(unit) * Z_95 * np.sqrt(gaps.variances)
    return np.array([unit * gaps.gaps + side * reach for side in (0, -1, 1)])


def group_records(figures: pd.DataFrame | None) -> list[Group]:
    return [] if figures is None else [Group.model_validate(row) for row in as_records(figures.reset_index())]
