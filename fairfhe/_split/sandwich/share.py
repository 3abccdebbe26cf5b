"""A worker's blocks of one sandwich. Each block is forgotten once its squares are added."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ..._algebra.worker import Effect, effect
from ..._ckks.cipher import Cipher, stack
from ..._protocol import messages as m
from ..._stats.rotated import RotatedIndicators
from ..._types import Floats
from ..regression.layout import DeepLayout
from ..regression.plan import RowsAtMl
from ..regression.predictor import Coefficients
from ..regression.series import Shifted
from ..regression.share import RegressionShare
from .levels import FACTOR_LEVEL, WIDEST_SERIES
from .squares import RotatedTotals, RowSquares


class SandwichShare(RegressionShare):
    @effect(Effect.RESTARTS_SUMS)
    def begin_sandwich(
        self,
        layout: DeepLayout,
        request: m.Sandwich,
        levels: RotatedIndicators | None,
        clusters: RotatedIndicators | None,
    ) -> None:
        """`levels` has an absorbed factor's columns, which follow those of each block."""
        self._levels = levels
        self._layout, self._logistic = layout, request.logistic
        # Vectors at one level share the encoding of the controls' diagonals.
        by_level = [request.coef[:1], request.coef[1:]] if request.logistic else [request.coef]
        self._vectors = [Coefficients(self._deep.load(parts), layout) for parts in by_level]
        self._mix = self._deep.load(request.mix)
        self._squares = RotatedTotals(self._deep, layout.packing, clusters) if clusters else RowSquares(self._deep)

    @effect(Effect.CHANGES_SUMS)
    def add_squares(self, block: int, rows: RowsAtMl, from_comp: Sequence[bytes]) -> None:
        """`from_comp` has the groups' part of the shift, then their part of each h, and a logistic fit's mask."""
        span = slice(block * self._layout.block_rows, (block + 1) * self._layout.block_rows)
        from_ml = self._controls_parts(rows.x, span)
        shift, *each_h = (own + self._deep.load([part]) for own, part in zip(from_ml, from_comp, strict=False))
        h = stack(each_h) * self._deep.load(from_comp[-1:]) if self._logistic else stack(each_h)
        self._squares.add(span, h, h * self._mix, self._weighted_residual(rows, shift))

    def _controls_parts(self, formed: Floats, span: slice) -> list[Cipher]:
        """The controls' part of the shift, and then of each h."""
        x = np.hstack([formed, self._levels[span, :]]) if self._levels else formed.copy()
        x *= self._layout.rows**0.5
        return [part for vectors in self._vectors for part in vectors.times(x)]

    def _weighted_residual(self, rows: RowsAtMl, shift: Cipher) -> Cipher:
        if not self._logistic:
            return (self._by_slot(rows.target - rows.predictor) - shift) * self._by_slot(rows.weights)
        shifted = Shifted(shift, WIDEST_SERIES)
        chance = expit(rows.predictor + shifted.nodes[:, None])
        return shifted.function(rows.weights * (rows.target - chance), FACTOR_LEVEL)

    def _by_slot(self, values: Floats) -> Floats:
        return np.pad(values, (0, self._layout.parameters.slots - len(values)))

    @effect(Effect.CHANGES_SUMS)
    def finish_sandwich(self) -> list[bytes]:
        """Each slot has part of a total, so these must not leave ML yet."""
        return self._squares.unfolded().dump()
