"""Which cells of some linked tables to withhold, so that no small set of people follows from the others by subtraction.

This is complementary cell suppression by linear programming. A *move* changes the cells' sizes and keeps every sum
between the tables true. If a move fills a small cell up to the floor, makes no cell negative and touches no shown cell,
then it changes the size of every small set that holds that cell, so no such set is a sum of shown cells. For each small
cell the cheapest move is found, and the cells that it touches are withheld. In a table of two ways that is a maximum
flow, but a crossed feature within segments has three ways or more.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._types import Bools, Floats, Ints

_REWARD = 1e8  # for each row that a move brings to the small cell. It is far above any cost
_NEGLIGIBLE = 1e-6  # of a row
_NEAR_LEVELS = 6  # of a column, in which a move is sought first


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
