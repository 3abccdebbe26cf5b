"""Matrices with a row for each person, which are read a block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._types import Floats

ROWS_AT_ONCE = 4096  # a block of some tens of columns then stays in the processor's cache
ENTRIES_AT_ONCE = 32_768  # the same for work on one column at a time

Matrix = Floats | sparse.csr_array
ByRows = Callable[[slice], Floats]  # computes some rows of a vector or a matrix


def dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def row_blocks(rows: int, at_once: int = ROWS_AT_ONCE) -> Iterator[slice]:
    for start in range(0, rows, at_once):
        yield slice(start, start + at_once)


def formed(rows: int, block_of: ByRows, at_once: int = ROWS_AT_ONCE) -> Floats:
    """The whole array, made with no temporary that is larger than a block."""
    whole = np.empty((rows, *block_of(slice(0, 1)).shape[1:]))
    for some in row_blocks(rows, at_once):
        whole[some] = block_of(some)
    return whole


def summed(rows: int, sum_of: Callable[[slice], ArrayLike], at_once: int = ROWS_AT_ONCE) -> Floats:
    """The total of what `sum_of` gives for each block."""
    return np.asarray(sum(np.asarray(sum_of(some)) for some in row_blocks(rows, at_once)))


def gram(rows: int, block_of: ByRows, at_once: int = ROWS_AT_ONCE) -> Floats:
    """The products of a matrix's columns in pairs."""
    blocks = (block_of(some) for some in row_blocks(rows, at_once))
    return np.asarray(sum(block.T @ block for block in blocks))


def side_by_side(pieces: Sequence[Floats]) -> Floats:
    """Vectors and matrices as one matrix. Each column is contiguous, which makes a narrow one quicker to work on."""
    transposed = [np.atleast_2d(piece.T) for piece in pieces]
    joined = np.empty((sum(map(len, transposed)), len(pieces[0])))
    return np.concatenate(transposed, out=joined).T


class LazyMatrix(ABC):
    """A matrix that is too large to form whole. `matrix[rows, columns]` computes the block at two slices."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def __getitem__(self, part: tuple[slice, slice]) -> Floats: ...

    def piece(self, rows: slice, columns: slice) -> "Floats | LazyMatrix":
        """A block in the form that is shortest to send to another process."""
        return self[rows, columns]

    def sums(self, columns: Matrix) -> Floats:
        """The transposed matrix times `columns`."""
        sums = np.zeros((self.shape[1], columns.shape[1]))
        for rows in self._row_blocks():
            sums += self[rows, :].T @ dense(columns[rows])
        return sums

    def lengths(self) -> Floats:
        """The length of each column."""
        lengths = np.zeros(self.shape[1])
        for rows in self._row_blocks():
            lengths = np.hypot(lengths, column_lengths(self[rows, :]))
        return lengths

    def _row_blocks(self) -> Iterator[slice]:
        """A matrix of few columns can take more rows at once."""
        rows, count = self.shape
        return row_blocks(rows, ENTRIES_AT_ONCE if count * ENTRIES_AT_ONCE <= 100 * ROWS_AT_ONCE else ROWS_AT_ONCE)


@dataclass(frozen=True)
class LazyColumns(LazyMatrix):
    """A matrix whose columns are computed one by one."""

    rows: int
    columns: Sequence[ByRows]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.columns)

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        return np.array([column(part[0]) for column in self.columns[part[1]]], float).T


@dataclass(frozen=True)
class LazyRows(LazyMatrix):
    """A matrix of few columns, which are computed together."""

    rows: int
    block_of: ByRows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.block_of(slice(0, 1)).shape[1]

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        return self.block_of(part[0])[:, part[1]]


def column_lengths(block: Floats) -> Floats:
    largest = np.abs(block).max(axis=0).clip(np.finfo(float).tiny)  # squares alone could overflow
    return np.asarray(largest * np.linalg.norm(block / largest, axis=0))
