"""How rows are padded and how totals share ciphertexts, which both parties must agree on.

Zeros on either side keep each party's rows and columns from the other. Sums by group lie in a polynomial's
coefficients, as `Stacking` says. The deep ring's totals lie in slots, as `Packing` says.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ckks.backend import Parameters
from .._ckks.embedding import embedding
from .._limits import MAX_TERMS
from .._protocol.questions import VectorShape
from .._protocol.vectors import ColumnSet
from .._types import Bools, Complexes, Floats, Ints

_BUCKETS = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, MAX_TERMS)
_MOST_ROWS_IN_FOURS = 400_000  # beyond them, encoding each vector four times costs more than it spares in packing
_MOST_PRODUCTS = 512  # running sums of one pass over the rows, at 0.26 MB each
_MOST_VECTORS = 128  # of one pass, which bounds the rows in transit to a worker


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
class Stacking:
    """How sums by group lie in the coefficients of polynomials.

    One ciphertext has a block of rows from each of a *stack* of Comp's columns: row i of column c is the coefficient of
    X^(c × block − i). ML's factor has row i of one vector at X^i. So their product has that vector's total with column
    c at X^(c × block), and mixtures of rows in between, which ML replaces with the totals of other products.
    """

    ring: int
    height: int  # the columns in a stack. It divides every bucket

    @classmethod
    def of(cls, parameters: Parameters, rows: int) -> "Stacking":
        return cls(parameters.ring, 4 if rows <= _MOST_ROWS_IN_FOURS else 2)

    @property
    def block(self) -> int:
        return self.ring // self.height

    def plaintexts(self, stack: Floats) -> Iterator[Complexes]:
        """The slots of each block of a stack of columns."""
        for start in range(0, len(stack), self.block):
            rows, backwards = stack[start : start + self.block], np.zeros((self.height, self.block))
            backwards[:, : -len(rows) - 1 : -1] = rows.T
            coefficients = np.roll(backwards.ravel(), 1 - self.block)
            coefficients[1 - self.block :] *= -1  # X^(−i) is −X^(ring − i)
            yield embedding(self.ring).slots(coefficients[None])[0]

    def passes(self, vectors: int, columns: int) -> list[range]:
        """The vectors of each pass over the rows. All the totals of a pass come back in one ciphertext."""
        size = min(_MOST_VECTORS, _MOST_PRODUCTS * self.height // columns)
        return [range(start, min(vectors, start + size)) for start in range(0, vectors, size)]

    def unpack(self, slots: Complexes, vectors: int, columns: int) -> Floats:
        """The totals of one pass, with a row for each vector."""
        by_place = embedding(self.ring).coefficients(slots[None]).reshape(self.height, *[2] * self.merges)
        by_product = by_place.T.reshape(self.block, self.height)  # a product's place is its number, with bits reversed
        return np.asarray(by_product.ravel()[: vectors * columns].reshape(vectors, columns))

    @property
    def merges(self) -> int:
        """How many times products are merged in pairs, each of which doubles their totals."""
        return self.block.bit_length() - 1


@dataclass(frozen=True)
class Packing:
    """A block of rows fills the slots. The totals of a *bundle* of vectors repeat along them, two to a slot."""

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
    """The rotations that merge products. One by 0 is the conjugation."""
    return 0, *(1 << bits for bits in range(parameters.slots.bit_length() - 1))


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
