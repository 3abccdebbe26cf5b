"""ML's side of the paper's own mode: it steps towards the optimum under encryption, and sums the Hessian there."""

from collections.abc import Sequence

import numpy as np

from .._ckks.backend import open_backend
from .._ckks.cipher import Cipher, Engine, dot, stack
from .._ckks.functions import spread_block, tanh_of_half
from .._ckks.layout import RunningSums
from .._errors import PeerError
from .._protocol import messages as m
from .._protocol.responder import KEY_NAMES, Responder
from .._protocol.shape import REACH, SERIES_LEVELS, SteppedShape, nearest, receive_shape, step_size, steps_before_look
from ..learn import EncryptedTable


class SteppingMl(Responder):
    _engine: Engine | None = None

    def receive_table(self) -> EncryptedTable:
        terms, table = receive_shape(self)
        self._shape = shape = SteppedShape(table)
        self.backend = backend = open_backend(self.parameters)
        self._engine = Engine(backend)
        for name in KEY_NAMES:
            backend.load_key(name, self.key_pieces(name))
        width, layout = shape.diagonals.width, table.layout
        self._forward = [self._receive_rows(width, shape.forward_level) for _ in shape.parts]
        self._backward = [self._receive_rows(width, shape.backward_level) for _ in shape.parts]
        self._blocks = [self._receive_rows(layout.groups, shape.blocks_level) for _ in range(2 * layout.chunks)]
        self._penalty = self._load(self.link.receive(m.Penalty).parts, shape.forward_level)
        self._finished: dict[frozenset[int], Cipher] = {}
        self._pieces: list[Cipher] = []  # of the next fit's P
        return EncryptedTable(terms.names, terms.rows, "logistic", None)

    def _receive_rows(self, count: int, level: int) -> Cipher:
        loaded = []
        for part in self.link.receive_parts(m.Rows, count):
            loaded.append(self._load([part], level))
            self.link.send(m.Ready())
        return stack(loaded)

    def _load(self, parts: Sequence[bytes], level: int) -> Cipher:
        assert self._engine is not None
        cipher = self._engine.load(parts)
        if cipher.level != level:
            raise PeerError("Comp sent a ciphertext at another level than its place needs.")
        return cipher

    @property
    def bootstraps(self) -> int:
        return self._engine.bootstraps if self._engine else 0

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        if isinstance(request, m.Preconditioner) and len(self._pieces) < self._shape.diagonals.width:
            self._pieces.extend(self._load(request.parts, self._shape.preconditioner_level))
        elif isinstance(request, m.Train) and len(self._pieces) == self._shape.diagonals.width:
            self._begin(columns)
            self._step_and_send()
        elif isinstance(request, m.Continue):
            self._step_and_send()
        elif isinstance(request, m.Curvature):
            self._finished[frozenset(columns)] = self._coef
            self.link.send_parts(m.Sums, self._hessian_sums())
        else:
            super().answer(request, columns)

    def _begin(self, columns: Sequence[int]) -> None:
        self._preconditioner, self._pieces = stack(self._pieces), []
        zeros, start = self._penalty + -self._penalty, nearest(self._finished, columns)
        self._coef = zeros if start is None else self._finished[start]
        self._update, self._taken, self._from_zero = zeros, 0, start is None
        diagonals = self._shape.diagonals
        self._unused = diagonals.short(np.isin(np.arange(diagonals.width), columns, invert=True).astype(float))

    def _step_and_send(self) -> None:
        for _ in range(steps_before_look(self._taken, from_zero=self._from_zero)):
            self._step()
            self.link.send(m.Stepped())
        self.link.send_parts(m.Trained, self._coef.dump())

    def _step(self) -> None:
        """Only the update is bootstrapped. Its error shrinks with it, and the coefficients never lose a level."""
        diagonals, coef, (rate, momentum) = self._shape.diagonals, self._coef, step_size(self._taken)
        misses = [rate - tanh for tanh in self._tanh(rate)]
        by_part = [diagonals.times(rows, miss) for rows, miss in zip(self._backward, misses, strict=True)]
        gradient = diagonals.folded(stack(by_part).sum()) - self._penalty * coef * rate
        # P moves no coefficient outside the fit, so those are drawn to zero here, whatever noise has left in them.
        carried = dot([(self._update, momentum), (coef, -rate * self._unused)])
        self._update = (diagonals.times(self._preconditioner, gradient) + carried).bootstrapped()
        self._coef = coef + self._update
        self._taken += 1

    def _tanh(self, factor: float) -> list[Cipher]:
        """The factor times tanh(η/2) of each row's log-odds η, in tall vectors."""
        log_odds = [self._shape.diagonals.times(rows, self._coef) for rows in self._forward]
        return [tanh_of_half(each, REACH, SERIES_LEVELS, factor) for each in log_odds]

    def _hessian_sums(self) -> list[bytes]:
        """Four times the Hessian, as the products of (1 − tanh) X with (1 + tanh) X."""
        assert self.backend is not None
        table, tanh = self._shape.table, self._tanh(1.0)
        layout, plan = table.layout, table.plan
        sums = RunningSums(self.backend, layout, plan)
        for number, block in enumerate(self._blocks[: -(-table.rows // layout.lane_size)]):
            moved = block * spread_block(tanh[number // layout.lanes], number, layout)
            sums.add_pairs(block - moved, block + moved)
        return sums.finish(len(plan))
