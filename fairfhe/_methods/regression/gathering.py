"""The totals at one point, as they gather block by block. Their order is that of `derivatives.py`."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ..._ckks.cipher import Cipher, Engine, stack
from ..._protocol.messages import Hessians
from ..._types import Floats
from ..split.totals import RunningSum, Totals, baby_steps, diagonals, over_periods
from .layout import COLUMN_LEVEL, Series
from .problem import Plan, RowsAtMl
from .series import Powers, coefficients, nodes


class Gathering:
    def __init__(self, plan: Plan, engine: Engine, series: Series, hessian: Hessians) -> None:
        self._plan, self._engine, self._series, self._hessian = plan, engine, series, hessian
        self._packing = packing = plan.layout.packing
        self._with_own = Totals(plan.layout.terms, engine, packing)
        self._with_encrypted = RunningSum(engine, 1)
        self._bundles = packing.bundles(len(plan.own_pairs)) if hessian == "whole" else []
        self._among_own = [Totals(len(bundle), engine, packing) for bundle in self._bundles]

    def add(self, rows: RowsAtMl, columns: Cipher, damped: Cipher, shift: Cipher) -> None:
        """Comp's `columns` have a length of √rows, and `damped` of the layout's damping. `shift` is over the reach."""
        powers, chance = Powers(shift), expit(rows.predictor + nodes(self._series)[:, None])
        residual = powers.series(self._by_slot(rows.weights * (rows.target - chance)), 1)
        root = powers.root_of_witness()
        left, right, with_own = [root, *damped], [root, *[residual] * len(damped)], [residual]
        if self._hessian != "none":
            slope = powers.series(self._by_slot(rows.weights * chance * (1 - chance)), COLUMN_LEVEL)
            weighted = columns * slope
            with_own.append(weighted)
            left += [damped[j] for j, _ in self._plan.encrypted_pairs]
            right += [weighted[k] for _, k in self._plan.encrypted_pairs]
            self._add_own_pairs(rows.x, slope)
        self._with_encrypted.add_products(stack(left), stack(right))
        self._add(self._with_own, baby_steps(stack(with_own), self._packing), rows.x * self._plan.layout.damping)

    def _by_slot(self, values: Floats) -> Floats:
        return np.pad(coefficients(values), [(0, 0), (0, self._packing.slots - values.shape[1])])

    def _add_own_pairs(self, x: Floats, slope: Cipher) -> None:
        steps = baby_steps(slope.lowered(1), self._packing) if self._bundles else []
        for bundle, totals in zip(self._bundles, self._among_own, strict=True):
            first, second = self._plan.own_pairs[bundle].T
            self._add(totals, steps, x.take(first, axis=1) * x.take(second, axis=1) * self._engine.parameters.gain)

    def _add(self, totals: Totals, steps: Sequence[Cipher], vectors: Floats) -> None:
        totals.add(steps, diagonals(vectors, self._engine, self._packing))

    def finish(self) -> Cipher:
        single = over_periods(self._with_encrypted.finish(), 1, self._packing)
        return stack([single, self._with_own.finish(), *(totals.finish() for totals in self._among_own)])
