"""The encrypted table as a learner sees it: sums over rows, spread over the crew."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from .._ckks.cipher import Cipher, Engine, stack
from .._ml.refresh import only_in_fit
from .._protocol.messages import Job
from .crew import Crew
from .functions import Sigmoid
from .gather import gather_matrix
from .matrix import DeferredMatrix, Matrix
from .shard import Shard
from .slots import spread_block

_SUMS_PER_CALL = 64
_PARTS_PER_BATCH = 32  # bounds the memory that the sigmoid and a refresh take


class EncryptedTable:
    """Columns are known by their number; `names` has their terms.

    In the formulas below, X has n rows and columns whose mean square is 1. A linear job's last column
    is the target. Sums come times the parameters' gain.
    """

    def __init__(self, job: Job, engine: Engine, crew: Crew) -> None:
        self.names, self.rows = job.names, job.rows
        self._job, self._layout, self._engine, self._crew = job, job.layout, engine, crew
        self._unit = (job.rows / job.parameters.gain) ** 0.5  # what takes a ciphertext's columns to X's
        self._plan = job.layout.plan(range(len(job.names)), job.sources)
        self._penalty: Cipher | None = None
        self._busy: dict[Future[Any], int] = {}
        self._owners: list[int] = []  # the worker that has each chunk
        self._matrix = DeferredMatrix(self._form_cross_products, job)
        crew.everyone(Shard.begin_sums, self._plan)

    def cross_products(self) -> Matrix:
        """XᵀX/n over all columns. It is formed once, when it is first computed on, so asking for it is free."""
        return self._matrix

    def _form_cross_products(self) -> Cipher:
        if self._job.solve != "ml":  # the sums are then Comp's, and ML lacks the keys that would arrange them
            raise only_in_fit()
        return self._weighted_matrix(None)._cipher

    def _weighted_matrix(self, weights: Cipher | None) -> Matrix:
        return Matrix(gather_matrix(self._weighted_sums(weights), self._plan, self._layout), self._job)

    def _add(self, parts: Sequence[bytes]) -> None:
        """Gives the next chunk to a worker, and waits while all are busy."""
        crew, chunk = self._crew, len(self._owners)
        if self._job.kind == "linear":  # the chunk is used once, so any free worker will do
            self._settle(crew.size - 1)
            method, worker = Shard.add_rows, min(set(range(crew.size)) - set(self._busy.values()))
        else:
            self._settle(crew.size)
            method, worker = Shard.keep_rows, chunk % crew.size
        self._busy[crew.submit(worker, method, chunk, parts)] = worker
        self._owners.append(worker)

    def _settle(self, most_busy: int) -> None:
        while len(self._busy) > most_busy:
            done = self._crew.first_done(self._busy)
            del self._busy[done]
            done.result()

    def _chunks_by_worker(self) -> dict[int, list[int]]:
        chunks: dict[int, list[int]] = {}
        for chunk, worker in enumerate(self._owners):
            chunks.setdefault(worker, []).append(chunk)
        return chunks

    def _tanh(self, coef: Cipher, sigmoid: Sigmoid) -> Cipher:
        """tanh(Xθ/2) for every row. `coef` is θ in the layout's lanes."""
        crew, factor = self._crew, self._unit * sigmoid.input_scale
        self._settle(0)
        self._engine.ensure([coef], 2)
        sent = coef.dump()
        calls = [crew.submit(w, Shard.times, chunks, sent, factor) for w, chunks in self._chunks_by_worker().items()]
        shares = [crew.result(call) for call in calls]
        eta = [
            self._engine.load([share[part] for share in shares if part in share]).sum()
            for part in range(self._layout.row_parts)
        ]
        return stack([sigmoid(stack(eta[i : i + _PARTS_PER_BATCH])) for i in range(0, len(eta), _PARTS_PER_BATCH)])

    def _score_sums(self, tanh: Cipher) -> Cipher:
        """The log-likelihood's gradient Xᵀσ(−Xθ)/n: the total of each column's lane."""
        crew, lanes = self._crew, self._layout.lanes
        self._engine.ensure([tanh], 2)
        misses = (1.0 - tanh).dump()
        crew.everyone(Shard.begin_sums, ())
        for worker, chunks in self._chunks_by_worker().items():
            needed = {block // lanes: misses[block // lanes] for c in chunks for block in (2 * c, 2 * c + 1)}
            self._busy[crew.submit(worker, Shard.add_transposed, chunks, needed, 0.5 / self._unit)] = worker
        return stack(list(self._finish_sums(self._layout.groups)))

    def _weighted_sums(self, weights: Cipher | None) -> Iterator[Cipher]:
        """XᵀWX/n in the order of the layout's plan, a few products at a time."""
        crew = self._crew
        if self._job.kind == "logistic":  # a linear job's sums were formed as the rows arrived
            crew.everyone(Shard.begin_sums, self._plan)
            for chunk, worker in enumerate(self._owners):
                spread = None if weights is None else self._spread(weights, chunk)
                self._settle(4 * crew.size)
                self._busy[crew.submit(worker, Shard.add_weighted, chunk, spread)] = worker
        return self._finish_sums(len(self._plan))

    def _spread(self, weights: Cipher, chunk: int) -> list[bytes]:
        layout = self._layout
        self._engine.ensure([weights])
        both = stack([spread_block(weights[b // layout.lanes], b, layout) for b in (2 * chunk, 2 * chunk + 1)])
        self._engine.ensure([both], 2)
        return both.dump()

    def _finish_sums(self, count: int) -> Iterator[Cipher]:
        crew = self._crew
        turns = [
            [crew.submit(worker, Shard.finish_sums, _SUMS_PER_CALL) for worker in self._chunks_by_worker()]
            for _ in range(0, count, _SUMS_PER_CALL)
        ]
        self._settle(0)
        while turns:
            first, *rest = (self._engine.load(crew.result(call)) for call in turns.pop(0))
            yield sum(rest, first)
