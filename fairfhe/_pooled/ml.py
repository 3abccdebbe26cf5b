"""ML's side of a pooled table: it takes the encrypted rows and spreads them over its crew."""

from collections.abc import Iterable, Iterator, Sequence

from .._algebra.crew import InlineCrew
from .._algebra.shape import TableShape
from .._algebra.shard import Shard
from .._algebra.table import ShardedTable
from .._ckks.backend import Backend, open_backend
from .._ckks.cipher import Cipher
from .._errors import PeerError
from .._learning.interface import EncryptedTable, Result, ciphertexts_of
from .._ml.half import KEY_NAMES, MlHalf
from .._ml.refresh import Bootstrapping, Interactive
from .._protocol import messages as m
from .shape import receive_shape


class PooledMl(MlHalf):
    table: ShardedTable
    _engine: Bootstrapping | Interactive | None = None

    def receive_table(self) -> EncryptedTable:
        terms, shape = receive_shape(self)
        self.backend = backend = open_backend(self.parameters)
        self._engine = Bootstrapping(backend) if self.job.refresh == "bootstrap" else Interactive(backend, self.link)
        self._receive_keys(shape, backend)
        self.table = ShardedTable(shape, self._engine, self.crew)
        for _ in range(shape.layout.chunks):
            self.table.add_chunk(list(self.link.receive_parts(m.Rows, shape.chunk_parts)))
            self.link.send(m.Ready())
        if terms.weighted:
            self.table.row_weights = self._engine.load(list(self.link.receive_parts(m.Weights, shape.layout.row_parts)))
        assert self.needs.kind is not None
        return EncryptedTable(terms.names, terms.rows, self.needs.kind, self.table if shape.inverted else None)

    def _receive_keys(self, shape: TableShape, backend: Backend) -> None:
        if self.job.backend == "openfhe":  # it spreads its own work over the cores, and its keys are too large to copy
            self.crew = InlineCrew(1, self.crew.memory)
            self.crew.open(Shard, shape, self.crew.memory, backend)
            for name in KEY_NAMES:
                backend.load_key(name, self.key_pieces(name))
            return
        self.crew.assemble()
        self.crew.open(Shard, shape, self.crew.memory // self.crew.size)
        for name in KEY_NAMES:
            pieces = list(self.key_pieces(name))
            self.crew.everyone(Shard.load_key, name, pieces)
            backend.load_key(name, pieces)

    @property
    def bootstraps(self) -> int:
        return self._engine.bootstraps if self._engine else 0

    def send(self, kind: type[m.Batch], ciphers: Iterable[Cipher]) -> None:
        for cipher in ciphers:
            self.link.send_parts(kind, cipher.dump())


class SolvingMl(PooledMl):
    """ML's half of the methods in which its learner solves the fit."""

    _results: Iterator[Result]

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        if isinstance(request, m.Train) and columns:
            self._results = iter(self.require_learner().fit(columns))
            self._send_next_result()
        elif isinstance(request, m.Continue):
            self._send_next_result()
        else:
            super().answer(request, columns)

    def _send_next_result(self) -> None:
        result = next(self._results, None)
        if result is None:
            raise PeerError("The learner gave up before its model converged.")
        needs_vectors = self.needs.kind == "logistic"
        if any((vector is not None) != needs_vectors for vector in (result.coef, result.step)):
            raise PeerError("A logistic Result needs `coef` and `step`, and a linear one takes neither.")
        self.send(m.Trained, ciphertexts_of(result))
