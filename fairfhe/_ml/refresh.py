"""How ML renews exhausted ciphertexts, beneath the learner."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._ckks.backend import Backend
from .._ckks.cipher import Cipher, Engine, stack
from .._ckks.pairs import parted
from .._errors import PeerError
from .._learning.interface import only_in_fit
from .._protocol import messages as m
from .._protocol.link import Link


class Interactive(Engine):
    """Comp decrypts them and encrypts them afresh."""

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
    """ML renews them alone."""

    def _renew(self, parts: list[Cipher]) -> Cipher:
        return stack([part.bootstrapped() for part in parts])
