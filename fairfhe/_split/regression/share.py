"""A worker's blocks of one regression. Each fit begins anew, so nothing of the last one is kept."""

import pickle
from collections.abc import Sequence
from functools import cached_property

from ..._algebra.store import Budget, Store
from ..._algebra.worker import Effect, effect
from ..._ckks.backend import open_backend
from ..._ckks.cipher import Cipher, Engine, stack
from ..._ckks.parameters import Parameters, deep
from ..._protocol.messages import Hessians
from ..sums.share import ColumnShare
from ..sums.totals import over_periods
from .gathering import Gathering
from .layout import Series, deep_packing
from .plan import RegressionPlan, RowsAtMl
from .predictor import Coefficients


class RegressionShare(ColumnShare):
    def __init__(self, parameters: Parameters, memory: int) -> None:
        self._memory = memory // 2
        super().__init__(parameters, self._memory)

    @cached_property
    def _deep(self) -> Engine:
        return Engine(open_backend(deep(self._engine.parameters.backend)))

    @effect(Effect.KEEPS)
    def load_deep_key(self, name: str, pieces: Sequence[bytes]) -> None:
        self._deep.backend.load_key(name, pieces)

    @effect(Effect.RESTARTS_SUMS)
    def begin_regression(self, plan: RegressionPlan, probe: bytes) -> None:
        self._plan, budget = plan, Budget(self._memory)
        encrypted = self._deep.load([probe])
        self._probe, self._zero = Coefficients(encrypted, plan.layout), encrypted * 0.0
        self._encrypted = Store(self._deep.load, budget)
        self._rows: Store[RowsAtMl] = Store(lambda parts: pickle.loads(parts[0]), budget)  # this worker's own bytes

    @effect(Effect.CHANGES_SUMS)
    def keep_block(self, block: int, rows: RowsAtMl, parts: Sequence[bytes]) -> None:
        """Comp's last column is its part of the check, to which ML's columns times the probe are added.

        Any mask follows it. Comp's own columns are 0 already in the rows that are left out.
        """
        layout, columns = self._plan.layout, self._deep.load(parts[: self._plan.columns])
        length = layout.rows**0.5
        probed = self._probe.times(rows.x * length)
        if self._plan.masked:
            self._encrypted.put((block, "mask"), [parts[-1]])
            probed = probed * self._encrypted[block, "mask"]
        columns = stack([columns[:-1], columns[-1] + probed])
        self._rows.put(block, [pickle.dumps(rows)])
        self._encrypted.put((block, "columns"), columns.dump())
        self._encrypted.put((block, "damped"), (columns * (layout.damping / length)).dump())

    @effect(Effect.CHANGES_SUMS)
    def begin_unshifted(self) -> None:
        self._gathering = Gathering(self._plan, self._deep, None, self._plan.first_hessian)

    @effect(Effect.CHANGES_SUMS)
    def add_unshifted(self, block: int) -> None:
        self._add(block, self._zero)

    @effect(Effect.CHANGES_SUMS)
    def begin_point(self, series: Series, hessian: Hessians, coef: bytes) -> None:
        self._gathering = Gathering(self._plan, self._deep, series, hessian)
        self._coef = Coefficients(self._deep.load([coef]), self._plan.layout)

    @effect(Effect.CHANGES_SUMS)
    def add_block(self, block: int, from_comp: bytes) -> None:
        from_ml = self._coef.times(self._rows[block].x * self._plan.layout.rows**0.5)
        self._add(block, from_ml + self._deep.load([from_comp]))

    def _add(self, block: int, shift: Cipher) -> None:
        columns, damped = self._encrypted[block, "columns"], self._encrypted[block, "damped"]
        mask = self._encrypted[block, "mask"] if self._plan.masked else None
        self._gathering.add(self._rows[block], columns, damped, shift, mask)

    @effect(Effect.CHANGES_SUMS)
    def finish_point(self) -> list[bytes]:
        return self._gathering.unfolded().dump()

    @effect(Effect.NONE)
    def fold_deep(self, part: bytes, period: int) -> list[bytes]:
        return over_periods(self._deep.load([part]), period, deep_packing(self._deep.parameters)).dump()
