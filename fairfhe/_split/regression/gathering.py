"""The totals at one point, as they gather block by block. `DeepLayout.periods` has their order."""

from collections.abc import Sequence

from scipy.special import expit

from ..._ckks.cipher import Cipher, Engine, stack
from ..._protocol.messages import Hessians
from ..._types import Floats
from ..sums.totals import RunningSum, Totals, baby_steps, diagonals
from .layout import COLUMN_LEVEL, Series
from .plan import RegressionPlan, RowsAtMl
from .series import Shifted, Unshifted


class Gathering:
    def __init__(self, plan: RegressionPlan, engine: Engine, series: Series | None, hessian: Hessians) -> None:
        self._plan, self._engine, self._series, self._hessian = plan, engine, series, hessian
        self._packing = packing = plan.layout.packing
        self._with_own = Totals(plan.layout.terms, engine, packing)
        self._with_encrypted = RunningSum(engine, 1)
        self._bundles = packing.bundles(len(plan.own_pairs)) if hessian == "whole" else []
        self._among_own = [Totals(len(bundle), engine, packing) for bundle in self._bundles]

    def add(self, rows: RowsAtMl, columns: Cipher, damped: Cipher, shift: Cipher, mask: Cipher | None) -> None:
        """Comp's `columns` have a length of √rows, and `damped` of the layout's damping. `shift` is over the reach."""
        shifted = Shifted(shift, self._series) if self._series else Unshifted(shift)
        chance = expit(rows.predictor + shifted.nodes[:, None])
        misses = rows.weights * (rows.target - chance)
        residual = shifted.function(misses, 1) if mask is None else shifted.function(misses, COLUMN_LEVEL) * mask
        root = shifted.root_of_witness()
        left, right, with_own = [root, *damped], [root, *[residual] * len(damped)], [residual]
        if self._hessian != "none":
            slope = shifted.function(rows.weights * chance * (1 - chance), COLUMN_LEVEL)
            weighted = columns * slope
            with_own.append(weighted)
            left += [damped[j] for j, _ in self._plan.encrypted_pairs]
            right += [weighted[k] for _, k in self._plan.encrypted_pairs]
            self._add_own_pairs(rows.x, slope if mask is None else slope * mask)
        self._with_encrypted.add_products(stack(left), stack(right))
        self._add(self._with_own, baby_steps(stack(with_own), self._packing), rows.x * self._plan.layout.damping)

    def _add_own_pairs(self, x: Floats, slope: Cipher) -> None:
        steps = baby_steps(slope.lowered(1), self._packing) if self._bundles else []
        for bundle, totals in zip(self._bundles, self._among_own, strict=True):
            first, second = self._plan.own_pairs[bundle].T
            self._add(totals, steps, x.take(first, axis=1) * x.take(second, axis=1) * self._engine.parameters.gain)

    def _add(self, totals: Totals, steps: Sequence[Cipher], vectors: Floats) -> None:
        totals.add(steps, diagonals(vectors, self._engine, self._packing))

    def unfolded(self) -> Cipher:
        totals = [self._with_own, *self._among_own]
        return stack([self._with_encrypted.finish(), *(each.unfolded() for each in totals)])
