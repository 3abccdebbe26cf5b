"""How the table lies in ciphertexts for this method, and the level at which each copy of it is needed.

A step takes nine levels: one for the log-odds, six for the sigmoid, one for the gradient and one for P. The tenth is
the bootstrap's own. Comp encrypts each factor at its level, where it is smallest and quickest to multiply.
"""

from dataclasses import dataclass
from functools import cached_property

from ..._algebra.diagonals import Diagonals
from ..._algebra.shape import TableShape
from ..._stats.blocks import row_blocks
from .steps import SERIES_LEVELS


@dataclass(frozen=True)
class SteppedShape:
    table: TableShape  # of the copy from which the Hessian is summed

    @cached_property
    def diagonals(self) -> Diagonals:
        return Diagonals(self.table.parameters.slots, self.table.layout.width)

    @property
    def parts(self) -> list[slice]:
        """The rows of each tall vector."""
        return row_blocks(self.table.rows, self.table.parameters.slots)

    @property
    def rotation_steps(self) -> list[int]:
        return sorted(self.diagonals.rotation_steps | set(self.table.rotation_steps) - {0})

    @property
    def forward_level(self) -> int:
        return self.table.parameters.levels

    @property
    def backward_level(self) -> int:
        return self.forward_level - 1 - SERIES_LEVELS

    @property
    def preconditioner_level(self) -> int:
        return self.backward_level - 1

    @property
    def blocks_level(self) -> int:
        """The sigmoid loses a level as it is spread over a block's lanes."""
        return self.backward_level - 1
