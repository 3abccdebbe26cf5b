"""What a result may not show, so that no small set of people follows from the other cells by subtraction.

The result's groups are laid out as linked tables, whose cells are suppressed by linear programming. A *move* changes
the cells' sizes and keeps every sum between the tables true. If a move fills a small cell up to the floor, makes no
cell negative and touches no shown cell, then it changes the size of every small set that holds that cell, so no such
set is a sum of shown cells. For each small cell the cheapest move is found, and the cells that it touches are withheld.
In a table of two ways that is a maximum flow, but a crossed feature within segments has three ways or more.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._records.base import Interval
from .._records.evidence import Disparity, Group
from .._records.figures import Figure
from .._records.report import Finding, Loss
from .._scenario.data import Data
from .._stats.figures import Z_95
from .._stats.labels import CROSSING, is_non_answer
from .._tables.columns import match_key, setting_for
from .._types import Bools, Floats, Ints

_REWARD = 1e8  # for each row that a move brings to the small cell. It is far above any cost
_NEGLIGIBLE = 1e-6  # of a row
_NEAR_LEVELS = 6  # of a column, in which a move is sought first

# What it costs to withhold a cell, by what a reader would lose. Among cells of one kind, the smaller goes first.
_UNJUDGED, _JUDGED, _REFERENCE, _WITH_FINDING = 1.0, 5.0, 50.0, 500.0
_MARGIN = 1e4  # a segment's total, or a group of a feature that is not crossed

_BY_OUTCOME = "\0outcome"  # the column of the table of groups by outcome. No file's column has this name
_UNJUDGED_ROWS = "\0unjudged"  # likewise, the group that stands for `Disparity.unjudged`

Traits = list[dict[str, str]]


class Place(NamedTuple):
    """A cell's place in the tables. With no feature it holds every group, and with no column every segment."""

    feature: str = ""
    group: str = ""
    column: str = ""
    level: str = ""


@dataclass(frozen=True)
class TableCell:
    """A set of people whose figures could be shown. The cells of one feature and column divide everyone."""

    place: Place
    rows: float
    cost: float  # of withholding it: 0 if it is withheld already, and infinite if it is shown whatever follows
    traits: Sequence[Mapping[str, str]]  # each combination that it holds, such as {"race": "Black", "branch": "7"}


def withheld_cells(cells: Sequence[TableCell], floor: int, subtotals: Mapping[Place, Sequence[Place]]) -> set[Place]:
    """The cells of under `floor` rows, and the cheapest others that would give them away.

    `subtotals` has the cells that are in no table, each with the cells that add up to it.
    """
    cells = [cell for cell in cells if cell.rows > _NEGLIGIBLE]  # a reader may know that a cell is empty
    rows, costs = np.array([cell.rows for cell in cells]), np.array([cell.cost for cell in cells])
    small = np.flatnonzero((rows < floor) & np.isfinite(costs))
    costs[small] = 0
    if len(small):
        moves = _Moves(cells, rows, _sums(cells, subtotals))
        for target in small[np.argsort(rows[small], kind="stable")]:
            costs[moves.cheapest(target, floor - rows[target], costs)] = 0
    return {cell.place for cell, cost in zip(cells, costs, strict=True) if cost == 0}


class _Moves:
    """The changes to the cells that keep every sum true."""

    def __init__(self, cells: Sequence[TableCell], rows: Floats, sums: sparse.csc_array) -> None:
        self._rows, self._sums = rows, sums
        self._levels = _codes([(cell.place.column, cell.place.level) for cell in cells])
        self._lines = _codes([(cell.place.feature, cell.place.group, cell.place.column) for cell in cells])
        self._is_whole_group = np.array([not cell.place.column for cell in cells])

    def cheapest(self, target: int, wanted: float, costs: Floats) -> Ints:
        """The cells that the cheapest move touches. If no move brings all the wanted rows, it brings the most."""
        movable = np.isfinite(costs)
        near = movable & self._near(target, costs)
        brought, touched = self._solve(target, wanted, costs, np.flatnonzero(near))
        if brought < wanted - _NEGLIGIBLE and (near != movable).any():
            _, touched = self._solve(target, wanted, costs, np.flatnonzero(movable))
        return touched

    def _near(self, target: int, costs: Floats) -> Bools:
        """The target's segment, and those where its group is cheapest. A large table is too slow to search whole."""
        same_group = np.flatnonzero(self._lines == self._lines[target])
        cheapest = same_group[np.lexsort((-self._rows[same_group], costs[same_group]))][:_NEAR_LEVELS]
        return np.asarray(self._is_whole_group | np.isin(self._levels, self._levels[[target, *cheapest]]))

    def _solve(self, target: int, wanted: float, costs: Floats, among: Ints) -> tuple[float, Ints]:
        """Each cell has a variable for what it gains, and another for what it loses."""
        from scipy.optimize import Bounds, milp  # slow to load, and seldom needed

        sums = self._sums[:, among]
        used, equations = np.unique(sums.indices, return_inverse=True)
        sums = sparse.csc_array(
            (sums.data, equations.astype(np.int32), sums.indptr.astype(np.int32)), (len(used), len(among))
        )
        is_target = among == target
        prices = np.concatenate([np.where(is_target, -_REWARD, costs[among]), costs[among]])
        most = np.concatenate([np.where(is_target, wanted, np.inf), np.where(is_target, 0, self._rows[among])])
        found = milp(prices, bounds=Bounds(0, most), constraints=(sparse.hstack([sums, -sums], format="csc"), 0, 0))
        assert found.x is not None  # to move nothing is always possible
        gains, losses = found.x.reshape(2, -1)
        return float(gains[is_target].item()), among[np.abs(gains - losses) > _NEGLIGIBLE]


