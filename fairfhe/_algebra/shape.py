"""The facts that decide where a pooled table's numbers sit in ciphertexts. Both parties derive the layout from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._ckks import pairs
from .._ckks.parameters import Parameters
from .._types import Complexes, Floats
from . import layout


@dataclass(frozen=True)
class TableShape:
    parameters: Parameters
    rows: int
    sources: tuple[int, ...]  # for each column; equal for levels of one feature
    reweighted: bool  # whether the rows are kept and summed again with new weights, as a logistic fit needs
    inverted: bool  # whether ML inverts the matrix of sums itself

    @property
    def chunk_parts(self) -> int:
        """A chunk's two blocks share their ciphertexts, where slots are complex."""
        return self.layout.groups * (1 if self.parameters.complex_slots else 2)

    @property
    def rotation_steps(self) -> list[int]:
        return [*self.layout.rotation_steps(self.inverted), *([0] if self.parameters.complex_slots else [])]

    def pack(self, rows: Floats) -> Floats | Complexes:
        """One chunk. Blocks that ML will part again are halved for that."""
        blocks = self.layout.pack(rows * np.sqrt(self.parameters.gain))
        if not self.parameters.complex_slots:
            return blocks
        return pairs.pack(*np.split(blocks / 2 if self.reweighted else blocks, 2))

    @cached_property
    def layout(self) -> layout.Layout:
        return layout.cheapest(self.rows, len(self.sources), self.parameters.slots, self.reweighted, self.inverted)
