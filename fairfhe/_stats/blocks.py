"""Matrices with a row for each person, which are read a block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .._threads import in_threads
from .._types import Floats, Ints

ROWS_AT_ONCE = 4096  # a block of some tens of columns then stays in the processor's cache
ENTRIES_AT_ONCE = 32_768  # the same for work on one column at a time
_ROWS_PER_TASK = 65_536  # of one thread. It is fixed, so that no sum depends on the number of cores
_MOST_IN_BLOCK = 1000  # levels under one rotation. Drawing it takes time in proportion to the cube

Matrix = Floats | sparse.csr_array
ByRows = Callable[[slice], Floats]  # computes some rows of a vector or a matrix
Bins = NDArray[np.integer[Any]]  # each row's bin, from 0. The type may be too narrow for arithmetic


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


def narrowed(bins: Bins) -> Bins:
    """The same bins in the narrowest type that holds them."""
    return bins.astype(np.min_scalar_type(int(bins.max(initial=0))), copy=False)


def without_small_bins(bins: Bins, least: int) -> Bins:
    """A bin of under `least` rows joins the next, and a small last one joins the one before."""
    joined, full, rows = [], 0, 0
    for size in np.bincount(bins):
        joined.append(full)
        rows += size
        if rows >= least:
            full, rows = full + 1, 0
    return narrowed(np.minimum(joined, max(0, full - 1)))[bins]


@dataclass(frozen=True)
class BinnedValues(LazyMatrix):
    """A column for each bin, with the values of its own rows. Without `values` they are the bins' indicators."""

    bins: Bins
    values: ByRows | None = None

    @cached_property
    def _count(self) -> int:
        return int(self.bins.max()) + 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.bins), self._count

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        return self.piece(*part)[:, :]

    def piece(self, rows: slice, columns: slice) -> LazyMatrix:
        values = None if self.values is None else self.values(rows)
        return _SomeBins(self.bins[rows], range(self._count)[columns], values)

    def sums(self, columns: Matrix) -> Floats:
        members, width = sparse.csr_array(columns), columns.shape[1]
        sums = np.zeros(self._count * width)
        for rows in row_blocks(len(self.bins), ENTRIES_AT_ONCE):
            starts = members.indptr[rows.start : rows.stop + 1]
            entries, in_row = slice(starts[0], starts[-1]), np.diff(starts)
            owners = slice(None) if (in_row == 1).all() else np.repeat(np.arange(len(in_row)), in_row)
            terms = members.data[entries].astype(float, copy=False)
            if self.values is not None:
                terms = terms * self.values(rows)[owners]
            np.add.at(sums, self.bins[rows][owners].astype(np.intp) * width + members.indices[entries], terms)
        return sums.reshape(self._count, width)

    def lengths(self) -> Floats:
        squares = np.zeros(self._count)
        for rows in row_blocks(len(self.bins), ENTRIES_AT_ONCE):
            np.add.at(squares, self.bins[rows].astype(np.intp), 1.0 if self.values is None else self.values(rows) ** 2)
        return np.sqrt(squares)


@dataclass(frozen=True)
class _SomeBins(LazyMatrix):
    """The columns of some bins, which take the room of one until they are read."""

    bins: Bins
    chosen: range
    values: Floats | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.bins), len(self.chosen)

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        rows, columns = part
        inside = self.bins[rows] == np.array(self.chosen[columns], self.bins.dtype)[:, None]
        return np.asarray(inside if self.values is None else inside * self.values[rows], float).T


@dataclass(frozen=True)
class RotatedIndicators(LazyMatrix):
    """DR, where D has a scaled indicator for each level and R is a secret rotation that hides which is which.

    R is block-diagonal. The sums of any columns by these vectors tell the inner products of the columns' totals by
    level, over each block of levels, and nothing else.
    """

    places: Ints  # of each row's level, among the rows of R
    blocks: tuple[Floats, ...]  # of R, with each row multiplied by its level's scale
    weights: Floats | None = None  # by which the rows are multiplied

    @classmethod
    def drawn(cls, codes: Ints, scales: Floats) -> "RotatedIndicators":
        """Never seeded. Levels fall into the blocks at random, and the blocks are of nearly one size."""
        from scipy.stats import ortho_group  # slow to load, and most jobs absorb nothing

        rng, count = np.random.default_rng(), len(scales)
        order = rng.permutation(count)
        members = np.array_split(order, -(-count // _MOST_IN_BLOCK))
        blocks = tuple(scales[each, None] * ortho_group.rvs(len(each), random_state=rng) for each in members)
        return cls(np.argsort(order)[codes], blocks)

    def weighted(self, weights: Floats) -> "RotatedIndicators":
        return replace(self, weights=weights)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), sum(map(len, self.blocks))

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        """Some consecutive columns of some rows."""
        places, (first, last, _) = self.places[part[0]], part[1].indices(self.shape[1])
        values, start = np.zeros((len(places), last - first)), 0
        for block in self.blocks:
            end = start + len(block)
            low, high = max(first, start), min(last, end)
            if low < high:
                inside = np.flatnonzero((start <= places) & (places < end))
                values[inside, low - first : high - first] = block[places[inside] - start, low - start : high - start]
            start = end
        return values if self.weights is None else values * self.weights[part[0], None]


def polynomial_at(polynomial: Polynomial, x: Floats) -> Floats:
    """The polynomial's value at each x. It must have the default domain.

    Calling the polynomial itself makes two new arrays for every coefficient, and this works in one.
    """
    coef = polynomial.coef
    values = x * coef[-1]
    for coefficient in coef[-2:0:-1]:
        values += coefficient
        values *= x
    values += coef[0]
    return np.asarray(values)
