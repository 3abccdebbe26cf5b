"""Comp's encrypted columns in ML's hands, and the sums that come back."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ..._comp.session import Session
from ..._errors import PeerError
from ..._protocol import messages as m
from ..._protocol.link import pieces
from ..._types import Floats
from .bundles import COLUMNS_PER_BLOCK, bundles


class Encrypted:
    """Some of Comp's columns, as ML holds them."""

    def __init__(self, session: Session, columns: tuple[int, ...], lengths: Floats) -> None:
        self._session, self.columns, self._lengths = session, columns, lengths

    def subset(self, chosen: Sequence[int]) -> "Encrypted":
        return Encrypted(self._session, tuple(self.columns[i] for i in chosen), self._lengths[list(chosen)])

    def receive_totals(self, count: int) -> Floats:
        """WᵀC, for the next `count` columns W that ML multiplies them by."""
        lengths = self._session.link.receive(m.Lengths).values
        if len(lengths) != count:
            raise PeerError("ML sent the wrong number of sums.")
        unit = np.zeros((count, len(self.columns)))
        places = list(product(bundles(count), range(len(self.columns))))
        for (bundle, column), slots in zip(places, self._session.decrypted(m.Sums, len(places)), strict=True):
            unit[bundle, column] = slots.reshape(-1, bundle.stop - bundle.start).mean(axis=0)
        return np.asarray(unit * np.outer(lengths, self._lengths))

    def receive_in_blocks(self, count: int) -> Floats:
        """The same, where ML sends so many that it forms them a block at a time."""
        sizes = [min(COLUMNS_PER_BLOCK, count - start) for start in range(0, count, COLUMNS_PER_BLOCK)]
        return np.vstack([np.zeros((0, len(self.columns))), *map(self.receive_totals, sizes)])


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
        with session.timing("upload"):
            for column in (matrix / np.where(lengths > 0, lengths, 1)).T:
                blocks = np.pad(column, (0, -len(column) % slots)).reshape(-1, slots)
                for piece in pieces(map(session.keys.encrypt, blocks)):
                    session.link.send(m.SensitiveColumn(column=self._sent, parts=piece))
                    session.await_room()
                self._sent += 1
            session.finish_upload()
        return Encrypted(session, tuple(range(first, self._sent)), lengths)
