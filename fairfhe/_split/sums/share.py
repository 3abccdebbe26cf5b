"""A worker's blocks of Comp's encrypted columns."""

from collections.abc import Sequence

import numpy as np

from ..._algebra.store import Budget, Store
from ..._algebra.worker import Effect, WorkerShare, effect
from ..._ckks.backend import Prepared
from ..._ckks.cipher import stack
from ..._ckks.parameters import Parameters
from ..._stats.blocks import LazyMatrix
from ..._types import Bools, Floats
from ..padding import Placement
from .packing import Packing
from .totals import Totals, add_together, baby_steps, diagonals, over_periods

Piece = Floats | LazyMatrix  # some vectors in one run of blocks

_COLUMNS_AT_ONCE = 12  # whose blocks stay in the processor's cache while the vectors pass


class ColumnShare(WorkerShare):
    def __init__(self, parameters: Parameters, memory: int) -> None:
        super().__init__(parameters)
        self._columns = Store(self._engine.load, Budget(memory))

    @effect(Effect.KEEPS)
    def keep_column(self, run: int, place: int, column: int, part: bytes) -> None:
        self._columns.put((run, place, column), [part])

    @effect(Effect.RESTARTS_SUMS)
    def begin_totals(self, packing: Packing, divisors: Floats, columns: Sequence[int]) -> None:
        """Begins the totals of some plain vectors, each over its divisor, times each of these columns."""
        self._packing, self._divisors = packing, divisors
        self._bundles = packing.bundles(len(divisors))
        self._chosen = [columns[start : start + _COLUMNS_AT_ONCE] for start in range(0, len(columns), _COLUMNS_AT_ONCE)]
        self._totals = [[Totals(len(bundle), self._engine, packing) for bundle in self._bundles] for _ in self._chosen]

    @effect(Effect.CHANGES_SUMS)
    def add_to_totals(self, run: int, pieces: Sequence[Piece], used: Bools) -> None:
        """The pieces lie side by side, and have an entry for each of the run's rows that is `used`."""
        packing, placement = self._packing, Placement(used)
        by_bundle: list[list[list[Prepared]]] = [[] for _ in self._bundles]
        starts = range(0, placement.rows, packing.slots)
        for start in starts:
            rows = slice(start, start + packing.slots)
            block = placement.spread(np.hstack([piece[placement.own(rows), :] for piece in pieces]), rows)
            block /= self._divisors
            for bundle, blocks in zip(self._bundles, by_bundle, strict=True):
                blocks.append(diagonals(block[:, bundle.start : bundle.stop], self._engine, packing))
        for columns, totals in zip(self._chosen, self._totals, strict=True):
            encrypted = (stack([self._columns[run, place, j] for j in columns]) for place in range(len(starts)))
            add_together(totals, [baby_steps(block, packing) for block in encrypted], by_bundle)

    @effect(Effect.CHANGES_SUMS)
    def finish_totals(self) -> list[bytes]:
        """Bundle by bundle, the totals with each column. Each slot has part of one, so they must not leave ML yet."""
        by_bundle = zip(*self._totals, strict=True)
        unfolded = stack([totals.unfolded() for of_bundle in by_bundle for totals in of_bundle])
        self._totals = []
        return unfolded.dump()

    @effect(Effect.NONE)
    def fold(self, part: bytes, period: int) -> list[bytes]:
        return over_periods(self._engine.load([part]), period, self._packing).dump()
