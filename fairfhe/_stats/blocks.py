"""Matrices with a row for each person, which are read a block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from .._types import Floats

ROWS_AT_ONCE = 4096  # a block of some tens of columns then stays in the processor's cache


def row_blocks(rows: int) -> Iterator[slice]:
    for start in range(0, rows, ROWS_AT_ONCE):
        yield slice(start, start + ROWS_AT_ONCE)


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

    def sums(self, columns: Floats) -> Floats:
        """The transposed matrix times `columns`."""
        sums = np.zeros((self.shape[1], columns.shape[1]))
        for rows in row_blocks(self.shape[0]):
            sums += self[rows, :].T @ columns[rows]
        return sums

    def lengths(self) -> Floats:
        """The length of each column."""
        lengths = np.zeros(self.shape[1])
        for rows in row_blocks(self.shape[0]):
            lengths = np.hypot(lengths, column_lengths(self[rows, :]))
        return lengths


def column_lengths(block: Floats) -> Floats:
    largest = np.abs(block).max(axis=0).clip(np.finfo(float).tiny)  # squares alone could overflow
    return np.asarray(largest * np.linalg.norm(block / largest, axis=0))
