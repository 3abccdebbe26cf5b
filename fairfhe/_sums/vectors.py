"""The holder's answer to a question: plain facts, and named vectors that have an entry for each row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from .._protocol.questions import Facts, VectorShape
from .._stats.blocks import LazyColumns, LazyMatrix, LazyRows, side_by_side
from .._stats.blocks import Matrix as Matrix
from .._stats.blocks import dense as dense
from .._types import Floats, Ints


@dataclass(frozen=True)
class Vectors:
    """A named set of vectors, which are the columns of `matrix`."""

    name: str
    against: str  # the set of Comp's columns that they are multiplied by
    matrix: Matrix | LazyMatrix
    labels: tuple[str, ...] = ()

    @classmethod
    def labelled(cls, name: str, against: str, vectors: Mapping[str, Floats]) -> "Vectors":
        rows = len(next(iter(vectors.values())))
        return cls(name, against, LazyColumns(rows, [each.__getitem__ for each in vectors.values()]), tuple(vectors))

    @classmethod
    def computed(cls, name: str, against: str, rows: int, terms: Callable[[slice], Mapping[str, Floats]]) -> "Vectors":
        """Labelled vectors that take no memory. `terms` computes some rows of each, whenever they are read."""
        matrix = LazyRows(rows, lambda some: side_by_side(list(terms(some).values())))
        return cls(name, against, matrix, tuple(terms(slice(0, 1))))

    @property
    def shape(self) -> VectorShape:
        return VectorShape(name=self.name, against=self.against, count=self.matrix.shape[1], labels=self.labels)

    def sums(self, columns: Matrix) -> Floats:
        """The plain sums, with a row for each vector and a column for each of Comp's."""
        if isinstance(self.matrix, LazyMatrix):
            return self.matrix.sums(columns)
        return dense(cast(Matrix, columns.T @ self.matrix)).T


@dataclass(frozen=True)
class Answer:
    facts: Facts | None
    vectors: Sequence[Vectors]
    rows: int  # that the sums are taken over


def indicators(codes: Ints) -> sparse.csr_array:
    """A column for each code, in types so narrow that a row takes nine bytes."""
    starts = np.arange(len(codes) + 1, dtype=np.int32)
    ones = np.ones(len(codes), np.int8)
    return sparse.csr_array((ones, codes.astype(np.int32), starts), (len(codes), int(codes.max()) + 1))
