"""One worker's share of the work that grows with the rows. Arguments and results are bytes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby

from .._ckks.backend import Backend, Plain
from .._ckks.cipher import Cipher, dot, stack
from .._ckks.pairs import parted
from .._errors import PeerError
from .layout import Product
from .shape import TableShape
from .slots import lane_mask, spread_block, total
from .store import Budget, Store
from .sums import RunningSums
from .worker import Effect, WorkerShare, effect


class Shard(WorkerShare):
    def __init__(self, shape: TableShape, memory: int, backend: Backend | None = None) -> None:
        super().__init__(shape.parameters, backend)
        self._layout = shape.layout
        self._sums = RunningSums(self._engine.backend, self._layout, ())
        self._kept = Store(self._blocks, Budget(memory))

    @effect(Effect.RESTARTS_SUMS)
    def begin_sums(self, plan: Sequence[Product]) -> None:
        self._sums = RunningSums(self._engine.backend, self._layout, plan)

    @effect(Effect.CHANGES_SUMS)
    def add_rows(self, chunk: int, parts: Sequence[bytes]) -> None:
        """Adds a chunk's cross-products to the running sums, and forgets the chunk."""
        if self._engine.parameters.complex_slots:
            paired = self._fresh(parts).lowered(1)
            self._sums.add_pairs(paired, paired.conjugate())
        else:
            self._add_products(self._blocks(parts))

    @effect(Effect.KEEPS)
    def keep_rows(self, chunk: int, parts: Sequence[bytes]) -> None:
        if self._engine.parameters.complex_slots:
            parts = stack(parted(self._fresh(parts))).dump()
        self._kept.put(chunk, parts)

    @effect(Effect.CHANGES_SUMS)
    def add_weighted(self, chunk: int, weights: Sequence[bytes] | None) -> None:
        """Adds a kept chunk's XᵀWX to the running sums. Each block's weights fill every lane."""
        self._add_products(self._kept[chunk], self._engine.load(weights) if weights else None)

    @effect(Effect.CHANGES_SUMS)
    def add_transposed(self, chunks: Sequence[int], values: Mapping[int, bytes], factor: float) -> None:
        """Adds factor · Xᵀv, a sum for each group. `values` has the parts of v that these chunks need."""
        layout = self._layout
        loaded = lru_cache(1)(lambda part: self._engine.load([values[part]]))
        for number, block in self._numbered(chunks):
            spread = spread_block(loaded(number // layout.lanes), number, layout, factor)
            level = min(block.level, spread.level)
            (repeated,) = spread.parts_at(level)
            self._sums.add([(group, repeated) for group in block.parts_at(level)])

    @effect(Effect.NONE)
    def times(self, chunks: Sequence[int], coefficients: Sequence[bytes], factor: float) -> dict[int, bytes]:
        """Computes these chunks' rows of factor · Xβ, by the part that they fall in; other rows are zero."""
        layout, beta = self._layout, self._engine.load(coefficients)

        def masked(number: int, block: Cipher) -> tuple[Cipher, Plain]:
            products = total(dot(list(zip(block, beta, strict=True))), layout.lane_size, layout.slots)
            return products, factor * lane_mask(number, layout)

        by_part = groupby(self._numbered(chunks), lambda numbered: numbered[0] // layout.lanes)
        return {part: dot([masked(*numbered) for numbered in blocks]).dump()[0] for part, blocks in by_part}

    @effect(Effect.CHANGES_SUMS)
    def finish_sums(self, count: int) -> list[bytes]:
        """The next `count` sums."""
        return self._sums.finish(count)

    def _fresh(self, parts: Sequence[bytes]) -> Cipher:
        rows = self._engine.load(parts)
        if rows.level != self._engine.parameters.levels:
            raise PeerError("Comp sent rows that are not freshly encrypted.")
        return rows

    def _blocks(self, parts: Sequence[bytes]) -> list[Cipher]:
        chunk, groups = self._fresh(parts), self._layout.groups
        return [chunk[:groups], chunk[groups:]]

    def _numbered(self, chunks: Sequence[int]) -> Iterable[tuple[int, Cipher]]:
        return (block for chunk in chunks for block in enumerate(self._kept[chunk], 2 * chunk))

    def _add_products(self, blocks: list[Cipher], weights: Cipher | None = None) -> None:
        if not self._engine.parameters.complex_slots:
            for number, block in enumerate(blocks):
                self._sums.add_pairs(block if weights is None else block * weights[number], block)
            return
        # The real part of (a + ib)(c − id) is ac + bd, so one product serves both blocks. Decryption,
        # which every sum meets next, drops the imaginary part.
        first, second = (block.lowered(1) for block in blocks)
        imaginary = second.times_i()
        if weights is None:
            left = first + imaginary
        else:
            left = dot([(blocks[0], weights[0]), (blocks[1], weights[1].times_i())])
        self._sums.add_pairs(left, first - imaginary)
