"""Who belongs to which group of each sensitive feature, for certain or with a probability.

A `Membership` has one feature's groups in Comp's file. `GroupColumns` lays them all out on the holder's rows, as the
columns by which its vectors are summed. A `Grouping` has the groups that those sums then show to be large enough.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .. import parity
from .._errors import InputError
from .._protocol.questions import indicators
from .._protocol.source import CompColumns
from .._scenario.settings import Parity
from .._stats.arrays import labels
from .._stats.figures import position_of
from .._stats.labels import (
    PROTECTED_AGE,
    SMALL_GROUPS,
    is_comparator,
    is_non_answer,
    names_a_minority_share,
    names_an_age,
)
from .._tables.columns import MISSING, Column, Levels, Numbers, Shares, as_series
from .._types import Bools, Floats, Ints
from .encoding import EVERYONE_ELSE, as_shares

RowLabels: TypeAlias = "pd.Series[Any]"  # each row's label

_FEWEST = re.compile(rf"(under |<).*|0|no?|false|{EVERYONE_ELSE}")  # the label of the lowest group
_MOST_CODES = 20  # HMDA has 18 for race

_GROUPED, _UNGROUPED, _FILTERED = range(3)
COUNT_PLACES = 4  # far above the noise of an encrypted sum


def is_age(name: str, values: Floats) -> bool:
    """Whether the column is named as an age, and 62 divides its values."""
    return names_an_age(name) and bool(values.min() < PROTECTED_AGE <= values.max())


def values_are_groups(name: str, values: Floats) -> bool:
    """Whether a number has two values, or a few whole ones that stand for groups."""
    distinct = pd.unique(values)
    return len(distinct) <= 2 or (
        len(distinct) <= _MOST_CODES and not (distinct % 1).any() and not is_age(name, values)
    )


def groups_of(column: Column, training: Column, settings: Parity) -> RowLabels:
    """Levels, or a few values, as they are. Another number is cut as the scenario says: else at 62 or the median."""
    at = settings.cuts.get(column.name)
    if isinstance(column, Levels) or isinstance(training, Levels):
        if at is not None:
            raise InputError(f"Column {column.name!r} holds levels, not numbers, so it cannot be cut at {at:g}.")
        return as_series(column)
    groups = _cut(column, training.quantities, at)
    if not column.states:
        return groups
    labels = list(map(label_of_code, column.states.levels))
    codes = np.where(column.states.present, len(groups.cat.categories) + column.states.codes, groups.cat.codes)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index([*groups.cat.categories, *labels])))


def label_of_code(code: str) -> str:
    """The group of the rows in which a number has this code."""
    return MISSING if code == MISSING else f"{MISSING} ({code})"


def _cut(column: Numbers, training: Floats, at: float | None) -> RowLabels:
    """Rows with no quantity get no group."""
    if at is None and values_are_groups(column.name, training):
        return as_series(column).astype("category").cat.rename_categories(lambda value: f"{value:.15g}")
    if at is None and is_age(column.name, training):
        at = PROTECTED_AGE
    if at is None:
        at = max(float(np.median(training)), float(training[training > training.min()].min()))  # both sides get rows
    return parity.cut(np.nan_to_num(column.values), at).mask(np.isnan(column.values))


def is_plain_number(column: Column) -> bool:
    """Whether it is a number in every row. One with codes or missing values can only be tested by its groups."""
    return isinstance(column, Numbers) and not column.states


@dataclass(frozen=True)
class Membership:
    """The groups in all of Comp's file. No filter and no loss of rows, on either side, moves a cut or a rank."""

    feature: str
    names: list[str]  # of the groups
    positions: Ints  # of the rows that have a value
    matrix: sparse.csr_array  # a row for each of those, and a column for each group
    probabilistic: bool
    reference: str | None
    tested: "pd.Series[Any] | pd.DataFrame"  # what the parity test takes, which may be a number as it is
    is_number: bool = False  # even if it is tested by its groups
    cut_at_median: bool = False  # whether a number that is no age was cut so, for want of a stated cut
    ages: Floats | None = None  # if it is a number that is named as one. A code is NaN
    rare: tuple[str, ...] = ()  # the labels behind its group SMALL_GROUPS
    unrecognised: frozenset[str] = frozenset()  # the labels that may be no group of people

    @classmethod
    def of_labels(cls, feature: str, positions: Ints, groups: RowLabels, reference: str | None) -> "Membership":
        codes, names = labels(groups, feature)
        return cls(feature, names, positions, indicators(codes).astype(float), False, reference, groups)

    def __post_init__(self) -> None:
        if self.reference is not None:
            position_of(self.reference, self.names)  # refuses one that is misspelt

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(self.matrix.sum(axis=0))

    def with_rare_joined(self, floor: int) -> "Membership":
        """The same with one group for all labels that under `floor` rows have. However many, they take one column."""
        is_rare = self.sizes < floor
        if self.probabilistic or not is_rare.any():
            return self
        rare = tuple(compress(self.names, is_rare))
        names = [*compress(self.names, ~is_rare), SMALL_GROUPS]
        joining = indicators(np.where(is_rare, len(names) - 1, np.cumsum(~is_rare) - 1))
        if self.reference is not None and is_rare[position_of(self.reference, self.names)]:
            raise InputError(f"The reference group {self.reference!r} has under {floor} rows.")
        return replace(self, names=names, matrix=self.matrix @ joining, rare=rare)

    @property
    def number(self) -> Floats | None:
        """The feature's own values, if it is a number that varies."""
        is_number = isinstance(self.tested, pd.Series) and pd.api.types.is_float_dtype(self.tested)
        return self.tested.to_numpy(float) if is_number and np.ptp(self.tested) else None


