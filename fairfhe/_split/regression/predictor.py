"""ML's plain rows times encrypted coefficients, which gives each row its own slot."""

import numpy as np

from ..._ckks.cipher import Cipher
from ..._types import Floats
from ..sums.totals import RunningSum, baby_steps, giant_steps
from .layout import DeepLayout


class Coefficients:
    def __init__(self, repeated: Cipher, layout: DeepLayout) -> None:
        self._layout, self._engine, self._level = layout, repeated.engine, repeated.level
        self._steps = baby_steps(repeated, layout.packing)

    def times(self, rows: Floats) -> Cipher:
        """One block of rows times the coefficients, by its diagonals. The result is one level lower."""
        layout, steps = self._layout, self._steps
        padded = np.zeros((layout.parameters.slots, 2 * layout.width))
        padded[: len(rows), : layout.terms] = rows
        padded /= 2
        paired, slots = padded.view(np.complex128), np.arange(len(padded))
        later: list[Cipher] = []  # the giant steps so far, as one: hundreds of terms would hold many
        for giant in reversed(range(0, layout.width, len(steps))):
            diagonals = (paired[slots, (slots + giant + baby) % layout.width] for baby in range(len(steps)))
            total = RunningSum(self._engine, self._level)
            total.add_prepared(
                steps, [self._engine.backend.prepare(np.roll(each, giant), self._level) for each in diagonals]
            )
            later = [giant_steps([total.finish(), *later], len(steps), layout.packing)]
        (half,) = later
        return half + half.conjugate()
