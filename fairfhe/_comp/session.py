"""Comp's keys and link for one audit: the upload, refreshes, and decrypting what comes back."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from .. import _keys as keys
from .._data.design import Design
from .._errors import PeerError
from .._protocol import messages as m
from .._protocol.link import PIECE_BYTES, Link, gather
from .._types import Floats
from .progress import Progress

_WINDOW = 3  # uploads that may await ML's acknowledgement, which bounds the memory in transit


class Session:
    def __init__(self, link: Link, job: m.Job, progress: Progress) -> None:
        self.link, self.job, self.progress = link, job, progress
        self._started = time.process_time()
        self.keys = keys.generate(job.parameters)
        self._unacknowledged = 0
        self._allowance = 0
        self.refreshes = self.refresh_budget = 0
        self.fit_seconds: list[float] = []
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[phase] += time.perf_counter() - started

    def send_keys(self, steps: Sequence[int]) -> None:
        self.link.send(self.job)
        self.link.receive(m.Ready)
        self.progress.step("Making and sending keys")
        for name, key in self.keys.evaluation_keys(steps):
            last = False
            while not last:
                piece = key.read(PIECE_BYTES)
                last = len(piece) < PIECE_BYTES
                self.link.send(m.KeyPiece(name=name, data=piece, last=last))
                self.await_room()

    def upload(self, design: Design) -> None:
        layout = self.job.layout
        self.send_keys(layout.rotation_steps(self.job.solve))
        self.progress.step("Encrypting and sending rows", layout.chunks)
        for chunk in range(layout.chunks):
            rows = design.matrix[layout.chunk_rows(chunk)].toarray() * np.sqrt(self.job.parameters.gain)
            self.link.send_parts(m.Rows, map(self.keys.encrypt, layout.pack(rows)))
            self.await_room()
            self.progress.advance()
        self.await_room(0)
        if (self.job.kind, self.job.solve) == ("logistic", "ml"):
            penalty = layout.pack_vector(self.job.parameters.gain * design.penalty)
            self.link.send_parts(m.Penalty, map(self.keys.encrypt, penalty))

    def await_room(self, window: int = _WINDOW) -> None:
        """Follows each upload. A window of 0 instead waits until all have been acknowledged."""
        self._unacknowledged += bool(window)
        while self._unacknowledged > window:
            self.link.receive(m.Ready)
            self._unacknowledged -= 1

    def allow(self, refreshes: int) -> None:
        """Sets how many ciphertexts ML may have refreshed before its next result."""
        self._allowance = refreshes if self.job.refresh == "interactive" else 0
        self.refresh_budget += self._allowance

    def decrypted(self, kind: type[m.Batch], count: int) -> Iterator[Floats]:
        """ML's next `count` ciphertexts. Until they come, Comp refreshes what ML asks for."""
        return map(self.keys.decrypt, gather(lambda: self._await(kind), count))

    def _await(self, kind: type[m.Batch]) -> m.Batch:
        while True:
            while self._allowance and not self.link.has_message() and self.keys.work_ahead():
                pass
            message = self.link.receive(kind, m.Exhausted)
            if not isinstance(message, m.Exhausted):
                return message
            self._refresh(message.parts)

    def _refresh(self, parts: tuple[bytes, ...]) -> None:
        if len(parts) > self._allowance:
            raise PeerError("ML went beyond its budget of refreshes, so Comp stopped it.")
        self._allowance -= len(parts)
        self.refreshes += len(parts)
        with self.timing("refreshing"):
            self.link.send_parts(m.Refreshed, (self.keys.encrypt(self.keys.decrypt(part)) for part in parts))

    def lane_totals(self, count: int) -> Iterator[Floats]:
        """The total of each lane in the next `count` sums."""
        return (slots.reshape(self.job.layout.lanes, -1).sum(axis=1) for slots in self.decrypted(m.Sums, count))

    def cross_products(self) -> Floats:
        layout = self.job.layout
        plan = layout.plan(range(layout.columns), self.job.sources)
        matrix = np.zeros((layout.groups * layout.lanes,) * 2)
        for key, totals in zip(plan, self.lane_totals(len(plan)), strict=True):
            left, right = np.transpose(layout.pairs(key))
            matrix[left, right] = matrix[right, left] = totals / self.job.parameters.gain
        return matrix[: layout.columns, : layout.columns]

    def cost(self) -> dict[str, Any]:
        return {
            "comp_cpu_seconds": round(time.process_time() - self._started, 2),
            "bytes_to_ml": self.link.bytes_sent,
            "bytes_to_comp": self.link.bytes_received,
            "round_trips": self.link.round_trips,
            "fit_seconds": self.fit_seconds,
            "phase_seconds": {phase: round(seconds, 2) for phase, seconds in self.seconds.items()},
        }

    def close(self) -> m.Farewell:
        """Ends the audit. ML is told the same whatever the outcome."""
        self.link.send(m.Terminate())
        return self.link.receive(m.Farewell)

    def abandon(self) -> None:
        with suppress(PeerError):
            self.link.send(m.Terminate())
