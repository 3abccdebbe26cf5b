"""What ML sends for one fit, under each setting of `solve`."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from .._algebra.functions import REACH, WIDE_REACH, Sigmoid
from .._algebra.table import EncryptedTable
from .._ckks.cipher import Cipher
from .._errors import PeerError
from .._protocol import messages as m
from .._protocol.link import Link
from .learners import Learner


def replier(link: Link, table: EncryptedTable, learner: Learner) -> Callable[[Sequence[int]], None]:
    def send(kind: type[m.Batch], ciphers: Iterable[Cipher]) -> None:
        for cipher in ciphers:
            link.send_parts(kind, cipher.dump())

    def finished_models(columns: Sequence[int]) -> None:
        for result in learner.fit(columns):
            send(m.Trained, (x for x in (result.matrix._cipher, result._coef, result._step) if x is not None))
            if isinstance(link.receive(m.Fitted, m.Continue), m.Fitted):
                return
        raise PeerError("The learner gave up before its model converged.")

    @cache  # one matrix serves every model of every round
    def cross_products() -> None:
        send(m.Sums, table._weighted_sums(None))

    sigmoid = cache(Sigmoid)

    def derivatives(_: Sequence[int]) -> None:
        request: m.Message = link.receive(m.Point)
        while not isinstance(request, m.Fitted):
            if isinstance(request, m.Point):
                if len(request.parts) != table._layout.groups:
                    raise PeerError("Comp sent the wrong number of coefficients.")
                tanh = table._tanh(table._engine.load(request.parts), sigmoid(WIDE_REACH if request.wide else REACH))
                send(m.Sums, [table._score_sums(tanh)])
            else:
                send(m.Sums, table._weighted_sums(1.0 - tanh * tanh))
            request = link.receive(m.Point, m.Curvature, m.Fitted)

    if table._job.solve == "ml":
        return finished_models
    return derivatives if table._job.kind == "logistic" else lambda _: cross_products()
