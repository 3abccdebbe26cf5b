"""A worker's blocks of one regression. Each fit begins anew, so nothing of the last one is kept."""

import pickle
from collections.abc import Sequence
from functools import cached_property

from ..._algebra.store import Budget, Store
from ..._algebra.worker import Effect, effect
from ..._ckks.backend import open_backend
from ..._ckks.cipher import Engine, stack
from ..._ckks.parameters import Parameters, deep
from ..._protocol.messages import Hessians
from ..split.share import ColumnShare
from .gathering import Gathering
from .layout import Series
from .predictor import Coefficients
from .problem import Plan, RowsAtMl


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
    def begin_regression(self, plan: Plan, probe: bytes) -> None:
        self._plan, budget = plan, Budget(self._memory)
        self._probe = Coefficients(self._deep.load([probe]), plan.layout)
        self._encrypted = Store(self._deep.load, budget)
        self._rows: Store[RowsAtMl] = Store(lambda parts: pickle.loads(parts[0]), budget)  # this worker's own bytes

    @effect(Effect.CHANGES_SUMS)
    def keep_block(self, block: int, rows: RowsAtMl, parts: Sequence[bytes]) -> None:
        """Comp's last column is its part of the check, to which ML's columns times the probe are added."""
        layout, columns = self._plan.layout, self._deep.load(parts)
        length = layout.rows**0.5
        columns = stack([columns[:-1], columns[-1] + self._probe.times(rows.x * length)])
        self._rows.put(block, [pickle.dumps(rows)])
        self._encrypted.put((block, "columns"), columns.dump())
        self._encrypted.put((block, "damped"), (columns * (layout.damping / length)).dump())

    @effect(Effect.CHANGES_SUMS)
    def begin_point(self, series: Series, hessian: Hessians, coef: bytes) -> None:
        self._gathering = Gathering(self._plan, self._deep, series, hessian)
        self._coef = Coefficients(self._deep.load([coef]), self._plan.layout)

    @effect(Effect.CHANGES_SUMS)
    def add_block(self, block: int, from_comp: bytes) -> None:
        rows = self._rows[block]
        shift = self._coef.times(rows.x * self._plan.layout.rows**0.5) + self._deep.load([from_comp])
        self._gathering.add(rows, self._encrypted[block, "columns"], self._encrypted[block, "damped"], shift)

    @effect(Effect.CHANGES_SUMS)
    def finish_point(self) -> list[bytes]:
        return self._gathering.finish().dump()
