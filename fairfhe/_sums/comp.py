"""Comp's view of the holder. A pooled table and split data each have a source, and no job knows which it has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd

from .._errors import PeerError
from .._protocol.questions import Facts, Question, RowFacts, ScoreQuestion, VectorShape
from .._report.record import Protections
from .._tables.columns import Column
from .._tables.table import Table
from .._types import Bools, Floats, Ints
from .vectors import Matrix

F = TypeVar("F")


@dataclass(frozen=True)
class RowOffer:
    """Comp's rows, as it offers them to the holder."""

    table: Table
    sensitive: Mapping[str, Column]
    filters: Sequence[str]  # the columns of data.only that Comp has applied
    eligible: Bools  # the rows that pass them
    complete: Bools  # the rows that have every sensitive value
    tests_follow: bool  # whether a test file is offered next
    segments: Sequence[str]  # the columns of [segments] that Comp holds


@dataclass(frozen=True)
class RowReply:
    """The holder's facts on an offer. The fields after them are for split data."""

    positions: Ints  # in Comp's table, of the rows that the facts' bits stand for
    facts: RowFacts
    notes: Sequence[str] = ()
    digest: str | None = None  # of ML's file
    counts: Mapping[str, int | float] = field(default_factory=dict)  # more fields of RowCounts
    warnings: Sequence[str] = ()

    def marked(self, bits: bytes) -> Bools:
        return np.unpackbits(np.frombuffer(bits, np.uint8), count=len(self.positions)).astype(bool)


@dataclass(frozen=True, eq=False)
class CompColumns:
    """Columns that only Comp may see, with a row for each person. A source encrypts one such set at most once."""

    matrix: Matrix

    @property
    def count(self) -> int:
        return int(self.matrix.shape[1])


@dataclass(frozen=True)
class Reply:
    """The facts of an answer, and the sums of each named set of vectors.

    A table of sums has a row for each vector, and a column for each of Comp's columns.
    """

    facts: Facts | None
    sums: Mapping[str, pd.DataFrame]
    against: Mapping[str, str] = field(default_factory=dict)  # the set of columns behind each table
    noise: Mapping[str, Floats] = field(default_factory=dict)  # how far each sum may be off, if it was encrypted

    @classmethod
    def of(cls, facts: Facts | None, sums: Sequence[tuple[VectorShape, Floats]]) -> "Reply":
        tables = {shape.name: pd.DataFrame(values, list(shape.labels) or None) for shape, values in sums}
        return cls(facts, tables, {shape.name: shape.against for shape, _ in sums})

    def facts_of(self, kind: type[F]) -> F:
        if not isinstance(self.facts, kind):
            raise PeerError("ML answered another question than the one that was asked.")
        return self.facts

    def __getitem__(self, name: str) -> Floats:
        if name not in self.sums:
            raise PeerError(f"ML's answer lacks the sums of {name!r}.")
        return self.sums[name].to_numpy()


@dataclass(frozen=True)
class GroupFit:
    """A regression on the holder's controls and Comp's groups, over the rows that have every control.

    A linear one is of what the controls leave of the score, over its weighted root mean square. A logistic one is of
    approval, and its controls' coefficients have a meaning only to the source that fitted it.
    """

    logistic: bool
    groups: Floats  # a row for each person
    kept: Bools  # the rows that weigh in the fit
    coef: Floats  # of the controls, and then of the groups
    inverse: Floats  # the groups' columns of the inverse Hessian, with rows in the order of `coef`
    classical_variances: Floats  # of the groups' coefficients; infinite where there is no optimum

    @property
    def terms(self) -> int:
        """The number of controls."""
        return len(self.coef) - int(self.groups.shape[1])


class SumSource(ABC):
    """The source from which a job gets the holder's rows and its sums by group."""

    smallest_group: int  # that may be summed; the sums of a smaller one would be close to the holder's rows
    reliable_digits: int  # of a statistic that is computed from the sums

    @abstractmethod
    def offer(self, rows: RowOffer, *, testing: bool) -> RowReply:
        """Has the holder choose among these rows. An audit's test file is offered second, with `testing`."""

    @abstractmethod
    def ask(self, question: Question, columns: Mapping[str, CompColumns]) -> Reply:
        """The sums of those of the answer's vectors whose set of columns is given."""

    def ask_each(self, question: Question, features: Sequence[Mapping[str, CompColumns]]) -> list[Reply]:
        """The reply for each sensitive feature's sets of columns. A source may go through the vectors once for all."""
        return [self.ask(question, columns) for columns in features]

    @abstractmethod
    def regress_approvals(self, score: ScoreQuestion, groups: Floats, weights: Floats, kept: Bools) -> GroupFit:
        """The logistic regression of approval in the `kept` rows, whose groups' coefficients are log odds ratios.

        `groups` has the rows that have every control, and `weights` is each column's weighted sum of squares.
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

    def require_private(self, sensitive: Mapping[str, Column]) -> None:  # noqa: B027 - a pooled table has no secrets
        """Refuses rows that would give either party's values to the other."""

    def require_room(self, columns: Sequence[CompColumns]) -> None:  # noqa: B027 - plain columns have no limit
        """Refuses, before any is encrypted, more columns than a job may send."""

    def has_room_for(self, columns: CompColumns) -> bool:
        """Whether these columns can be asked for, beside those that `require_room` was given."""
        return True

    def start(self) -> None:  # noqa: B027 - a pooled table needs no keys
        """Does what must come before the first question."""
