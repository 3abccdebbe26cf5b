"""Comp's encrypted columns in ML's hands, and the sums that come back."""

import numpy as np

from ..._errors import PeerError
from ..._protocol import messages as m
from ..._protocol.link import pieces
from ..._session.session import Session
from ..._types import Floats
from .mix import mismatch, secret_mix
from .packing import for_sums, in_blocks

_MOST_MISMATCH = 1e-9  # of a total, which is at most 1


class Encrypted:
    """Some of Comp's columns, as ML holds them. The last is a secret mix of the others, which checks every sum."""

    def __init__(self, session: Session, columns: tuple[int, ...], lengths: Floats, mix: Floats) -> None:
        self._session, self.columns, self._lengths, self._mix = session, columns, lengths, mix
        self.noise = 0.0  # the largest mismatch so far

    def receive_totals(self, count: int) -> Floats:
        """WᵀC, for the next `count` columns W that ML multiplies them by."""
        session, packing = self._session, for_sums(self._session.parameters)
        lengths = session.link.receive(m.Lengths).values
        if len(lengths) != count:
            raise PeerError("ML sent the wrong number of sums.")
        unit = np.zeros((count, len(self.columns)))
        for bundle in packing.bundles(count):
            for column, part in enumerate(session.link.receive_parts(m.Sums, len(self.columns))):
                unit[bundle, column] = packing.unpack(session.keys.decrypt_complex(part), len(bundle))
        totals = unit[:, : len(self._mix)]
        if self.columns:
            self.noise = max(self.noise, mismatch(totals @ self._mix, unit[:, -1], _MOST_MISMATCH))
        return np.asarray(totals * np.outer(lengths, self._lengths))


class Exchange:
    """Numbers the columns as it sends them."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._sent = 0

    def send(self, matrix: Floats) -> Encrypted:
        """Encrypts each column, at unit length, and leaves it with ML."""
        session, first = self.session, self._sent
        lengths = np.linalg.norm(matrix, axis=0)
        slots = session.parameters.slots
        unit, mix = matrix / np.where(lengths > 0, lengths, 1), secret_mix(len(lengths))
        with session.timing("upload"):
            for column in (*unit.T, unit @ mix) if len(mix) else ():
                for piece in pieces(map(session.keys.encrypt, in_blocks(column, slots, slots))):
                    session.link.send(m.SensitiveColumn(column=self._sent, rows=len(column), parts=piece))
                    session.await_room()
                self._sent += 1
            session.finish_upload()
        return Encrypted(session, tuple(range(first, self._sent)), lengths, mix)
