"""One feature's group figures within each segment, across segments, and at other cut-offs."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ..._protocol.questions import CutOffFacts, CutOffsQuestion, ScoreFacts, ScoreQuestion
from ..._report.base import Interval
from ..._report.evidence_record import AtCutOff, Disparity, Group, Segment, Within
from ..._scenario.settings import Segments
from ..._stats.figures import (
    GroupStatus,
    add_means,
    add_shortfalls,
    approval_counts,
    as_records,
    figures_from_sums,
    mean_merits,
    rounded_sums,
)
from ..._stats.parity_result import SMALL_GROUP
from ..._stats.strata import Approvals, MeanGaps, unlike_the_rest_p
from ..._sums.comp import CompColumns, SumSource
from ..._tables.columns import Levels
from ..._tables.names import match_key
from ..._types import Floats
from .cells import Cells, CompCells, HolderCells
from .groups import SummedGroups

Sums = Mapping[str, Floats]  # of `row_terms`, by group


class Segmenter:
    """Adds segments and cut-offs to the evidence on one feature. `at_comp` has the segments that Comp holds."""

    def __init__(
        self, groups: SummedGroups, source: SumSource, settings: Segments, at_comp: Mapping[str, Levels]
    ) -> None:
        self._groups, self._source = groups, source
        self._names = [name for name in settings.columns if match_key(name) != match_key(groups.membership.feature)]
        own = {name: CompCells(groups, source, at_comp[name]) for name in self._names if name in at_comp}
        self.columns: list[CompColumns] = [cells.columns for cells in own.values()]
        self._cells: dict[str, Cells] = dict(own)

    def extended(self, found: Disparity, score: ScoreQuestion, facts: ScoreFacts) -> Disparity:
        reference = next(group.group for group in found.groups if group.reference)
        segments, within = {}, {}
        for name in self._names:
            if name not in self._cells:
                self._cells[name] = HolderCells(self._groups, self._source, name)
            if self._cells[name].shown.any():
                segments[name], within[name] = self._by_segment(self._cells[name], score, facts, reference)
            else:
                segments[name] = {level: Segment(groups=[]) for level in self._cells[name].levels}
        groups = []
        for group in found.groups:
            own = {name: by_group[group.group] for name, by_group in within.items() if group.group in by_group}
            groups.append(group.model_copy(update={"within": own}))
        cut_offs = list(self._at_cut_offs(score, reference))
        return found.model_copy(update={"groups": groups, "segments": segments, "cut_offs": cut_offs})

    def _by_segment(
        self, cells: Cells, score: ScoreQuestion, facts: ScoreFacts, reference: str
    ) -> tuple[dict[str, Segment], dict[str, Within]]:
        names, sums = self._groups.names, [rounded_sums(each) for each in cells.sums(score)]
        base, within = names.index(reference), {}
        parity_p, differs_p = np.full((2, *cells.shown.shape), np.nan)
        for group in (group for group in range(len(names)) if group != base):
            both = cells.shown[:, group] & cells.shown[:, base]
            large = both & (cells.rows[:, [group, base]] >= SMALL_GROUP).all(axis=1)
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
        for code, level in enumerate(cells.levels):
            figures = self._figures(sums[code], reference).assign(parity_p=parity_p[code], differs_p=differs_p[code])
            add_means(figures, sums[code], facts.merit_scale)
            groups = group_records(figures[cells.shown[code]])
            for group in np.flatnonzero(~cells.shown[code] & (cells.rows[code, :-1] > 0)).tolist():
                groups.append(withheld_group(names[group], cells.rows[code, group], reference=group == base))
            segments[level] = Segment(groups=groups)
        return segments, within

    def _at_cut_offs(self, score: ScoreQuestion, reference: str) -> Iterator[AtCutOff]:
        reply = self._source.ask(CutOffsQuestion(score=score), {"groups": self._groups.columns})
        for cut_off, sums in zip(reply.facts_of(CutOffFacts).cut_offs, reply.sums.values(), strict=False):
            yield AtCutOff(cut_off=cut_off, groups=group_records(self._figures(rounded_sums(sums), reference)))

    def _figures(self, sums: Sums, reference: str) -> pd.DataFrame:
        figures = figures_from_sums(sums, self._groups.names, reference)
        add_shortfalls(figures, sums)
        return figures


def _strata(segments: Sequence[Sums], group: int, base: int) -> Approvals | MeanGaps:
    own, others = (
        {term: np.array([sums[term][j] for sums in segments]) for term in segments[0]} for j in (group, base)
    )
    if "approved" in own:
        return Approvals(*approval_counts(own), *approval_counts(others))
    (mean, variance), (base_mean, base_variance) = mean_merits(own), mean_merits(others)
    return MeanGaps(mean - base_mean, variance + base_variance, np.minimum(own["rows"], others["rows"]))


def group_records(figures: pd.DataFrame | None) -> list[Group]:
    return [] if figures is None else [Group.model_validate(row) for row in as_records(figures.reset_index())]


def withheld_group(name: str, rows: float, *, reference: bool = False) -> Group:
    return Group(group=name, rows=round(rows), reference=bool(reference), smd=None, status=GroupStatus.WITHHELD)
