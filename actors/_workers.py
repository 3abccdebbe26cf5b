"""ML's pool of workers as processes on this machine. SEAL holds the GIL, so threads would not do."""

import importlib
import multiprocessing
import os
import pickle
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psutil

from fairfhe._ckks.workers import Call, CallRunner, WorkerPool
from fairfhe._errors import FairfheError, PeerError
from fairfhe._threads import all_cores

from ._imports import lasting_imports
from ._transport import StopWatcher

TUNING = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each ciphertext's memory back to the kernel, and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_BROKEN_PIPE = (EOFError, OSError, pickle.UnpicklingError)


class ProcessPool(WorkerPool):
    def __init__(self, size: int | None, memory: int, modules: Sequence[str] = ()) -> None:
        """Starts `size` workers, or one for each core. Each imports the `modules` while it waits for a call."""
        super().__init__(memory)
        os.environ.update(TUNING)  # for the workers
        self.size = size or all_cores()
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # a killed worker cannot tidy up
        self._workers = [_Worker(modules, self._scratch.name) for _ in range(self.size)]

    def _submit(self, worker: int, call: Call[object]) -> "Future[Any]":
        return self._workers[worker].submit(call)

    def check_workers(self) -> None:
        for worker in self._workers:
            if not worker.process.is_alive():  # on Windows, its pipe stays open if it died while it started
                raise PeerError("A worker process died.")
            worker.watcher.check()

    def cpu_seconds(self) -> float:
        seconds = super().cpu_seconds()
        for worker in self._workers:
            with suppress(psutil.Error):
                seconds += sum(psutil.Process(worker.process.pid).cpu_times()[:2])
        return float(seconds)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._scratch.cleanup()


class _Pipe:
    """One end of the link between ML and its own worker. Unlike multiprocessing's, it copies no large array."""

    def __init__(self, end: socket.socket) -> None:
        with end:  # which stays open until its file is closed
            self._file = end.makefile("rwb")

    def send(self, value: object) -> None:
        pickle.dump(value, self._file, protocol=5)
        self._file.flush()

    def receive(self) -> Any:
        return pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):  # what a dead worker never took cannot be flushed
            self._file.close()


class _Worker:
    def __init__(self, modules: Sequence[str], scratch: str) -> None:
        spawn = multiprocessing.get_context("spawn")
        near_end, far_end = socket.socketpair()
        self._pipe = _Pipe(near_end)
        self.process = spawn.Process(target=_work, args=(far_end, modules, scratch), daemon=True)
        self.process.start()
        far_end.close()
        assert self.process.pid is not None
        self.watcher = StopWatcher(self.process.pid, "A worker process")
        self._caller = ThreadPoolExecutor(1)

    def submit(self, call: Call[object]) -> "Future[Any]":
        return self._caller.submit(self._call, call)

    def _call(self, call: Call[object]) -> Any:
        try:
            self._pipe.send(call)
            result = self._pipe.receive()
        except _BROKEN_PIPE as error:
            raise PeerError("A worker process died.") from error
        if isinstance(result, FairfheError):
            raise result
        return result

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self._caller.shutdown(cancel_futures=True)
        self._pipe.close()


def _work(end: socket.socket, modules: Sequence[str], scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for ML, which then ends its workers
    tempfile.tempdir = scratch
    threading.Thread(target=_die_with_parent, args=(scratch,), daemon=True).start()
    with lasting_imports():
        for module in modules:
            importlib.import_module(module)
    runner, pipe = CallRunner(), _Pipe(end)
    with suppress(*_BROKEN_PIPE):
        while True:
            call = pipe.receive()
            try:
                answer = runner.run(call)
            except FairfheError as error:
                answer = error
            except Exception as error:  # the CKKS libraries raise many kinds
                answer = PeerError(f"A worker failed: {type(error).__name__}: {error}")
            pipe.send(answer)


def _die_with_parent(scratch: str) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
