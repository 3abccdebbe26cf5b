"""ML's crew on a dask.distributed cluster. Rows stay with their worker; only public keys ever get there.

Each seat in the crew keeps a journal, on ML's disk, of the calls that built its shard. When its worker is
lost, the seat replays the journal on another, and the learner notices nothing.
"""

import pickle  # between ML's own processes only
import tempfile
import threading
import time
import uuid
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import distributed

from fairfhe._errors import PeerError
from fairfhe._ml.crew import Crew, Desk

_WAIT_SECONDS = 15
_STALE_SECONDS = 86_400
_LASTING = ("open", "load_key", "keep_rows", "keep_column")  # other calls matter only until the next begin_sums

_desks: dict[str, tuple[Desk, float]] = {}  # on a worker: each seat's desk, and when it was last used


def _on_worker(seat: str, payload: bytes) -> Any:
    method, arguments = pickle.loads(payload)
    if method == "open":
        for stale in [name for name, (_, used) in _desks.items() if time.time() - used > _STALE_SECONDS]:
            _forget(stale)  # left by an ML that was killed
    desk = Desk() if method == "open" else _desks[seat][0]
    _desks[seat] = desk, time.time()
    return desk.call(method, arguments)


def _forget(*seats: str) -> None:
    for seat in seats:
        _desks.pop(seat, None)


class _Lost(Exception):
    """The seat's worker is gone."""


class DaskCrew(Crew):
    def __init__(self, address: str, memory: int) -> None:
        super().__init__(memory)
        self._address, self._seats = address, list[_Seat]()
        self._client: Any = None

    def open(self, job: Any) -> None:
        """Takes the workers that the cluster has now."""
        try:
            self._client = distributed.Client(self._address, timeout=_WAIT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PeerError(f"No Dask scheduler answers at {self._address}.") from error
        self._seats += [_Seat(self._client, worker, self._seats) for worker in _live_workers(self._client)]
        self.size = len(self._seats)
        super().open(job)

    def submit(self, worker: int, method: str, *arguments: Any) -> "Future[Any]":
        return self._seats[worker].submit(method, arguments)

    def close(self) -> None:
        for seat in self._seats:
            seat.close()
        if self._client:
            with suppress(Exception):  # the cluster may be the very thing that failed
                self._client.run(_forget, *(seat.name for seat in self._seats), on_error="ignore")
            self._client.close()


def _live_workers(client: Any) -> list[str]:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not (workers := sorted(client.nthreads())):
        if time.monotonic() > deadline:
            raise PeerError("The Dask cluster has no workers.")
        time.sleep(0.2)
    return workers


class _Seat:
    def __init__(self, client: Any, worker: str, seats: list["_Seat"]) -> None:
        self.name, self.worker = uuid.uuid4().hex, worker
        self._client, self._seats = client, seats
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the seat
        self._journal: list[tuple[str, int, int]] = []  # method, offset, size
        self._caller, self._closed = ThreadPoolExecutor(1), threading.Event()

    def submit(self, method: str, arguments: tuple[Any, ...]) -> "Future[Any]":
        return self._caller.submit(self._call, method, pickle.dumps((method, arguments)))

    def _call(self, method: str, payload: bytes) -> Any:
        for attempt in range(4):
            with suppress(_Lost):
                if attempt:
                    self._move()
                result = self._run(payload)
                break
        else:
            raise PeerError("Dask workers keep dying. They may lack memory.")
        if method == "begin_sums":
            self._journal = [entry for entry in self._journal if entry[0] in _LASTING]
        if method not in ("times", "totals"):  # which change nothing
            offset = self._file.seek(sum(self._journal[-1][1:]) if self._journal else 0)
            self._journal.append((method, offset, self._file.write(payload)))
        return result

    def _move(self) -> None:
        taken = [seat.worker for seat in self._seats]
        self.worker = min(_live_workers(self._client), key=taken.count)
        for _, offset, size in self._journal:
            self._file.seek(offset)
            self._run(self._file.read(size))

    def _run(self, payload: bytes) -> Any:
        client, there = self._client, [self.worker]
        try:
            (sent,) = client.scatter([payload], workers=there, hash=False, timeout=2)
            call = client.submit(_on_worker, self.name, sent, workers=there, pure=False)
            while not self._closed.is_set() and self.worker in client.nthreads():
                with suppress(distributed.TimeoutError):
                    return call.result(timeout=1)
            call.cancel()
        except (OSError, KeyError, CancelledError, distributed.TimeoutError, distributed.KilledWorker) as error:
            raise _Lost from error
        if self._closed.is_set():
            raise PeerError("The audit has ended.")
        raise _Lost

    def close(self) -> None:
        self._closed.set()
        self._caller.shutdown(cancel_futures=True)
        self._file.close()