Memberships = Mapping[str, Membership]  # by sensitive feature


def memberships_of(columns: Mapping[str, Column], training: Mapping[str, Column], settings: Parity) -> Memberships:
    return {name: _membership(column, training[name], settings) for name, column in columns.items()}


def _membership(column: Column, training: Column, settings: Parity) -> Membership:
    """The groups of a column, cut where that of the `training` file says."""
    reference, positions = settings.reference.get(column.name), np.flatnonzero(column.present)
    column = as_compared(column.take(positions), training, settings)
    if isinstance(column, Shares):
        matrix, tested = sparse.csr_array(column.values), pd.DataFrame(column.values, columns=column.levels)
        return Membership(column.name, list(column.levels), positions, matrix, True, reference, tested)
    found = Membership.of_labels(column.name, positions, groups_of(column, training, settings), reference)
    if not isinstance(training, Numbers):
        return found
    if isinstance(column, Numbers) and len(training.quantities) and is_age(column.name, training.quantities):
        found = replace(found, ages=column.values)
    has_cut = column.name in settings.cuts
    if not has_cut and values_are_groups(column.name, training.quantities) and len(found.names) > 2:
        return found
    at_median = not (has_cut or names_an_age(column.name) or values_are_groups(column.name, training.quantities))
    tested_as = as_series(column) if is_plain_number(column) else found.tested
    return replace(found, tested=tested_as, is_number=True, cut_at_median=at_median)


def as_compared(column: Column, training: Column, settings: Parity) -> Column:
    """The column, or one share if it lies between 0 and 1. Cut at its median, a share would hide the gap."""
    if not isinstance(training, Numbers) or column.name in settings.cuts:
        return column
    values = training.quantities
    if len(pd.unique(values)) <= 2 or values.min() < 0 or values.max() > 1:
        return column
    shares = as_shares(column.name, as_series(column).to_numpy(float)[:, None], [column.name])
    return shares.with_missing_as_level()


class GroupColumns:
    """Comp's groups in the rows that the holder named.

    The first column marks the rows that have a group for every feature. The others are the rest, which is in no group.
    The next column marks those, and where the settings have a filter, a third sets apart those that Comp filters out.
    A feature's largest group needs no column, since it is what its other groups leave of the first.

    A *mixing* has a row for each of these columns. It turns them, and so any sums by them, into other columns.
    """

    def __init__(
        self, memberships: Memberships, positions: Ints, passing: Bools, complete: Bools, *, has_filter: bool
    ) -> None:
        """`positions` has each row's place in Comp's file, or −1. The marks are for the rows of that file."""
        self.memberships, self.positions, self._file_rows = memberships, positions, len(passing)
        self.offered = passing & complete
        self.grouped = self.marked(self.offered)
        kinds = np.select([self.grouped, self.marked(~passing)], [_GROUPED, _FILTERED], _UNGROUPED)
        count = 3 if has_filter else 2
        blocks = [indicators(kinds, count).astype(float)]
        identity = np.eye(count + sum(len(each.names) - 1 for each in memberships.values()))
        self.of_grouped, self.of_ungrouped = identity[_GROUPED], identity[_UNGROUPED]
        self.of_rest = identity[_UNGROUPED:count].sum(axis=0)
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
        fewest = [name for name in self.names if _FEWEST.fullmatch(name.casefold())]
        if fewest and self.membership.reference is None and names_a_minority_share(self.membership.feature):
            return fewest[0]  # the places with the fewest minority residents, though they may have fewer rows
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
