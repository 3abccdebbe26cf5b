"""The groups that nobody named: pairs of features crossed, the young and the old, and the levels of other columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from .._limits import LEAST_JUDGED_SHARE
from .._protocol.questions import ScoreFacts, SubgroupFacts, SubgroupsQuestion, indicators
from .._protocol.source import CompColumns, SumSource
from .._protocol.vectors import ColumnSet, VectorName
from .._records.base import Interval
from .._records.evidence import Subgroup
from .._rows.groups import Grouping, Groups
from .._scenario.settings import Scenario
from .._stats.figures import Z_95, ratio_interval, residual_sums, rounded_sums
from .._stats.labels import CROSSING, PROTECTED_AGE, is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._stats.strata import Approvals, MeanGaps, unlike_the_rest_p
from .._types import Floats, Ints
from .segments import TermSums, gap_intervals, strata_of

_MOST_CELLS = 180  # of all pairs together. Each is an encrypted column, and the named groups need room too
_AGE_BANDS = {"25 to 61": (25, PROTECTED_AGE), "under 25": (-np.inf, 25), "75 and over": (75, np.inf)}


@dataclass(frozen=True)
class _Classes:
    """A feature's groups as they are crossed. The largest comes first, and all that are not judged last."""

    groups: Groups
    names: list[str | None]  # None for that last class
    mixing: Floats
    codes: Ints  # of the rows that the holder named, with −1 where there is no group
    parts_a_group: bool  # whether a few people are in another class than the group that the report joins them to

    @classmethod
    def of(cls, groups: Groups) -> "_Classes":
        """Comp's whole file decides, since the number of columns must not follow the rows that the holder uses.

        The last class is there even if it is empty, or that number would tell whether many gave no answer.
        """
        membership, layout = groups.membership, groups.layout
        least, sizes = LEAST_JUDGED_SHARE * membership.sizes.sum(), membership.sizes
        judged = [
            g for g in np.argsort(-sizes, kind="stable") if sizes[g] >= least and not is_non_answer(membership.names[g])
        ]
        names = [*(membership.names[group] for group in judged), None]
        classes = np.full(len(sizes), len(judged))
        classes[judged] = np.arange(len(judged))
        codes = np.append(classes[membership.matrix.indices], -1)[layout.places_among(membership.positions)]
        by_class = np.eye(len(names))[classes]
        parts_a_group = bool((np.count_nonzero(groups.joining.T @ by_class, axis=1) > 1).any())
        mixing = layout.mixings[membership.feature] @ by_class
        return cls(groups, names, mixing, codes, parts_a_group)


