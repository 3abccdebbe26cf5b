"""A worker's blocks of Comp's encrypted columns."""

from collections.abc import Sequence

from ..._algebra.store import Budget, Store
from ..._algebra.worker import Effect, WorkerShare, effect
from ..._ckks.cipher import stack
from ..._ckks.parameters import Parameters
from ..._types import Floats
from .packing import for_sums
from .totals import Totals, diagonals


class ColumnShare(WorkerShare):
    def __init__(self, parameters: Parameters, memory: int) -> None:
        super().__init__(parameters)
        self._packing, self._budget = for_sums(parameters), Budget(memory)
        self._columns = Store(self._engine.load, self._budget)

    @effect(Effect.KEEPS)
    def keep_column(self, block: int, column: int, part: bytes) -> None:
        self._columns.put((block, column), [part])

    @effect(Effect.RESTARTS_SUMS)
    def begin_totals(self, count: int, columns: Sequence[int]) -> None:
        """Begins the totals of a bundle of so many plain vectors, times each of these columns."""
        self._chosen, self._totals = columns, Totals(count, self._engine, self._packing)

    @effect(Effect.CHANGES_SUMS)
    def add_to_totals(self, block: int, vectors: Floats) -> None:
        encrypted = stack([self._columns[block, j] for j in self._chosen])
        self._totals.add([encrypted], diagonals(vectors, self._engine, self._packing))

    @effect(Effect.CHANGES_SUMS)
    def finish_totals(self) -> list[bytes]:
        return self._totals.finish().dump()
