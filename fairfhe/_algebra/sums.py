"""Sums of products that stay unfinished until every row is in: the inner loop of all training."""

from collections.abc import Iterable, Sequence

from .._ckks.backend import Backend, Raw
from .._ckks.cipher import Cipher
from .layout import Layout, Product

Factors = dict[tuple[int, int], Raw]  # by group and shift


class RunningSums:
    def __init__(self, backend: Backend, layout: Layout, plan: Sequence[Product]) -> None:
        self._backend, self._layout = backend, layout
        self._plan = [((key.left, key.left_shift), (key.right, key.right_shift)) for key in plan]
        self._sums: list[Raw] = []
        self._waiting: tuple[Factors, Factors] | None = None
        self._surplus: tuple[Factors, Factors] = ({}, {})

    def add(self, products: Iterable[Raw]) -> None:
        self._sums = list(map(self._backend.accumulate, self._sums, products) if self._sums else products)

    def add_pairs(self, left: Cipher, right: Cipher) -> None:
        """Adds every planned product of two blocks' groups.

        Blocks are taken two at a time, by Winograd's a₁b₁ + a₂b₂ = (a₁ + b₂)(a₂ + b₁) − a₁a₂ − b₁b₂.
        That trades a multiplication for two additions, as the last two terms serve many products.
        """
        layout, backend = self._layout, self._backend
        a2 = self._shifted(left, 1, layout.giant_step)
        b2 = self._shifted(right, layout.giant_step, layout.lanes)
        if self._waiting is None:
            self._waiting = a2, b2
            return
        (a1, b1), self._waiting = self._waiting, None
        self.add(backend.multiply(backend.add(a1[i], b2[j]), backend.add(a2[i], b1[j])) for i, j in self._plan)
        for surplus, first, second in zip(self._surplus, (a1, b1), (a2, b2), strict=True):
            for key, factor in first.items():
                product = backend.multiply(backend.negate(factor), second[key])
                surplus[key] = backend.accumulate(surplus[key], product) if key in surplus else product

    def finish(self, count: int) -> list[bytes]:
        """The next `count` sums."""
        backend = self._backend
        if self._waiting:
            (a, b), self._waiting = self._waiting, None
            self.add(backend.multiply(a[i], b[j]) for i, j in self._plan)
        if self._surplus[0]:
            (a, b), self._surplus = self._surplus, ({}, {})
            self.add(a[i] for i, _ in self._plan)
            self.add(b[j] for _, j in self._plan)
        done, self._sums = self._sums[:count], self._sums[count:]
        return [backend.dump(backend.finish(product)) for product in done]

    def _shifted(self, block: Cipher, step: int, end: int) -> Factors:
        factors: Factors = {}
        for shift in range(0, end, step):
            block = block.rotate(step * self._layout.lane_size) if shift else block
            factors |= {(group, shift): raw for group, raw in enumerate(block.parts)}
        return factors
