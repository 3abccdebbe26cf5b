"""How totals share ciphertexts, which both halves must agree on.

A block of rows fills a ciphertext. The totals of a *bundle* of vectors repeat along one, two to a slot: as its real
and its imaginary part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..._ckks.parameters import Parameters
from ..._protocol.questions import VectorShape
from ..._types import Complexes, Floats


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


def for_sums(parameters: Parameters) -> Packing:
    """The packing on the small ring, where keys are cheap and there are many blocks to each sum."""
    steps = tuple(1 << bits for bits in range(parameters.slots.bit_length() - 1))
    return Packing(parameters.slots, baby_steps=1, longest_period=16, rotation_steps=steps)


def in_blocks(values: Floats, rows: int, slots: int) -> Floats:
    """The values in blocks of `rows`, each filled up with zeros."""
    blocks = np.pad(values, (0, -len(values) % rows)).reshape(-1, rows)
    return np.pad(blocks, [(0, 0), (0, slots - rows)])


def by_columns(shapes: Sequence[VectorShape], columns: Mapping[str, tuple[int, ...]]) -> list[list[VectorShape]]:
    """The sets of vectors, grouped by the columns that they meet. Each group's totals share ciphertexts."""
    groups: dict[tuple[int, ...], list[VectorShape]] = {}
    for shape in shapes:
        groups.setdefault(columns[shape.against], []).append(shape)
    return list(groups.values())