def _codes(keys: Sequence[tuple[str, ...]]) -> Ints:
    numbers: dict[tuple[str, ...], int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _sums(cells: Sequence[TableCell], subtotals: Mapping[Place, Sequence[Place]]) -> sparse.csc_array:
    """A row for each pair of sets of cells that hold the same people, with 1 for the one and −1 for the other."""
    numbers = {cell.place: number for number, cell in enumerate(cells)}
    tables = defaultdict[tuple[str, str], list[int]](list)
    for place, number in numbers.items():
        if place not in subtotals:
            tables[place.feature, place.column].append(number)
    equal: list[tuple[list[int], list[int]]] = [(table, []) for table in tables.values()]  # the grand total is known
    for place, members in subtotals.items():
        if place in numbers:
            equal.append(([numbers[place]], [numbers[each] for each in members if each in numbers]))
    ways = [set(cells[table[0]].traits[0]) for table in tables.values()]
    for (first, own), (second, others) in combinations(zip(tables.values(), ways, strict=True), 2):
        shared = own & others
        # Where a third table has just the shared ways, these two are linked through it already.
        if shared and (shared in (own, others) or shared not in ways):
            equal += _margins(cells, first, second, sorted(shared))
    entries = [
        (sign, row, number)
        for row, sides in enumerate(equal)
        for sign, side in zip((1.0, -1.0), sides, strict=True)
        for number in side
    ]
    signs, equations, columns = zip(*entries, strict=True)
    return sparse.csc_array((np.array(signs), (equations, columns)), (len(equal), len(cells)))


def _margins(
    cells: Sequence[TableCell], first: list[int], second: list[int], ways: Sequence[str]
) -> Iterator[tuple[list[int], list[int]]]:
    """The smallest sets of one table's cells that hold the same people as some cells of the other."""
    from scipy.sparse.csgraph import connected_components

    numbers = [*first, *second]
    keys = [[tuple(each[way] for way in ways) for each in cells[number].traits] for number in numbers]
    in_both = {key for own in keys[: len(first)] for key in own} & {key for own in keys[len(first) :] for key in own}
    # The cells whose labels the other table lacks can only be matched all together.
    links = [(node, key) for node, own in enumerate(keys) for key in in_both.intersection(own) or [()]]
    nodes, linked = [node for node, _ in links], len(numbers) + _codes([key for _, key in links])
    graph = sparse.coo_array((np.ones(len(links)), (nodes, linked)), (linked.max() + 1,) * 2)
    sides = defaultdict[int, tuple[list[int], list[int]]](lambda: ([], []))
    for node, component in enumerate(connected_components(graph, directed=False)[1][: len(numbers)]):
        sides[component][node >= len(first)].append(numbers[node])
    yield from (each for each in sides.values() if all(each))


@dataclass(frozen=True)
class Withheld:
    """The cells whose figures are withheld. One choice serves every score, since they all have the same rows."""

    floor: int
    sizes: Mapping[Place, float]
    cells: set[Place]
    by_outcome: set[Place]  # cells of the tables of groups by outcome

    def __contains__(self, place: Place) -> bool:
        return place in self.cells or Place(place.feature, place.group) in self.cells

    def is_small(self, place: Place) -> bool:
        return 0 < self.sizes.get(place, 0) < self.floor

    def groups(self, feature: str) -> set[str]:
        """The feature's groups that are withheld wherever they appear."""
        whole = {place.group for place in self.cells if place.feature == feature and not place.column}
        return whole - {_UNJUDGED_ROWS}

    def unjudged(self, feature: str) -> bool:
        return Place(feature, _UNJUDGED_ROWS) in self.cells

    def error_rates(self, feature: str, group: str) -> bool:
        return any((place.feature, place.group) == (feature, group) for place in self.by_outcome)

    def calibration(self, feature: str, group: str) -> bool:
        """The mean score of a group, less that of its known outcomes, is that of its unknown ones."""
        return Place(feature, group, _BY_OUTCOME, "unknown") in self.by_outcome

    @property
    def an_outcome_in_all_rows(self) -> bool:
        return any(not place.feature for place in self.by_outcome)


class Layout:
    """Reads from the groups' labels which people the features have in common."""

    def __init__(self, data: Data | None, labels: Mapping[str, Iterable[str]], joined: Mapping[str, Mapping[str, str]]):
        self._crossed, self._merges = (data.crossed, data.merge) if data else ({}, {})
        self._joined = joined
        self._labels = {
            match_key(name): set(map(match_key, [*own, *joined.get(name, ())])) for name, own in labels.items()
        }

    def is_crossed(self, feature: str) -> bool:
        return setting_for(feature, self._crossed) is not None

    def traits(self, feature: str, group: str) -> Traits:
        """The combinations of labels that a group holds."""
        if parts := setting_for(feature, self._crossed):
            merged = (setting_for(feature, self._merges) or {}).get(group, [group])
            return [self._split(match_key(label), list(map(match_key, parts))) for label in merged]
        guests = [label for label, host in self._joined.get(feature, {}).items() if host == group]
        return [{match_key(feature): match_key(label)} for label in (group, *guests)]

    def way(self, column: str, levels: Iterable[str]) -> str:
        """The name of a segment's column among the traits. It is a feature's name only if it has the same groups."""
        known = self._labels.get(match_key(column))
        return match_key(column) if known is None or known.issuperset(map(match_key, levels)) else f"\0{column}"

    def _split(self, label: str, parts: Sequence[str]) -> dict[str, str]:
        """A part's own label may hold the sign of a crossing, so the reading with the most known labels is taken."""
        pieces = label.split(CROSSING)
        readings = [
            {part: CROSSING.join(pieces[a:b]) for part, (a, b) in zip(parts, pairwise((0, *cuts, None)), strict=True)}
            for cuts in combinations(range(1, len(pieces)), len(parts) - 1)
        ]
        return max(
            readings,
            key=lambda reading: sum(own in self._labels.get(part, ()) for part, own in reading.items()),
            default=dict.fromkeys(parts, label),
        )


def choose(
    features: Mapping[str, Disparity], data: Data | None, findings: Sequence[Figure | Finding], floor: int
) -> Withheld:
    """Whole groups are chosen first, so that no table of segments can cost a group its figures over all rows."""
    tables = _Tables(features, data, findings, floor)
    subtotals = {
        Place(name, _UNJUDGED_ROWS): [Place(name, group.group) for group in found.groups if not group.is_judged]
        for name, found in features.items()
    }
    groups = list(tables.groups())
    gone = withheld_cells(groups, floor, subtotals)
    settled = [replace(cell, cost=0 if cell.place in gone else math.inf) for cell in groups]

    def within_groups(cells: Iterable[TableCell]) -> list[TableCell]:
        return [replace(cell, cost=0) if Place(*cell.place[:2]) in gone else cell for cell in cells]

    segments, outcomes = within_groups(tables.segments()), within_groups(tables.outcomes())
    return Withheld(
        floor,
        sizes={cell.place: cell.rows for cell in (*groups, *segments)},
        cells=gone | withheld_cells([*settled, *segments], floor, subtotals),
        by_outcome={place for place in withheld_cells([*settled, *outcomes], floor, subtotals) if place.column},
    )


def withheld_losses(by_group: Mapping[str, Sequence[Loss]], layout: Layout, withheld: Withheld) -> set[Place]:
    """The groups whose counts of rows used, filtered and lost are withheld, since one of them is too small."""
    losses = {Place(name, loss.label): loss for name, each in by_group.items() for loss in each}
    gone = {place for place in losses if place in withheld}
    for count in ("used", "filtered", "lost"):
        sizes = {place: getattr(loss, count) or 0 for place, loss in losses.items()}
        cells = []
        for place, rows in sizes.items():
            kind = _UNJUDGED if is_non_answer(place.group) else _JUDGED
            cost = _by_size(kind if layout.is_crossed(place.feature) else kind * _REFERENCE, rows)
            cells.append(TableCell(place, rows, 0 if place in gone else cost, layout.traits(*place[:2])))
        gone |= withheld_cells(cells, withheld.floor, {})
        # That no other group lost a row would say whose the few lost rows are.
        affected = {place.feature for place, rows in sizes.items() if 0 < rows < withheld.floor}
        gone |= {place for place, rows in sizes.items() if place.feature in affected and not rows and count != "used"}
    return gone


def rows_by_outcome(group: Group) -> dict[str, float]:
    """The rows behind each of a group's error rates, and the rows behind neither."""
    if group.deserving is None:
        return {}
    rows = {"deserving": _trials(group.false_denial_rate), "undeserving": _trials(group.false_approval_rate)}
    rows = {outcome: min(count, group.size) for outcome, count in rows.items()}
    known = sum(rows.values()) if group.known_outcomes is None else group.known_outcomes
    return rows | {"unknown": round(group.size - known)}


def _trials(rate: Interval | None) -> float:
    """The rows behind a rate, by inverting Wilson's interval. Under weights that is fewer than the true number."""
    if rate is None:
        return 0
    value, low, high = (rate.value, rate.low, rate.high)
    if value < 0.5:
        value, low, high = 1 - value, 1 - high, 1 - low
    excess = value**2 / (low * high) - 1 if low else math.inf
    return max(1, round(Z_95**2 / excess)) if excess > 0 else math.inf


def _by_size(kind: float, rows: float) -> float:
    return kind * (1 + math.log1p(rows) / 20)


class _Tables:
    """A result's cells, each with what it would cost to withhold."""

    def __init__(
        self, features: Mapping[str, Disparity], data: Data | None, findings: Sequence[Figure | Finding], floor: int
    ) -> None:
        self._features, self._floor = features, floor
        labels = {name: [group.group for group in found.groups] for name, found in features.items()}
        self._layout = Layout(data, labels, {name: found.joined for name, found in features.items()})
        self._raised = {
            (each.sensitive, each.segment, label) for each in findings for label in (each.group, each.against)
        }
        self._uncovered = {
            each.sensitive for each in findings if isinstance(each, Finding) and each.check == "coverage"
        }

    def groups(self) -> Iterator[TableCell]:
        for name, found in self._features.items():
            for group in found.groups:
                cell = self._cell(Place(name, group.group), group, self._rows(group), {})
                yield cell if self._layout.is_crossed(name) else replace(cell, cost=cell.cost and cell.cost + _MARGIN)
            if found.unjudged:
                cost = _WITH_FINDING if name in self._uncovered else _UNJUDGED / 10
                yield TableCell(Place(name, _UNJUDGED_ROWS), found.unjudged.size, cost, [])

    def segments(self) -> Iterator[TableCell]:
        cells = []
        for name, found in self._features.items():
            for column, levels in found.segments.items():
                way = self._layout.way(column, levels)
                for level, segment in levels.items():
                    for group in segment.groups:
                        place = Place(name, group.group, column, level)
                        cells.append((self._cell(place, group, self._rows(group), {way: match_key(level)}), way))
        return _with_totals(cells)

    def outcomes(self) -> Iterator[TableCell]:
        return _with_totals(
            [
                (self._cell(Place(name, group.group, _BY_OUTCOME, kind), group, rows, {_BY_OUTCOME: kind}), _BY_OUTCOME)
                for name, found in self._features.items()
                for group in found.groups
                for kind, rows in rows_by_outcome(group).items()
            ]
        )

    def _rows(self, group: Group) -> float:
        """A resumed audit's rounds have been screened already, and so lack some counts."""
        return self._floor if group.rows is None else group.rows

    def _cell(self, place: Place, group: Group, rows: float, segment: dict[str, str]) -> TableCell:
        where = None if place.column in ("", _BY_OUTCOME) else f"{place.column}={place.level}"
        if group.is_withheld:
            kind = 0.0
        elif (place.feature, where, group.group) in self._raised:
            kind = _WITH_FINDING
        else:
            kind = _REFERENCE if group.reference else _JUDGED if group.is_judged else _UNJUDGED
        traits = [each | segment for each in self._layout.traits(place.feature, group.group)]
        return TableCell(place, rows, _by_size(kind, rows), traits)


def _with_totals(cells: Sequence[tuple[TableCell, str]]) -> Iterator[TableCell]:
    """The cells, each given with its column's way, and their segments' totals, which are given up only if need be."""
    totals = defaultdict[tuple[Place, str], dict[str, float]](lambda: defaultdict(float))
    for cell, way in cells:
        totals[Place("", "", cell.place.column, cell.place.level), way][cell.place.feature] += cell.rows
        yield cell
    for (place, way), by_feature in totals.items():
        rows = round(max(by_feature.values()), 2)  # shares add up to a whole number but for round-off
        yield TableCell(place, rows, _by_size(_MARGIN, rows), [{way: match_key(place.level)}])