class Subgroups:
    """Looks for a disparity in groups that the scenario did not name, by the one figure that needs no regression."""

    def __init__(self, source: SumSource, scenario: Scenario, grouping: Grouping) -> None:
        self._source, self._grouping = source, grouping
        certain = [_Classes.of(groups) for groups in grouping.features.values() if not groups.membership.probabilistic]
        crossed = scenario.data.crossed

        def parts_of(name: str) -> set[str]:
            return set(crossed.get(name) or [name])

        named = [set(parts) for parts in crossed.values()]
        self._pairs, self.notes = list[tuple[_Classes, _Classes]](), list[str]()
        for pair in sorted(combinations(certain, 2), key=_cells_of):
            one, other = (each.groups.membership.feature for each in pair)
            if parts_of(one) & parts_of(other) or parts_of(one) | parts_of(other) in named:
                continue
            if sum(map(_cells_of, [*self._pairs, pair])) <= _MOST_CELLS:
                self._pairs.append(pair)
            else:
                self.notes.append(
                    f"{one} and {other} have too many groups together, so they were not crossed. "
                    "Name the pair in data.crossed to have it judged."
                )
        self._ages = [groups for groups in grouping.features.values() if groups.membership.ages is not None]
        blocks = [*(_inner_cells(*pair) for pair in self._pairs), *map(_age_bands, self._ages)]
        self._ends = np.cumsum([0, *(block.shape[1] for block in blocks)])[1:]
        self.columns = {ColumnSet.GROUPS: grouping.layout.columns}
        if blocks:
            self.columns[ColumnSet.SUBGROUPS] = CompColumns(sparse.csr_array(sparse.hstack(blocks)).astype(np.float64))

    def compare(self, references: Mapping[str, str], facts: ScoreFacts) -> list[Subgroup]:
        reply = self._source.ask(SubgroupsQuestion(), self.columns)
        whole, found = reply.by_groups.of(VectorName.SUBGROUP_TERMS), list[Subgroup]()
        comparer = _Comparer(whole.shape.labels, facts, max(each.floor for each in self._grouping.features.values()))
        with np.errstate(divide="ignore", invalid="ignore"):
            if ColumnSet.SUBGROUPS in reply.sums:
                blocks = np.split(reply.sums[ColumnSet.SUBGROUPS][VectorName.SUBGROUP_TERMS], self._ends[:-1], axis=1)
                for pair, inner in zip(self._pairs, blocks, strict=False):
                    found += comparer.crossed(*pair, _whole_table(*pair, inner, whole.values), references)
                for groups, bands in zip(self._ages, blocks[len(self._pairs) :], strict=True):
                    found += comparer.ages(groups, bands)
            for number, (column, levels) in enumerate(reply.facts_of(SubgroupFacts).levels.items()):
                parts = range(number * len(whole.values), (number + 1) * len(whole.values))
                by_level = np.array([reply.by_groups.of(VectorName.BY_LEVEL, part).values for part in parts])
                for name, groups in self._grouping.features.items():
                    found += comparer.within(groups, references[name], column, levels, by_level @ groups.mixing)
        return found


def _cells_of(pair: tuple[_Classes, _Classes]) -> int:
    return (len(pair[0].names) - 1) * (len(pair[1].names) - 1)


def _inner_cells(one: _Classes, other: _Classes) -> sparse.csr_array:
    """A column for each cell of neither first class. The others follow from the two features' own sums."""
    width = len(other.names) - 1
    cells = np.where((one.codes > 0) & (other.codes > 0), (one.codes - 1) * width + other.codes - 1, -1)
    return indicators(cells, _cells_of((one, other)))


def _whole_table(one: _Classes, other: _Classes, inner: Floats, by_columns: Floats) -> Floats:
    """The sums of each term in every cell."""
    table = np.zeros((len(inner), len(one.names), len(other.names)))
    table[:, 1:, 1:] = inner.reshape(table[:, 1:, 1:].shape)
    table[:, 1:, 0] = (by_columns @ one.mixing)[:, 1:] - table[:, 1:].sum(axis=2)
    table[:, 0] = by_columns @ other.mixing - table.sum(axis=1)
    return table


def _age_bands(groups: Groups) -> sparse.csr_array:
    ages = groups.membership.ages
    assert ages is not None
    bands = np.select([(low <= ages) & (ages < high) for low, high in _AGE_BANDS.values()], range(len(_AGE_BANDS)), -1)
    return indicators(np.append(bands, -1)[groups.layout.places_among(groups.membership.positions)], len(_AGE_BANDS))


