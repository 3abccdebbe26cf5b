"""Comp's keys and link for one audit: the upload, and decrypting what comes back."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .._errors import PeerError
from .._protocol import messages as m
from .._protocol.layout import Product
from .._protocol.link import PIECE_BYTES, Link
from .._types import Floats
from . import keys
from .design import Design
from .progress import Progress

_WINDOW = 3  # uploads that may await ML's acknowledgement, which bounds the memory in transit


class Session:
    def __init__(self, link: Link, job: m.Job, progress: Progress) -> None:
        self.link, self.job, self.progress = link, job, progress
        self.keys = keys.generate(job.parameters)
        self._unacknowledged = 0

    def upload(self, design: Design) -> None:
        layout = self.job.layout
        self.progress.step("Sending keys")
        self.link.send(self.job)
        self._await_room()
        for name, key in self.keys.evaluation_keys(layout.rotation_steps()):
            for start in range(0, len(key) or 1, PIECE_BYTES):
                end = start + PIECE_BYTES
                self.link.send(m.KeyPiece(name=name, data=key[start:end], last=end >= len(key)))
                self._await_room()
        self.progress.step("Encrypting and sending rows", layout.chunks)
        for chunk in range(layout.chunks):
            rows = design.matrix[layout.chunk_rows(chunk)].toarray() * np.sqrt(self.job.parameters.gain)
            self.link.send_parts(m.Rows, map(self.keys.encrypt, layout.pack(rows)))
            self._await_room()
            self.progress.advance()
        for _ in range(self._unacknowledged):
            self.link.receive(m.Ready)

    def _await_room(self) -> None:
        self._unacknowledged += 1
        if self._unacknowledged > _WINDOW:
            self.link.receive(m.Ready)
            self._unacknowledged -= 1

    def lane_totals(self, count: int) -> Iterator[Floats]:
        """The total of each lane in the next `count` sums."""
        for part in self.link.receive_parts(m.Sums, count):
            yield self.keys.decrypt(part).reshape(self.job.layout.lanes, -1).sum(axis=1)

    def cross_products(self, plan: list[Product]) -> Floats:
        layout = self.job.layout
        matrix = np.zeros((layout.groups * layout.lanes,) * 2)
        for key, totals in zip(plan, self.lane_totals(len(plan)), strict=True):
            left, right = np.transpose(layout.pairs(key))
            matrix[left, right] = matrix[right, left] = totals / self.job.parameters.gain
        return matrix

    def close(self) -> float:
        """Ends the audit, the same way whatever its outcome. Returns ML's processor time."""
        self.link.send(m.Terminate())
        return self.link.receive(m.Farewell).cpu_seconds

    def abandon(self) -> None:
        with suppress(PeerError):
            self.link.send(m.Terminate())
