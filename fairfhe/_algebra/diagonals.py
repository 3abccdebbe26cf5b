"""An encrypted matrix times an encrypted vector, by the matrix's diagonals (Halevi and Shoup).

A *tall* vector has one slot for each row. A *short* one has a slot for each column, and repeats every `width` slots.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._ckks.cipher import Cipher, dot
from .._types import Floats
from .slots import total


@dataclass(frozen=True)
class Diagonals:
    slots: int
    width: int  # the number of diagonals: a power of two, and no less than that of the columns

    @property
    def _baby_steps(self) -> int:
        """Rotations of the vector. They cost half as much as the giant steps, which also relinearise."""
        return 1 << self.width.bit_length() // 2

    @property
    def rotation_steps(self) -> set[int]:
        powers = [1 << bits for bits in range(self.slots.bit_length() - 1)]
        return {1, self._baby_steps, *(step for step in powers if step >= self.width)}

    def short(self, values: Floats) -> Floats:
        return np.tile(np.pad(values, (0, self.width - len(values))), self.slots // self.width)

    def from_short(self, slots: Floats) -> Floats:
        return np.asarray(slots.reshape(-1, self.width).mean(axis=0))

    def pack(self, matrix: Floats) -> Iterator[Floats]:
        """The diagonals by which `times` takes a short vector to a tall one."""
        padded, slot = self._padded(matrix), np.arange(self.slots)
        for number in range(self.width):
            yield self._turned_back(padded[slot, (slot + number) % self.width], number)

    def pack_square(self, matrix: Floats) -> Iterator[Floats]:
        """The diagonals by which `times` takes a short vector to another."""
        return self.pack(np.tile(self._padded(matrix)[: self.width], (self.slots // self.width, 1)))

    def pack_transposed(self, matrix: Floats) -> Iterator[Floats]:
        """The diagonals by which `times`, and then `folded`, take a tall vector to a short one."""
        padded, slot = self._padded(matrix), np.arange(self.slots)
        for number in range(self.width):
            yield self._turned_back(padded[(slot + number) % self.slots, slot % self.width], number)

    def times(self, diagonals: Cipher, vector: Cipher) -> Cipher:
        """The sum of each diagonal times the vector, rotated by that diagonal's number. It takes one level."""
        size, rotated = self._baby_steps, [vector]
        while len(rotated) < size:
            rotated.append(rotated[-1].rotate(1))
        sums = [dot(list(zip(diagonals[at : at + size], rotated, strict=True))) for at in range(0, self.width, size)]
        product = sums.pop()
        while sums:
            product = product.rotate(size) + sums.pop()
        return product

    def folded(self, product: Cipher) -> Cipher:
        return total(product, self.width, self.slots)

    def _padded(self, matrix: Floats) -> Floats:
        return np.pad(matrix, [(0, self.slots - matrix.shape[0]), (0, self.width - matrix.shape[1])])

    def _turned_back(self, diagonal: Floats, number: int) -> Floats:
        """A diagonal, rotated against the giant steps that its product will take."""
        return np.roll(diagonal, number - number % self._baby_steps)