class _Comparer:
    """Turns sums into comparisons. An array of sums has a row for each term, and the term "rows" is the first."""

    def __init__(self, terms: Sequence[str], facts: ScoreFacts, floor: int) -> None:
        self._terms, self._facts, self._floor, self._least = list(terms), facts, floor, max(SMALL_GROUP, floor)

    def _sums(self, values: Floats) -> TermSums:
        return rounded_sums(pd.DataFrame(values, self._terms))

    def _strata(self, own: Floats, others: Floats) -> Approvals | MeanGaps:
        return strata_of(self._sums(own), self._sums(np.broadcast_to(others, own.shape)))

    def _has_few(self, rows: Floats) -> bool:
        return bool(((rows > 0.5) & (rows < self._floor)).any())

    def _figures(
        self, own: Floats, others: Floats
    ) -> tuple[Literal["air", "smd", "adjusted_gap"], list[Interval | None], Floats]:
        """The measure, each pair's figure, and its p-value against parity."""
        pairs = self._strata(own, others)
        measure: Literal["air", "smd", "adjusted_gap"] = "air"
        if isinstance(pairs, Approvals):
            ratios = pairs.hits / pairs.rows / (pairs.base_hits / pairs.base_rows)
            low, high = ratio_interval(pairs.hits.clip(1e-9), pairs.rows, pairs.base_hits, pairs.base_rows, Z_95)
            figures = np.array([ratios, low, high])
        elif self._facts.controls and residual_sums(self._sums(own)):
            measure, figures = "adjusted_gap", gap_intervals(pairs, self._facts.controls.residual_unit)
        else:
            measure, figures = "smd", gap_intervals(pairs, 1.0)
        intervals = [Interval(*each.tolist()) if np.isfinite(each).all() else None for each in figures.T]
        return measure, intervals, pairs.parity_p()

    def crossed(
        self, one: _Classes, other: _Classes, table: Floats, references: Mapping[str, str]
    ) -> Iterator[Subgroup]:
        """Each cell against that of the two references. It must also differ from the rest of its row and its column."""
        features = [each.groups.membership.feature for each in (one, other)]
        against = [references[name] for name in features]
        if against[0] not in one.names or against[1] not in other.names:
            return
        base, rows = (one.names.index(against[0]), other.names.index(against[1])), table[0]
        cells = [
            (i, j)
            for (i, first), (j, second) in product(enumerate(one.names), enumerate(other.names))
            if first and second and (i, j) != base and min(rows[i, j], rows[base]) >= self._least
        ]
        if not cells:
            return
        across, down = np.transpose(cells)
        own = table[:, across, down]
        measure, figures, p = self._figures(own, table[:, base[0], base[1], None])
        for wider in (table.sum(axis=2)[:, across], table.sum(axis=1)[:, down]):
            p = np.fmax(p, self._strata(own, wider - own).parity_p())
        is_beside_few = self._has_few(rows) or one.parts_a_group or other.parts_a_group
        for (i, j), figure, each_p in zip(cells, figures, p, strict=True):
            names = CROSSING.join(features), f"{one.names[i]}{CROSSING}{other.names[j]}", CROSSING.join(against)
            yield from [Subgroup(*names, None, measure, figure, each_p, is_beside_few)] if figure else []

    def ages(self, groups: Groups, bands: Floats) -> Iterator[Subgroup]:
        against, *labels = _AGE_BANDS
        measure, figures, p = self._figures(bands[:, 1:], bands[:, :1])
        beside = np.append(bands[0], np.subtract.outer(groups.sizes, [bands[0, 0], bands[0, 2]]))
        for label, rows, figure, each_p in zip(labels, bands[0, 1:], figures, p, strict=True):
            if figure and min(rows, bands[0, 0]) >= self._least and label not in groups.names:
                feature = groups.membership.feature
                yield Subgroup(feature, label, against, None, measure, figure, each_p, self._has_few(beside))

    def within(
        self, groups: Groups, reference: str, column: str, levels: Sequence[str], table: Floats
    ) -> Iterator[Subgroup]:
        """Each group within each level, and across them all. `table` is by term, level and group."""
        base, rows, feature = groups.names.index(reference), table[0], groups.membership.feature
        for group, name in enumerate(groups.names):
            large = np.flatnonzero(rows[:, [group, base]].min(axis=1) >= self._least)
            if group == base or is_non_answer(name) or not len(large):
                continue
            own, others = table[:, large, group], table[:, large, base]
            measure, figures, p = self._figures(own, others)
            if len(large) > 1:
                p = np.fmax(p, unlike_the_rest_p(pairs := self._strata(own, others)))
                if across := pairs.common_ratio():
                    across_p = 2 * ndtr(-Z_95 * abs(np.log(across[0])) / np.log(across[2] / across[0]))
                    yield Subgroup(
                        feature, name, reference, column, "air", Interval(*across), across_p, self._has_few(rows)
                    )
            for level, figure, each_p in zip(large.tolist(), figures, p, strict=True):
                if figure:
                    segment = f"{column}={levels[level]}"
                    yield Subgroup(feature, name, reference, segment, measure, figure, each_p, self._has_few(rows))
