"""ML's workers on a dask.distributed cluster. Encrypted rows stay with their worker, which has public keys only.

Each remote shard keeps a journal, on ML's disk, of the calls that built it. When its worker is lost, paused or silent,
it replays the journal on another, and the learner notices nothing.
"""

import pickle  # between ML's own processes only
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import distributed

from fairfhe._ckks.workers import Call, CallRunner, Effect, WorkerPool
from fairfhe._errors import FairfheError, PeerError

_WAIT_SECONDS = 15  # for the scheduler to answer
_VACANCY_SECONDS = 15  # for a worker to join, or to end its pause
# Workers report every 5 seconds at most. The scheduler itself would wait 5 minutes for a silent one.
_SILENCE_SECONDS = 20
_STALE_SECONDS = 86_400
_TIDY_SECONDS = 3
_MOST_MOVES = 3  # for one call

_runners: dict[str, tuple[CallRunner, float]] = {}  # on a worker: the runner of each shard, and when it was last used


class _Roster:
    """Which of a cluster's workers can take work, by what its scheduler knows."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._heard: dict[str, tuple[float, float]] = {}  # a worker's last report: by the scheduler's clock, and ours

    def trouble_with(self, worker: str) -> str | None:
        return self._troubles().get(worker, "died or left the cluster")

    def able_workers(self) -> list[str]:
        """The workers that can take a shard. It waits a little for at least one."""
        deadline = time.monotonic() + _VACANCY_SECONDS
        while True:
            troubles = self._troubles()
            if able := sorted(worker for worker, trouble in troubles.items() if trouble is None):
                return able
            if time.monotonic() > deadline:
                causes = "".join(f" {worker} {trouble}." for worker, trouble in troubles.items())
                raise PeerError(f"The Dask cluster has no workers that can take work.{causes}")
            time.sleep(0.2)

    def _troubles(self) -> dict[str, str | None]:
        client = self._client
        try:
            # Client.scheduler_info would list only five workers, and wait without end.
            workers = client.sync(client.scheduler.identity, callback_timeout=_WAIT_SECONDS)["workers"]
        except (OSError, AttributeError, distributed.TimeoutError) as error:  # a closed client has no scheduler
            raise PeerError("The Dask scheduler no longer answers.") from error
        return {worker: self._trouble(worker, facts["status"], facts["last_seen"]) for worker, facts in workers.items()}

    def _trouble(self, worker: str, status: str, last_seen: float) -> str | None:
        if worker not in self._heard or self._heard[worker][0] != last_seen:
            self._heard[worker] = last_seen, time.monotonic()
        if time.monotonic() - self._heard[worker][1] > _SILENCE_SECONDS:
            return "fell silent, as if stopped by a signal"
        if status == "paused":
            return "was paused, which Dask does near a worker's memory limit"
        return None if status == "running" else f"has the status {status}"


class _Lost(Exception):
    """The shard's worker can no longer serve it. The message says what became of that worker."""


def _on_worker(name: str, payload: bytes) -> Any:
    call: Call[object] = pickle.loads(payload)
    if call.effect is Effect.OPENS:
        for stale in [other for other, (_, used) in _runners.items() if time.time() - used > _STALE_SECONDS]:
            _forget(stale)  # left by an ML that was killed
    elif name not in _runners:
        raise _Lost("was restarted")
    runner = CallRunner() if call.effect is Effect.OPENS else _runners[name][0]
    _runners[name] = runner, time.time()
    return runner.run(call)


def _forget(name: str) -> None:
    _runners.pop(name, None)


