"""Vectors that put each row's value in the column of its bin."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._types import Floats
from .blocks import ENTRIES_AT_ONCE, ByRows, LazyMatrix, Matrix, row_blocks

Bins = NDArray[np.integer[Any]]  # each row's bin, from 0. The type may be too narrow for arithmetic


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
    """A column for each bin. Without `values` they are the bins' indicators."""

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
