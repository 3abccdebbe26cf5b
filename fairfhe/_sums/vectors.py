"""The holder's answer to a question: plain facts, and named vectors that have an entry for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from .._protocol.questions import Facts, VectorShape
from .._stats.blocks import LazyMatrix
from .._types import Floats, Ints

Matrix = Floats | sparse.csr_array


@dataclass(frozen=True)
class Vectors:
    """A named set of vectors, which are the columns of `matrix`."""

    name: str
    against: str  # the set of Comp's columns that they are multiplied by
    matrix: Matrix | LazyMatrix
    labels: tuple[str, ...] = ()

    @classmethod
    def labelled(cls, name: str, against: str, vectors: Mapping[str, Floats]) -> "Vectors":
        return cls(name, against, np.column_stack(list(vectors.values())), tuple(vectors))

    @property
    def shape(self) -> VectorShape:
        return VectorShape(name=self.name, against=self.against, count=self.matrix.shape[1], labels=self.labels)

    def sums(self, columns: Matrix) -> Floats:
        """The plain sums, with a row for each vector and a column for each of Comp's."""
        if isinstance(self.matrix, LazyMatrix):
            return self.matrix.sums(dense(columns))
        return dense(cast(Matrix, columns.T @ self.matrix)).T


@dataclass(frozen=True)
class Answer:
    facts: Facts | None
    vectors: Sequence[Vectors]
    rows: int  # that the sums are taken over


def dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def indicators(codes: Ints) -> sparse.csr_array:
    """A column for each code, in types so narrow that a row takes nine bytes."""
    starts = np.arange(len(codes) + 1, dtype=np.int32)
    ones = np.ones(len(codes), np.int8)
    return sparse.csr_array((ones, codes.astype(np.int32), starts), (len(codes), int(codes.max()) + 1))
