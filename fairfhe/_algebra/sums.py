"""Sums of products that stay unfinished until every row is in: the inner loop of all training."""

from collections.abc import Sequence

from .._ckks.backend import Backend, Raw
from .._ckks.cipher import Cipher
from .layout import Layout, Product

Factors = dict[tuple[int, int], Raw]  # by group and shift

_BLOCKS_AT_ONCE = 8  # the kernel reads and writes each sum once for so many


class RunningSums:
    def __init__(self, backend: Backend, layout: Layout, plan: Sequence[Product]) -> None:
        self._backend, self._layout = backend, layout
        self._plan = [((key.left, key.left_shift), (key.right, key.right_shift)) for key in plan]
        self._sums: list[Raw] = []
        self._waiting: list[list[tuple[Raw, Raw]]] = []

    def add(self, pairs: list[tuple[Raw, Raw]]) -> None:
        """One more product for each sum."""
        self._waiting.append(pairs)
        if len(self._waiting) == _BLOCKS_AT_ONCE:
            self._multiply()

    def _multiply(self) -> None:
        if self._waiting:
            self._sums = self._backend.add_products(self._sums, list(zip(*self._waiting, strict=True)))
            self._waiting = []

    def add_pairs(self, left: Cipher, right: Cipher) -> None:
        """Adds every planned product of two blocks' groups."""
        layout = self._layout
        a = self._shifted(left, 1, layout.giant_step)
        b = self._shifted(right, layout.giant_step, layout.lanes)
        self.add([(a[i], b[j]) for i, j in self._plan])

    def finish(self, count: int) -> list[bytes]:
        """The next `count` sums."""
        self._multiply()
        done, self._sums = self._sums[:count], self._sums[count:]
        return [self._backend.dump(self._backend.finish(product)) for product in done]

    def _shifted(self, block: Cipher, step: int, end: int) -> Factors:
        factors: Factors = {}
        for shift in range(0, end, step):
            block = block.rotate(step * self._layout.lane_size) if shift else block
            factors |= {(group, shift): raw for group, raw in enumerate(block.parts)}
        return factors
