"""Comp's view of the holder. A pooled table and split data each have a source, and no job knows which it has.

The holder names the rows, and Comp lays its columns out in their order. Each side puts zeros where it has no use for a
row, so neither learns which rows the other uses. Even a group's size is a sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd

from .._errors import PeerError
from .._records.report import Protections
from .._stats.blocks import Matrix
from .._tables.table import Table
from .._types import Bools, Floats, Ints
from .questions import ControlFacts, Facts, Question, ScoreQuestion, VectorShape, Workload
from .vectors import ColumnSet, VectorName

F = TypeVar("F")


@dataclass(frozen=True)
class NamedRows:
    """The rows of one of the holder's files."""

    positions: Ints  # of each in Comp's table, or −1 where Comp lacks it
    read: int | None = None  # the rows in ML's file, with those that have no id
    digest: str | None = None  # of ML's file
    keyed: Bools | None = None  # the rows of Comp's table that have an id


@dataclass(frozen=True)
class Holdings:
    """What the holder says of its files, before any sum."""

    files: Sequence[NamedRows]  # the main one, and any test file
    floor: int  # the fewest people that a figure may describe
    workload: Workload
    noise: float = 0.0  # the variance that ML's randomised copy adds to each row's score
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class CompColumns:
    """Columns that only Comp may see, with a row for each that the holder named. A source encrypts a set only once."""

    matrix: Matrix
    spare: int = 0  # further columns that it could have had, had Comp's file held other values

    @property
    def count(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def width(self) -> int:
        return self.count + self.spare


@dataclass(frozen=True)
class Summed:
    """The sums of one set of vectors, with a row for each vector and a column for each of Comp's columns."""

    shape: VectorShape
    values: Floats
    noise: Floats  # how far each may be off

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, list(self.shape.labels) or None)


class Sums:
    """The sums of an answer's vectors by one set of columns."""

    def __init__(self, summed: Sequence[Summed]) -> None:
        self._by_name: dict[VectorName, dict[str, Summed]] = {}
        for each in summed:
            self._by_name.setdefault(each.shape.name, {})[each.shape.part] = each

    def __contains__(self, name: VectorName) -> bool:
        return name in self._by_name

    def parts(self, name: VectorName) -> Mapping[str, Summed]:
        return self._by_name.get(name, {})

    def of(self, name: VectorName, part: str | int = "") -> Summed:
        if str(part) not in self.parts(name):
            raise PeerError(f"ML's answer lacks the sums of {name.value!r}.")
        return self._by_name[name][str(part)]

    def __getitem__(self, name: VectorName) -> Floats:
        return self.of(name).values

    def times(self, mixing: Floats) -> "Sums":
        """The sums by other columns, which are these times `mixing`."""
        summed = (each for parts in self._by_name.values() for each in parts.values())
        return Sums([Summed(each.shape, each.values @ mixing, each.noise @ np.abs(mixing)) for each in summed])


@dataclass(frozen=True)
class Reply:
    """The facts of an answer, and its sums by each set of columns."""

    facts: Facts | None
    sums: Mapping[ColumnSet, Sums] = field(default_factory=dict)

    @property
    def by_groups(self) -> Sums:
        return self.sums[ColumnSet.GROUPS]

    def facts_of(self, kind: type[F]) -> F:
        if not isinstance(self.facts, kind):
            raise PeerError("ML answered another question than the one that was asked.")
        return self.facts


@dataclass(frozen=True)
class Cells:
    """The holder's rows in cells, within each of which every one of Comp's regressors is constant."""

    columns: CompColumns
    mixing: Floats  # which turns those columns into the cells' indicators
    regressors: Floats  # with a row for each cell
    kept: Bools  # the cells that weigh in the fit
    reported: Bools  # the regressors whose figures will be shown
    controls: ControlFacts
    rows: int


@dataclass(frozen=True)
class Regressors:
    """Comp's columns in a regression, with a row for each that the holder named."""

    columns: Floats
    most: int  # that there could have been, which is all that the holder may learn of their number
    disjoint: bool  # whether no two can meet in a row
    cells: Cells | None = None  # if every row's group is certain


@dataclass(frozen=True)
class GroupFit:
    """A regression on the holder's controls and Comp's groups.

    A linear one is of what the controls leave of the score, over its weighted root mean square. A logistic one is of
    approval, and its controls' coefficients have a meaning only to the source that fitted it.
    """

    logistic: bool
    groups: Regressors
    kept: Bools  # the rows that weigh in the fit, if the holder uses them
    coef: Floats  # of the controls, and then of the groups
    inverse: Floats  # the groups' columns of the inverse Hessian, with rows in the order of `coef`
    classical_variances: Floats  # of the groups' coefficients; infinite where there is no optimum

    @property
    def terms(self) -> int:
        """The number of controls."""
        return len(self.coef) - int(self.groups.columns.shape[1])


class SumSource(ABC):
    """The source from which a job gets the holder's rows and its sums by group."""

    reliable_digits: int  # of a statistic that is computed from the sums

    @abstractmethod
    def comps_own(self, names: Sequence[str], table: Table) -> list[str]:
        """The filters or segments, of these, that Comp sees to itself. The holder has the others."""

    @abstractmethod
    def open(self, tables: Sequence[Table]) -> Holdings:
        """Has the holder read its files, and finds their rows in Comp's: the main table, and any test file."""

    @abstractmethod
    def ask(self, question: Question, columns: Mapping[ColumnSet, CompColumns]) -> Reply:
        """The sums of the answer's vectors by each of these sets of columns that they meet."""

    @abstractmethod
    def regress_approvals(self, score: ScoreQuestion, groups: Regressors, weights: Floats, kept: Bools) -> GroupFit:
        """The logistic regression of approval in the `kept` rows, whose groups' coefficients are log odds ratios.

        `weights` is each column's weighted sum of squares.
        """

    @abstractmethod
    def sandwich_variances(self, score: ScoreQuestion, fit: GroupFit, chosen: Ints, clusters: int | None) -> Floats:
        """The sandwich variance of each chosen group's coefficient, with no small-sample factor.

        `clusters` is the number in the holder's facts, if the errors are clustered.
        A logistic fit must be the last that `regress_approvals` gave.
        """

    def protections(self) -> Protections | None:
        """What protected the holder's rows, if the holder is another party."""
        return None

    def require_room(self, columns: Sequence[CompColumns]) -> None:  # noqa: B027 - plain columns have no limit
        """Refuses more columns than a job may send."""
