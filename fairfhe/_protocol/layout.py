"""Where a table's numbers, and their cross-products, sit in ciphertexts.

A ciphertext is cut into `lanes` equal runs of slots. It holds one *group* of `lanes` adjacent columns, one
to a lane, for one *block* of rows. Two blocks make a *chunk*, the unit that is sent and given to a worker.
Padding is zero, so it adds nothing to any sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from .._types import Floats

_MOST_SUMS = 1500  # a worker keeps every running sum in memory, at 0.4 MB each


class Product(NamedTuple):
    """Two groups, each rotated by some lanes, multiplied and summed over all blocks."""

    left: int
    left_shift: int
    right: int
    right_shift: int


@dataclass(frozen=True)
class Layout:
    rows: int
    columns: int
    slots: int
    lanes: int

    @property
    def lane_size(self) -> int:
        return self.slots // self.lanes

    @property
    def groups(self) -> int:
        return -(-self.columns // self.lanes)

    @property
    def chunks(self) -> int:
        return -(-self.rows // (2 * self.lane_size))

    @property
    def giant_step(self) -> int:
        """Left factors shift by less than this, right ones by its multiples: every offset, few rotations."""
        return 1 << (self.lanes.bit_length() - 1) // 2

    def chunk_rows(self, chunk: int) -> slice:
        return slice(2 * self.lane_size * chunk, 2 * self.lane_size * (chunk + 1))

    def pack(self, rows: Floats) -> Floats:
        """A chunk's rows as slot vectors: the first block's groups, then the second's."""
        padded = np.zeros((2 * self.lane_size, self.groups * self.lanes))
        padded[: len(rows), : self.columns] = rows
        return padded.reshape(2, self.lane_size, -1).transpose(0, 2, 1).reshape(-1, self.slots)

    def pairs(self, key: Product) -> list[tuple[int, int]]:
        """The two columns that meet in each lane of a product."""
        lanes = self.lanes
        return [
            (
                key.left * lanes + (lane + key.left_shift) % lanes,
                key.right * lanes + (lane + key.right_shift) % lanes,
            )
            for lane in range(lanes)
        ]

    def plan(self, wanted: Sequence[int], sources: Sequence[int]) -> list[Product]:
        """The products that give every cross-product of the wanted columns.

        Columns with the same source are levels of one feature. They never meet in a row, so their
        cross-product is known to be zero and is skipped.
        """
        missing = {
            (a, b) for a, b in combinations_with_replacement(sorted(wanted), 2) if a == b or sources[a] != sources[b]
        }
        plan = []
        shifts = list(product(range(self.giant_step), range(0, self.lanes, self.giant_step)))
        for left, right in combinations_with_replacement(range(self.groups), 2):
            for left_shift, right_shift in shifts:
                key = Product(left, left_shift, right, right_shift)
                if found := missing.intersection((min(pair), max(pair)) for pair in self.pairs(key)):
                    missing -= found
                    plan.append(key)
        return plan

    def rotation_steps(self) -> list[int]:
        return [step for step in (self.lane_size, self.lane_size * self.giant_step) if step < self.slots]

    @property
    def sums(self) -> int:
        """The most products that a plan can hold."""
        return self.groups * (self.groups - 1) // 2 * self.lanes + self.groups * (self.lanes // 2 + 1)

    def work(self) -> float:
        """The cost of encrypting the table and forming its cross-products, in multiplications."""
        rotations = self.giant_step + self.lanes // self.giant_step - 2
        return self.chunks * (self.groups * (30 + 5 * rotations) + self.sums) + 15 * self.sums


def cheapest(rows: int, columns: int, slots: int) -> Layout:
    """More lanes mean fewer sums to finish and send, but more rotations and padding."""
    layouts = [Layout(rows, columns, slots, 1 << bits) for bits in range(slots.bit_length() - 1)]
    return min(layouts, key=lambda layout: (max(layout.sums, _MOST_SUMS), layout.work()))
