"""A worker's copy of Comp's encrypted columns."""

from collections.abc import Sequence

import numpy as np

from ..._algebra.slots import total
from ..._algebra.worker import Effect, WorkerShare, effect
from ..._ckks.cipher import Cipher, dot, stack
from ..._ckks.parameters import Parameters
from ..._types import Floats


class ColumnShare(WorkerShare):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__(parameters)
        self._columns: dict[int, list[Cipher]] = {}

    @effect(Effect.KEEPS)
    def keep_column(self, column: int, parts: Sequence[bytes]) -> None:
        self._columns.setdefault(column, []).extend(self._engine.load(parts))

    @effect(Effect.NONE)
    def totals(self, weights: Floats, columns: Sequence[int]) -> list[bytes]:
        """A bundle of plain weight vectors times each column, one ciphertext for each column.

        Slot s gets the whole total of vector s mod the bundle's size, so no slot shows a partial sum. The
        vectors are read along diagonals, which lets their totals share rotations.
        """
        size, slots = len(weights), self._engine.parameters.slots
        padded = np.pad(weights, [(0, 0), (0, -weights.shape[1] % slots)])
        parts = [stack(ciphers) for ciphers in zip(*(self._columns[j] for j in columns), strict=True)]
        rows = np.arange(padded.shape[1])

        def diagonal(shift: int) -> Cipher:
            return dot(list(zip(parts, padded[(rows - shift) % size, rows].reshape(-1, slots), strict=True)))

        sums = diagonal(size - 1)
        for shift in reversed(range(size - 1)):
            sums = sums.rotate(1) + diagonal(shift)
        return total(sums, size, slots).dump()
