"""How ML renews exhausted ciphertexts, beneath the learner."""

from .._ckks.backend import Backend, Raw
from .._ckks.cipher import Engine
from .._errors import PeerError
from .._learning.interface import only_in_fit
from .._protocol import messages as m
from .._protocol.link import Link


class Interactive(Engine):
    """Comp decrypts them and encrypts them afresh."""

    def __init__(self, backend: Backend, link: Link) -> None:
        super().__init__(backend)
        self._link = link

    def _renew(self, parts: list[Raw]) -> tuple[list[Raw], int]:
        if not self._link.may_send(m.Exhausted):  # Comp grants refreshes for a fit, and answers none between fits
            raise only_in_fit()
        self._link.send_parts(m.Exhausted, map(self.backend.dump, parts))
        fresh = self.load(list(self._link.receive_parts(m.Refreshed, len(parts))))
        if fresh.level != self.parameters.levels:
            raise PeerError("Comp's refresh did not restore the level.")
        return fresh.parts, fresh.level


class Bootstrapping(Engine):
    """ML renews them alone."""

    def _renew(self, parts: list[Raw]) -> tuple[list[Raw], int]:
        self.bootstraps += len(parts)
        return [self.backend.bootstrap(part) for part in parts], self.parameters.levels
