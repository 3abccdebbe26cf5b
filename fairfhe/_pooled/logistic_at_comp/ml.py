"""ML sums the gradient and the Hessian at the points that Comp sends."""

from collections.abc import Sequence
from functools import cache

from ..._algebra.functions import REACH, WIDE_REACH, Sigmoid
from ..._ckks.cipher import Cipher
from ..._errors import PeerError
from ..._protocol import messages as m
from ..ml import PooledMl

_sigmoid = cache(Sigmoid)


class DerivativesMl(PooledMl):
    _tanh: Cipher  # of half the linear predictor, at the last point

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        if isinstance(request, m.Point):
            self._send_gradient(request)
        elif isinstance(request, m.Curvature):
            self.send(m.Sums, self.table.weighted_sums(1.0 - self._tanh * self._tanh))
        else:
            super().answer(request, columns)

    def _send_gradient(self, point: m.Point) -> None:
        table = self.table
        if len(point.parts) != table.shape.layout.groups:
            raise PeerError("Comp sent the wrong number of coefficients.")
        self._tanh = table.tanh(table.engine.load(point.parts), _sigmoid(WIDE_REACH if point.wide else REACH))
        self.send(m.Sums, [table.score_sums(self._tanh)])
