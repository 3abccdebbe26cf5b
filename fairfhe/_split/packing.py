"""How rows are padded and how totals share ciphertexts, which both parties must agree on.

Zeros on either side keep each party's rows and columns from the other. A block of rows fills a ciphertext. The totals
of a *bundle* of vectors repeat along one, two to a slot: as its real and its imaginary part.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ckks.backend import Parameters
from .._limits import MAX_TERMS
from .._protocol.questions import VectorShape
from .._protocol.vectors import ColumnSet
from .._types import Bools, Complexes, Floats, Ints

_BUCKETS = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, MAX_TERMS)
LONGEST_PERIOD = 16  # on the small ring. Comp averages a total's copies, so a longer one would leave more noise
TERMS_AT_ONCE = 8  # products that the kernel adds up before it writes their sum
_FEW_BLOCKS = 32
_VECTORS_PER_BABY_STEPPED_BLOCK = 10  # with fewer, rotating the blocks costs more than it spares


def bucket(columns: int) -> int:
    """The number of columns that Comp sends in place of so many. The others are zeros."""
    return next((size for size in _BUCKETS if size >= columns), columns)


@dataclass(frozen=True)
class Placement:
    """Which of the rows that ML named it has an entry for. The others count as zeros."""

    used: Bools

    @property
    def rows(self) -> int:
        return len(self.used)

    @cached_property
    def _before(self) -> Ints:
        return np.append(0, np.cumsum(self.used))

    def own(self, rows: slice) -> slice:
        """The entries that belong to these named rows."""
        start, stop, _ = rows.indices(self.rows)
        return slice(int(self._before[start]), int(self._before[stop]))

    def spread(self, entries: NDArray[Any], rows: slice = slice(None)) -> NDArray[Any]:
        """The entries of these named rows, with a zero for each row that has none."""
        used = self.used[rows]
        if used.all():
            return entries
        values = np.zeros((len(used), *entries.shape[1:]), entries.dtype)
        values[used] = entries
        return values


@dataclass(frozen=True)
class Packing:
    slots: int
    baby_steps: int  # rotations of each block, which spare as many times that of each sum
    longest_period: int
    rotation_steps: tuple[int, ...]  # those that have a key; each divides the next

    def bundles(self, count: int) -> list[range]:
        size = 2 * self.longest_period
        return [range(start, min(count, start + size)) for start in range(0, count, size)]

    def period(self, count: int) -> int:
        return max(self.baby_steps, 1 << ((count - 1) // 2).bit_length())

    def unpack(self, slots: Complexes, count: int) -> Floats:
        totals = slots.reshape(-1, self.period(count)).mean(axis=0)
        return np.asarray(totals.view(np.float64)[:count])


def rotation_steps(parameters: Parameters) -> tuple[int, ...]:
    """The rotations that have a key on the small ring, where keys are cheap."""
    return tuple(1 << bits for bits in range(parameters.slots.bit_length() - 1))


def for_sums(parameters: Parameters, rows: int, vectors: int) -> Packing:
    """The packing on the small ring. Baby steps pay only where many vectors meet few blocks."""
    blocks = -(-rows // parameters.slots)
    pays = blocks <= _FEW_BLOCKS and vectors > _VECTORS_PER_BABY_STEPPED_BLOCK * blocks
    return Packing(parameters.slots, TERMS_AT_ONCE if pays else 1, LONGEST_PERIOD, rotation_steps(parameters))


def blocks_in_run(parameters: Parameters, rows: int) -> int:
    """How many blocks in a row go to one worker, which multiplies them in one call of the kernel."""
    return 1 if rows <= _FEW_BLOCKS * parameters.slots else TERMS_AT_ONCE


def in_blocks(values: Floats, rows: int, slots: int) -> Floats:
    """The values in blocks of `rows`, each filled up with zeros."""
    blocks = np.pad(values, (0, -len(values) % rows)).reshape(-1, rows)
    return np.pad(blocks, [(0, 0), (0, slots - rows)])


def by_sets(
    shapes: Sequence[VectorShape], named: Collection[ColumnSet]
) -> dict[tuple[ColumnSet, ...], list[VectorShape]]:
    """The sets of vectors, by the named sets of columns that they meet. Each group's totals share ciphertexts."""
    groups: dict[tuple[ColumnSet, ...], list[VectorShape]] = {}
    for shape in shapes:
        if met := tuple(each for each in shape.name.meets if each in named):
            groups.setdefault(met, []).append(shape)
    return groups