def _in_background(call: Callable[[], Any]) -> "Future[Any]":
    """Starts a call in a thread that can be left behind, since Dask's calls wait without end for a stopped worker."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class DaskPool(WorkerPool):
    def __init__(self, address: str, memory: int, make_local_pool: Callable[[], WorkerPool] | None) -> None:
        """`make_local_pool` makes the pool of workers for plain rows. With None, the cluster gets those too."""
        super().__init__(memory)
        self._address, self._shards = address, list[_RemoteShard]()
        self._client: Any = None
        self._make_local_pool = make_local_pool
        self._local: WorkerPool | None = None

    def for_plain_rows(self) -> WorkerPool:
        if self._make_local_pool is None:
            return self
        self._local = self._make_local_pool()
        self._local.check_peer = self.check_peer
        return self._local

    def cpu_seconds(self) -> float:
        return self._local.cpu_seconds() if self._local else super().cpu_seconds()

    def assemble(self) -> None:
        """Takes the workers that the cluster has now."""
        try:
            self._client = distributed.Client(self._address, timeout=_WAIT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PeerError(f"No Dask scheduler answers at {self._address}.") from error
        roster = _Roster(self._client)
        self._shards += [_RemoteShard(self._client, roster, worker, self._shards) for worker in roster.able_workers()]
        self.size = len(self._shards)

    def _submit(self, worker: int, call: Call[object]) -> "Future[Any]":
        return self._shards[worker].submit(call)

    def close(self) -> None:
        if self._local:
            self._local.close()
        for shard in self._shards:
            shard.close()
        if self._client:  # the cluster may be the very thing that failed, so neither wait is long
            wait([shard.release() for shard in self._shards], _TIDY_SECONDS)
            wait([_in_background(self._client.close)], _TIDY_SECONDS)


class _RemoteShard:
    def __init__(self, client: Any, roster: _Roster, worker: str, shards: list["_RemoteShard"]) -> None:
        self._name, self.worker = uuid.uuid4().hex, worker
        self._client, self._roster, self._shards = client, roster, shards
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the shard
        self._journal: list[tuple[Effect, int, int]] = []  # with the call's offset and size in the file
        self._caller, self._closed = ThreadPoolExecutor(1), threading.Event()
        self._failure: FairfheError | None = None

    def submit(self, call: Call[object]) -> "Future[Any]":
        return self._caller.submit(self._call, call.effect, pickle.dumps(call))

    def _call(self, effect: Effect, payload: bytes) -> Any:
        if self._failure:  # the shard lacks a step, so no later answer could be trusted
            raise self._failure
        try:
            result = self._run_anywhere(payload)
        except FairfheError as error:
            self._failure = error
            raise
        if effect is Effect.RESTARTS_SUMS:
            self._journal = [entry for entry in self._journal if entry[0] in (Effect.OPENS, Effect.KEEPS)]
        if effect is not Effect.NONE:
            offset = self._file.seek(sum(self._journal[-1][1:]) if self._journal else 0)
            self._journal.append((effect, offset, self._file.write(payload)))
        return result

    def _run_anywhere(self, payload: bytes) -> Any:
        fates: list[str] = []
        while len(fates) <= _MOST_MOVES:
            try:
                if fates:
                    self._move()
                return self._run(payload)
            except _Lost as fate:
                fates.append(f"{self.worker} {fate}")
        raise PeerError(f"One Dask worker after another was lost: {'; '.join(fates)}.")

    def _move(self) -> None:
        self.release()
        self._name = uuid.uuid4().hex  # a call that was left behind may still run, and must not find the new runner
        taken = [shard.worker for shard in self._shards]
        self.worker = min(self._roster.able_workers(), key=lambda worker: (worker == self.worker, taken.count(worker)))
        for _, offset, size in self._journal:
            self._file.seek(offset)
            self._run(self._file.read(size))

    def _run(self, payload: bytes) -> Any:
        call = _in_background(partial(_call_worker, self._client, self.worker, self._name, payload))
        while not wait([call], timeout=1).done:
            if self._closed.is_set():
                raise PeerError("The audit has ended.")
            if trouble := self._roster.trouble_with(self.worker):
                raise _Lost(trouble)
        return call.result()

    def release(self) -> "Future[Any]":
        """Frees the memory that the shard takes on its worker, if that still listens."""
        return _in_background(partial(self._client.run, _forget, self._name, workers=[self.worker], on_error="ignore"))

    def close(self) -> None:
        self._closed.set()
        self._caller.shutdown(cancel_futures=True)
        self._file.close()


def _call_worker(client: Any, worker: str, name: str, payload: bytes) -> Any:
    try:
        (sent,) = client.scatter([payload], workers=[worker], hash=False, timeout=2)
        task = client.submit(_on_worker, name, sent, workers=[worker], pure=False)
        error = task.exception()  # what the task raised is returned; only the cluster's own faults are raised
        if error is None:
            return task.result()
    except (OSError, KeyError, CancelledError, distributed.TimeoutError) as fault:
        raise _Lost("could not be reached") from fault
    if isinstance(error, distributed.KilledWorker | CancelledError):
        raise _Lost("died, perhaps for lack of memory")
    if isinstance(error, FairfheError | _Lost):
        raise error
    raise PeerError(f"The Dask worker {worker} failed: {type(error).__name__}: {error}")
