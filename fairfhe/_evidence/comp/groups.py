"""The groups of every sensitive feature, as one set of columns by which the holder's vectors are summed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._errors import InputError
from ..._stats.figures import position_of
from ..._stats.labels import SMALL_GROUPS, is_comparator, is_non_answer
from ..._sums.comp import CompColumns
from ..._sums.vectors import indicators
from ..._types import Bools, Floats, Ints
from .membership import Membership, Memberships

_GROUPED, _FILTERED, _UNGROUPED = _KINDS = range(3)
COUNT_PLACES = 4  # far above the noise of an encrypted sum


class GroupColumns:
    """Comp's groups in the rows that the holder named.

    The first three columns mark the rows that have a group for every feature, those that Comp filters out, and the
    others. The last two kinds are the rest, which is in no group. A feature's largest group needs no column, since it
    is what its other groups leave of the first.

    A *mixing* has a row for each of these columns. It turns them, and so any sums by them, into other columns.
    """

    def __init__(self, memberships: Memberships, positions: Ints, passing: Bools, complete: Bools) -> None:
        """`positions` has each row's place in Comp's file, or −1. The marks are for the rows of that file."""
        self.memberships, self.positions, self._file_rows = memberships, positions, len(passing)
        self.offered = passing & complete
        self.grouped = self.marked(self.offered)
        kinds = np.select([self.grouped, self.marked(~passing)], [_GROUPED, _FILTERED], _UNGROUPED)
        blocks = [indicators(kinds, len(_KINDS)).astype(float)]
        identity = np.eye(len(_KINDS) + sum(len(each.names) - 1 for each in memberships.values()))
        self.of_grouped, self.of_filtered, self.of_ungrouped = identity[: len(_KINDS)]
        self.of_rest = self.of_filtered + self.of_ungrouped
        self.mixings: dict[str, Floats] = {}
        for name, membership in memberships.items():
            start, largest = sum(block.shape[1] for block in blocks), int(membership.sizes.argmax())
            others = np.delete(np.arange(len(membership.names)), largest)
            blocks.append(self.placing(membership.positions) @ membership.matrix[:, others])
            own = identity[:, start : start + len(others)]
            self.mixings[name] = np.insert(own, largest, self.of_grouped - own.sum(axis=1), axis=1)
        self.columns = CompColumns(sparse.csr_array(sparse.hstack(blocks)))

    def marked(self, in_file: Bools) -> Bools:
        """Marks on the rows of Comp's file, in the holder's order. A row that Comp lacks has none."""
        return np.asarray(np.append(in_file, False)[self.positions])

    def places_among(self, positions: Ints, rows: Bools | None = None) -> Ints:
        """Each grouped row's place among these positions in Comp's file, or that of each of `rows`. Else −1."""
        places = np.full(self._file_rows + 1, -1)
        places[positions] = np.arange(len(positions))
        return np.where(self.grouped if rows is None else rows, places[self.positions], -1)

    def placing(self, positions: Ints, rows: Bools | None = None) -> sparse.csr_array:
        """The matrix that puts values at those positions in the holder's order, with zeros in the other rows."""
        return indicators(self.places_among(positions, rows), len(positions))


def hosts_of(names: Sequence[str], sizes: Floats, floor: int) -> dict[str, str]:
    """The group that each one of under `floor` people joins, so that no figure describes them alone.

    That is a group of non-answers, if there is one. Else they make a group of their own, if together they are enough.
    Else they join the smallest group, which keeps its name.
    """
    small = [name for name, size in zip(names, sizes, strict=True) if 0 < size < floor]
    large = {name: size for name, size in zip(names, sizes, strict=True) if size >= floor}
    hosts = [name for name in large if is_non_answer(name)]
    if not hosts and (not large or sizes[sizes < floor].sum() >= floor):
        return dict.fromkeys(small, SMALL_GROUPS)
    return dict.fromkeys(small, min(hosts or large, key=large.__getitem__))


def joining_of(names: Sequence[str], sizes: Floats, hosts: dict[str, str]) -> tuple[list[str], Floats]:
    """The groups that remain, and the matrix that adds the sums of all into theirs. An empty group is dropped."""
    own = [name for name, size in zip(names, sizes, strict=True) if size > 0 and name not in hosts]
    remaining = list(dict.fromkeys([*own, *hosts.values()]))
    joining = [[hosts.get(name, name) == group for group in remaining] for name in names]
    return remaining, np.array(joining, float).reshape(len(names), len(remaining))


@dataclass(frozen=True)
class Groups:
    """One feature's groups, in the rows that both sides use."""

    layout: GroupColumns
    membership: Membership
    names: list[str]
    sizes: Floats
    undecided: Floats  # further applications, which were neither approved nor denied
    hosts: dict[str, str]  # of the groups that were too small
    joining: Floats  # a row for each of the membership's groups, and a column for each of these
    rest: int  # the holder's rows that are in no group
    floor: int

    @cached_property
    def mixing(self) -> Floats:
        return self.layout.mixings[self.membership.feature] @ self.joining

    @property
    def unrecognised(self) -> list[str]:
        return [name for name in self.names if name in self.membership.unrecognised]

    @property
    def reference(self) -> str | None:
        """The stated reference or, beside labels that are not recognised, the largest group that is."""
        if self.membership.reference is not None or not self.unrecognised:
            return self.membership.reference
        sizes = dict(zip(self.names, self.sizes, strict=True))
        return max(sizes, key=lambda name: (is_comparator(name) and name not in self.unrecognised, sizes[name]))

    @property
    def joined(self) -> dict[str, str]:
        """The group that each label of too few people is part of."""
        return self.hosts | dict.fromkeys(self.membership.rare, self.hosts.get(SMALL_GROUPS, SMALL_GROUPS))

    @property
    def rows(self) -> int:
        return round(float(self.sizes.sum()))

    def matrix(self, mixing: Floats | None = None) -> Floats:
        """The groups' own columns, or those of another mixing. They are dense, and so are not kept."""
        return np.asarray(self.layout.columns.matrix @ (self.mixing if mixing is None else mixing))


@dataclass(frozen=True)
class Grouping:
    """The groups of every feature, in the training rows or in the test rows."""

    layout: GroupColumns
    features: dict[str, Groups]
    rows: int  # that have a group
    rest: int

    @classmethod
    def of(
        cls, layout: GroupColumns, counts: Floats, undecided: Floats, floor: int, crossed: Collection[str]
    ) -> "Grouping":
        """`counts` has the number of these rows in each column, and `undecided` that of the further applications.

        The cells of a `crossed` feature stay apart. Its parts would give a joined one back, so the report withholds it.
        """
        rows, rest, features = round(counts @ layout.of_grouped), round(counts @ layout.of_rest), {}
        if rows < floor:
            raise InputError(f"Under {floor} rows can be used, and no figure may describe so few people.")
        for name, membership in layout.memberships.items():
            sizes = (counts @ layout.mixings[name]).round(COUNT_PLACES)
            hosts = {} if name in crossed else hosts_of(membership.names, sizes, floor)
            reference = membership.reference
            if reference is not None and sizes[position_of(reference, membership.names)] < floor:
                raise InputError(f"The reference group {reference!r} has under {floor} rows that can be used.")
            names, joining = joining_of(membership.names, sizes, hosts)
            others = undecided @ layout.mixings[name] @ joining
            features[name] = Groups(layout, membership, names, sizes @ joining, others, hosts, joining, rest, floor)
        return cls(layout, features, rows, rest)
