"""Matrices with a row for each person, which are read a block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._threads import in_threads
from .._types import Floats

ROWS_AT_ONCE = 4096  # a block of some tens of columns then stays in the processor's cache
ENTRIES_AT_ONCE = 32_768  # the same for work on one column at a time
_ROWS_PER_TASK = 65_536  # of one thread. It is fixed, so that no sum depends on the number of cores

Matrix = Floats | sparse.csr_array
ByRows = Callable[[slice], Floats]  # computes some rows of a vector or a matrix


def dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def row_blocks(rows: int, at_once: int = ROWS_AT_ONCE) -> list[slice]:
    return [slice(start, start + at_once) for start in range(0, rows, at_once)]


def _tasks(rows: int, at_once: int) -> list[list[slice]]:
    """The blocks, in runs that are each worth a thread's turn."""
    blocks = row_blocks(rows, at_once)
    return [blocks[run] for run in row_blocks(len(blocks), max(1, _ROWS_PER_TASK // at_once))]


def for_each_block(rows: int, work: Callable[[slice], None], at_once: int = ROWS_AT_ONCE) -> None:
    """Does the work on every block, in no set order."""

    def in_turn(blocks: list[slice]) -> None:
        for some in blocks:
            work(some)

    in_threads(in_turn, _tasks(rows, at_once))


def formed(rows: int, block_of: ByRows, at_once: int = ROWS_AT_ONCE) -> Floats:
    """The whole array, made with no temporary that is larger than a block."""
    whole = np.empty((rows, *block_of(slice(0, 1)).shape[1:]))

    def fill(some: slice) -> None:
        whole[some] = block_of(some)

    for_each_block(rows, fill, at_once)
    return whole


def summed(rows: int, sum_of: Callable[[slice], ArrayLike], at_once: int = ROWS_AT_ONCE) -> Floats:
    """The total of what `sum_of` gives for each block."""

    def subtotal(blocks: list[slice]) -> Floats:
        return np.asarray(sum(np.asarray(sum_of(some)) for some in blocks))

    return np.asarray(sum(in_threads(subtotal, _tasks(rows, at_once))))


def gram(rows: int, block_of: ByRows, at_once: int = ROWS_AT_ONCE) -> Floats:
    """The products of a matrix's columns in pairs."""

    def products(some: slice) -> Floats:
        block = block_of(some)
        return np.asarray(block.T @ block)

    return summed(rows, products, at_once)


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
        return summed(self.shape[0], lambda rows: self[rows, :].T @ dense(columns[rows]), self._rows_at_once)

    def lengths(self) -> Floats:
        """The length of each column."""
        by_block = in_threads(lambda rows: column_lengths(self[rows, :]), row_blocks(self.shape[0], self._rows_at_once))
        return np.asarray(np.hypot.reduce(by_block, axis=0))

    @property
    def _rows_at_once(self) -> int:
        """A matrix of few columns can take more rows at once."""
        return ENTRIES_AT_ONCE if self.shape[1] * ENTRIES_AT_ONCE <= 100 * ROWS_AT_ONCE else ROWS_AT_ONCE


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
