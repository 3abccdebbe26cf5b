"""The holder's answer to a question: plain facts, and named vectors that have an entry for each row that it uses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from .._protocol.questions import Facts, VectorShape
from .._protocol.vectors import VectorName
from .._stats.blocks import LazyColumns, LazyMatrix, LazyRows, Matrix, dense, side_by_side
from .._types import Floats, Ints


@dataclass(frozen=True)
class Vectors:
    """A named set of vectors, which are the columns of `matrix`."""

    name: VectorName
    matrix: Matrix | LazyMatrix
    labels: tuple[str, ...] = ()
    part: str | int = ""

    @classmethod
    def labelled(cls, name: VectorName, vectors: Mapping[str, Floats], part: str | int = "") -> "Vectors":
        rows = len(next(iter(vectors.values())))
        return cls(name, LazyColumns(rows, [each.__getitem__ for each in vectors.values()]), tuple(vectors), part)

    @classmethod
    def computed(cls, name: VectorName, rows: int, terms: Callable[[slice], Mapping[str, Floats]]) -> "Vectors":
        """Labelled vectors that take no memory. `terms` computes some rows of each, whenever they are read."""
        matrix = LazyRows(rows, lambda some: side_by_side(list(terms(some).values())))
        return cls(name, matrix, tuple(terms(slice(0, 1))))

    @property
    def shape(self) -> VectorShape:
        return VectorShape(name=self.name, part=str(self.part), count=self.matrix.shape[1], labels=self.labels)

    def sums(self, columns: Matrix) -> Floats:
        """The plain sums, with a row for each vector and a column for each of Comp's."""
        if isinstance(self.matrix, LazyMatrix):
            return self.matrix.sums(columns)
        return dense(cast(Matrix, columns.T @ self.matrix)).T


@dataclass(frozen=True)
class Answer:
    facts: Facts | None
    vectors: Sequence[Vectors]


def indicators(codes: Ints, count: int | None = None) -> sparse.csr_array:
    """A column for each code, in types so narrow that a row takes nine bytes. A negative code has no column."""
    coded = codes >= 0
    starts = np.append(0, np.cumsum(coded)).astype(np.int32)
    ones = np.ones(starts[-1], np.int8)
    shape = len(codes), int(codes.max()) + 1 if count is None else count
    return sparse.csr_array((ones, codes[coded].astype(np.int32), starts), shape)
