"""A pooled table in ML's hands: sums over its encrypted rows, spread over the workers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import lru_cache
from itertools import groupby

from .._errors import PeerError
from .backend import Backend, Plain
from .cipher import Cipher, Engine, dot, parted, stack
from .functions import Sigmoid, lane_mask, spread_block, total
from .layout import Product, RunningSums, TableShape
from .matrix import SweptMatrix, gather_matrix
from .workers import Budget, Effect, Shard, Store, WorkerPool, effect

_SUMS_PER_CALL = 64
_PARTS_PER_BATCH = 32  # bounds the memory that the sigmoid and a refresh take


class TableShard(Shard):
    """One worker's part of the work that grows with the rows."""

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


class ShardedTable:
    """An encrypted table whose rows are divided among the workers.

    In the formulas below, X has n rows and columns whose mean square is 1. Sums come times the parameters' gain.

    Where the rows are not reweighted, the last column is the target. Where they are, each row is multiplied by
    its label, −1 or +1.
    """

    def __init__(self, shape: TableShape, engine: Engine, pool: WorkerPool) -> None:
        self.shape, self.engine = shape, engine
        self.penalty: Cipher | None = None  # the ridge of each column, where ML solves a logistic fit
        self.row_weights: Cipher | None = None  # of a sample, where they are not part of the rows
        self._layout, self._pool = shape.layout, pool
        self._unit = (shape.rows / shape.parameters.gain) ** 0.5  # what takes a ciphertext's columns to X's
        self._busy: dict[Future[None], int] = {}
        self._owners: list[int] = []  # the worker that has each chunk

    def weighted_matrix(self, weights: Cipher | None) -> SweptMatrix:
        return SweptMatrix(gather_matrix(self.weighted_sums(weights), self.shape.plan, self._layout), self.shape)

    def add_chunk(self, parts: Sequence[bytes]) -> None:
        """Gives the next chunk to a worker, and waits while all are busy."""
        pool, chunk = self._pool, len(self._owners)
        if not chunk:
            pool.everyone(TableShard.begin_sums, self.shape.plan)
        if not self.shape.reweighted:  # the chunk is used once, so any free worker will do
            self._settle(pool.size - 1)
            method, worker = TableShard.add_rows, min(set(range(pool.size)) - set(self._busy.values()))
        else:
            self._settle(pool.size)
            method, worker = TableShard.keep_rows, chunk % pool.size
        self._busy[pool.submit(worker, method, chunk, parts)] = worker
        self._owners.append(worker)

    def _settle(self, most_busy: int) -> None:
        while len(self._busy) > most_busy:
            done = self._pool.first_done(self._busy)
            del self._busy[done]
            done.result()

    def _chunks_by_worker(self) -> dict[int, list[int]]:
        chunks: dict[int, list[int]] = {}
        for chunk, worker in enumerate(self._owners):
            chunks.setdefault(worker, []).append(chunk)
        return chunks

    def tanh(self, coef: Cipher, sigmoid: Sigmoid) -> Cipher:
        """Computes tanh(Xθ/2) for every row. `coef` is θ in the layout's lanes."""
        pool, factor = self._pool, self._unit * sigmoid.input_scale
        self._settle(0)
        self.engine.ensure([coef], 2)
        sent = coef.dump()
        calls = [
            pool.submit(w, TableShard.times, chunks, sent, factor) for w, chunks in self._chunks_by_worker().items()
        ]
        answers = [pool.result(call) for call in calls]
        eta = [
            self.engine.load([answer[part] for answer in answers if part in answer]).sum()
            for part in range(self._layout.row_parts)
        ]
        with self.engine.pairing():
            return stack([sigmoid(stack(eta[i : i + _PARTS_PER_BATCH])) for i in range(0, len(eta), _PARTS_PER_BATCH)])

    def score_sums(self, tanh: Cipher) -> Cipher:
        """The log-likelihood's gradient Xᵀσ(−Xθ)/n: the total of each column's lane."""
        pool, lanes = self._pool, self._layout.lanes
        with self.engine.pairing():
            if self.row_weights is None:
                self.engine.ensure([tanh], 2)
            weighted = 1.0 - tanh if self.row_weights is None else (1.0 - tanh) * self.row_weights
            self.engine.ensure([weighted], 2)
        misses = weighted.dump()
        pool.everyone(TableShard.begin_sums, ())
        for worker, chunks in self._chunks_by_worker().items():
            needed = {block // lanes: misses[block // lanes] for c in chunks for block in (2 * c, 2 * c + 1)}
            self._busy[pool.submit(worker, TableShard.add_transposed, chunks, needed, 0.5 / self._unit)] = worker
        return stack(list(self._finish_sums(self._layout.groups)))

    def weighted_sums(self, weights: Cipher | None) -> Iterator[Cipher]:
        """Yields XᵀWX/n in the order of the layout's plan, a few products at a time."""
        pool = self._pool
        if self.shape.reweighted:  # else the sums were formed as the rows arrived
            if self.row_weights is not None:
                weights = self.row_weights if weights is None else weights * self.row_weights
            pool.everyone(TableShard.begin_sums, self.shape.plan)
            for chunk, worker in enumerate(self._owners):
                spread = None if weights is None else self._spread(weights, chunk)
                self._settle(4 * pool.size)
                self._busy[pool.submit(worker, TableShard.add_weighted, chunk, spread)] = worker
        return self._finish_sums(len(self.shape.plan))

    def _spread(self, weights: Cipher, chunk: int) -> list[bytes]:
        layout = self._layout
        self.engine.ensure([weights])
        both = stack([spread_block(weights[b // layout.lanes], b, layout) for b in (2 * chunk, 2 * chunk + 1)])
        with self.engine.pairing():
            self.engine.ensure([both], 2)
        return both.dump()

    def _finish_sums(self, count: int) -> Iterator[Cipher]:
        pool = self._pool
        turns = [
            [pool.submit(worker, TableShard.finish_sums, _SUMS_PER_CALL) for worker in self._chunks_by_worker()]
            for _ in range(0, count, _SUMS_PER_CALL)
        ]
        self._settle(0)
        while turns:
            first, *rest = (self.engine.load(pool.result(call)) for call in turns.pop(0))
            yield sum(rest, first)
