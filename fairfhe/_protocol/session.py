"""Comp's keys and link for one job: uploads, refreshes, and decrypting what comes back."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import BinaryIO

from .._ckks import keys as _keys
from .._ckks.backend import deep, derive
from .._errors import PeerError
from .._progress import Progress
from .._records.safeguards import Received
from .._types import BackendName, Floats, Solve
from . import messages as m
from .link import PIECE_BYTES, Link, Wire, expect, gather
from .transitions import Party

_WINDOW = 3  # uploads that may await ML's acknowledgement, which bounds the memory in transit


class Session:
    def __init__(self, job: m.Proposal, connect: Callable[[], Wire], progress: Progress, solve: Solve) -> None:
        self.job, self.progress = job, progress
        self.parameters = derive(job.backend, job.refresh, solve)
        self.refreshes = self.refresh_budget = 0
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._connect = connect
        self._offered = False
        self._unacknowledged = 0
        self._allowance = 0
        self._earlier_traffic = 0, 0, 0

    @cached_property
    def link(self) -> Link:
        """Made when it is first needed, which in a pooled dry run or review is never."""
        return Link(self._connect(), Party.COMP)

    @cached_property
    def keys(self) -> _keys.KeyHolder:
        return _keys.generate(self.parameters)

    @cached_property
    def sum_keys(self) -> _keys.KeyHolder:
        """The pair for sums by group on split data.

        Of SEAL's two bindings only TenSEAL's makes seeded ciphertexts. It could take a secret key of Pyfhel's only
        through a file, so it makes its own.
        """
        return _keys.generate(replace(self.parameters, backend=self.sums_backend))

    @property
    def sums_backend(self) -> BackendName:
        return "clear" if self.job.backend == "clear" else "tenseal"

    @cached_property
    def deep_keys(self) -> _keys.KeyHolder:
        """A second pair, for logistic fits on split data."""
        return _keys.generate(deep(self.job.backend))

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[phase] += time.perf_counter() - started

    def begin_review(self) -> None:
        """Counts the seconds and the traffic from here, for the next of several reviews."""
        self.seconds.clear()
        self._earlier_traffic = self._all_traffic

    @property
    def may_inquire(self) -> bool:
        """Whether no exchange was broken off, so that a further review can begin."""
        return not self._offered or self.link.may_send(m.Inquiry)

    def offer_job(self) -> None:
        if not self._offered:
            self._offered = True
            self.link.send(self.job)
            self.link.receive(m.Ready)

    def send_keys(self, rotation_steps: Sequence[int]) -> None:
        self.progress.step("Making and sending keys")
        for name, key in self.keys.evaluation_keys(rotation_steps):
            self.send_key(name, key)

    def send_key(self, name: str, key: BinaryIO) -> None:
        last = False
        while not last:
            piece = key.read(PIECE_BYTES)
            last = len(piece) < PIECE_BYTES
            self.link.send(m.KeyPiece(name=name, data=piece, last=last))
            self.await_room()

    def await_room(self) -> None:
        """Follows each upload, which ML will acknowledge."""
        self._unacknowledged += 1
        self.finish_upload(but_for=_WINDOW)

    def finish_upload(self, *, but_for: int = 0) -> None:
        """Waits until ML has acknowledged all uploads, but for so many."""
        while self._unacknowledged > but_for:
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
            self._work_ahead()
            message = self.link.next_message()
            if not isinstance(message, m.Exhausted | m.ExhaustedPairs):
                return expect(message, kind)
            self._refresh(message)

    def _work_ahead(self) -> None:
        """While ML computes, Comp prepares the encryptions that the next refreshes will need."""
        has_room = bool(self._allowance)
        while has_room and not self.link.has_message():
            has_room = self.keys.work_ahead()

    def _refresh(self, request: m.Batch) -> None:
        parts, keys = request.parts, self.keys
        if len(parts) > self._allowance:
            raise PeerError("ML went beyond its budget of refreshes, so Comp stopped it.")
        self._allowance -= len(parts)
        self.refreshes += len(parts)
        with self.timing("refreshing"):
            paired = isinstance(request, m.ExhaustedPairs)
            values = (keys.decrypt_complex(part) / 2 if paired else keys.decrypt(part) for part in parts)
            self.link.send_parts(m.Refreshed, map(keys.encrypt, values))

    @property
    def traffic(self) -> tuple[int, int, int]:
        """Bytes to ML, bytes to Comp, and round trips."""
        to_ml, to_comp, trips = (now - then for now, then in zip(self._all_traffic, self._earlier_traffic, strict=True))
        return to_ml, to_comp, trips

    @property
    def _all_traffic(self) -> tuple[int, int, int]:
        return (self.link.bytes_sent, self.link.bytes_received, self.link.round_trips) if self._offered else (0, 0, 0)

    def take_received(self) -> tuple[list[Received], list[Received]]:
        """What ML has received, and what Comp has, since the last report."""
        return (self.link.sent.take(), self.link.received.take()) if self._offered else ([], [])

    def close(self) -> m.Farewell | None:
        """Ends the job. ML is told the same whatever the outcome, and the verdict stands without its answer."""
        if self.terminate():
            with suppress(PeerError):
                return self.link.receive(m.Farewell)
        return None

    def terminate(self) -> bool:
        """Ends the job without waiting, and returns whether ML was told now."""
        if self._offered and self.link.may_send(m.Terminate):
            with suppress(PeerError):
                self.link.send(m.Terminate())
                return True
        return False
