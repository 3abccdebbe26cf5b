"""ML's side of a pooled table: it spreads the encrypted rows over its workers, and answers each fitter."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from .._ckks.backend import Backend, open_backend
from .._ckks.cipher import Cipher, Engine, parted, stack
from .._ckks.functions import REACH, WIDE_REACH, Sigmoid
from .._ckks.layout import TableShape
from .._ckks.table import ShardedTable, TableShard
from .._ckks.workers import InlinePool
from .._errors import PeerError
from .._protocol import messages as m
from .._protocol.link import Link
from .._protocol.responder import KEY_NAMES, Responder
from .._protocol.shape import receive_shape
from ..learn import EncryptedTable, Result, ciphertexts_of, only_in_fit

_sigmoid = cache(Sigmoid)


class Interactive(Engine):
    """An engine whose exhausted ciphertexts Comp decrypts and encrypts afresh."""

    def __init__(self, backend: Backend, link: Link) -> None:
        super().__init__(backend)
        self._link, self._pairs = link, False

    @contextmanager
    def pairing(self) -> Iterator[None]:
        before, self._pairs = self._pairs, self.parameters.complex_slots
        try:
            yield
        finally:
            self._pairs = before

    def _renew(self, parts: list[Cipher]) -> Cipher:
        if not self._link.may_send(m.Exhausted):  # Comp grants refreshes for a fit, and answers none between fits
            raise only_in_fit()
        half = len(parts) // 2 if self._pairs else 0
        fresh: list[Cipher] = []
        if half:
            paired = stack(parts[:half]) + stack(parts[half : 2 * half]).times_i()
            fresh += parted(self._refreshed(m.ExhaustedPairs, list(paired)))
        if rest := parts[2 * half :]:
            fresh.append(self._refreshed(m.Exhausted, rest))
        return stack(fresh)

    def _refreshed(self, kind: type[m.Batch], parts: list[Cipher]) -> Cipher:
        self._link.send_parts(kind, (data for part in parts for data in part.dump()))
        fresh = self.load(list(self._link.receive_parts(m.Refreshed, len(parts))))
        if fresh.level != self.parameters.levels:
            raise PeerError("Comp's refresh did not restore the level.")
        return fresh


class Bootstrapping(Engine):
    """An engine that renews its exhausted ciphertexts alone."""

    def _renew(self, parts: list[Cipher]) -> Cipher:
        return stack([part.bootstrapped() for part in parts])


class PooledMl(Responder):
    table: ShardedTable
    _tanh: Cipher  # of half the linear predictor, at the last point that Comp sent
    _results: Iterator[Result]  # of the learner's fit that is under way
    _engine: Bootstrapping | Interactive | None = None

    def receive_table(self) -> EncryptedTable:
        terms, shape = receive_shape(self)
        self.backend = backend = open_backend(self.parameters)
        self._engine = Bootstrapping(backend) if self.job.refresh == "bootstrap" else Interactive(backend, self.link)
        self._receive_keys(shape, backend)
        self.table = ShardedTable(shape, self._engine, self.pool)
        for _ in range(shape.layout.chunks):
            self.table.add_chunk(list(self.link.receive_parts(m.Rows, shape.chunk_parts)))
            self.link.send(m.Ready())
        if terms.weighted:
            self.table.row_weights = self._engine.load(list(self.link.receive_parts(m.Weights, shape.layout.row_parts)))
        if shape.inverted and shape.reweighted:
            self.table.penalty = self._engine.load(list(self.link.receive_parts(m.Penalty, shape.layout.matrix_parts)))
        assert self.method.kind is not None
        return EncryptedTable(terms.names, terms.rows, self.method.kind, self.table if shape.inverted else None)

    def _receive_keys(self, shape: TableShape, backend: Backend) -> None:
        if self.job.backend == "openfhe":  # it spreads its own work over the cores, and its keys are too large to copy
            self.pool = InlinePool(1, self.pool.memory)
            self.pool.open(TableShard, shape, self.pool.memory, backend)
            for name in KEY_NAMES:
                backend.load_key(name, self.key_pieces(name))
            return
        self.pool.assemble()
        self.pool.open(TableShard, shape, self.pool.memory // self.pool.size)
        for name in KEY_NAMES:
            pieces = list(self.key_pieces(name))
            self.pool.everyone(TableShard.load_key, name, pieces)
            backend.load_key(name, pieces)

    @property
    def bootstraps(self) -> int:
        return self._engine.bootstraps if self._engine else 0

    def send(self, kind: type[m.Batch], ciphers: Iterable[Cipher]) -> None:
        for cipher in ciphers:
            self.link.send_parts(kind, cipher.dump())

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        match request, self.method.solve, self.method.kind:
            case m.CrossProducts(), "comp", "linear":  # they were summed as the rows arrived
                self.send(m.Sums, self.table.weighted_sums(None))
            case m.Point() as point, "comp", "logistic":
                self._send_gradient(point)
            case m.Curvature(), "comp", "logistic":
                self.send(m.Sums, self.table.weighted_sums(1.0 - self._tanh * self._tanh))
            case m.Train(), "ml", _ if columns:
                self._results = iter(self.require_learner().fit(columns))
                self._send_next_result()
            case m.Continue(), "ml", _:
                self._send_next_result()
            case _:
                super().answer(request, columns)

    def _send_next_result(self) -> None:
        result = next(self._results, None)
        if result is None:
            raise PeerError("The learner gave up before its model converged.")
        needs_vectors = self.method.kind == "logistic"
        if any((vector is not None) != needs_vectors for vector in (result.coef, result.step)):
            raise PeerError("A logistic Result needs `coef` and `step`, and a linear one takes neither.")
        self.send(m.Trained, ciphertexts_of(result))

    def _send_gradient(self, point: m.Point) -> None:
        table = self.table
        if len(point.parts) != table.shape.layout.groups:
            raise PeerError("Comp sent the wrong number of coefficients.")
        self._tanh = table.tanh(table.engine.load(point.parts), _sigmoid(WIDE_REACH if point.wide else REACH))
        self.send(m.Sums, [table.score_sums(self._tanh)])
