"""Starts ML as a separate process on this machine, and links the calling process to it as Comp."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

import psutil

from fairfhe._ckks.workers import DEFAULT_MEMORY
from fairfhe._errors import InputError, PeerError, described
from fairfhe._private import make_private
from fairfhe._protocol.link import Wire

from ._plugins import located
from ._transport import LOOPBACK, CompWire, KeyPair, StopWatcher
from ._workers import TUNING

_GLANCE_SECONDS = 0.005
_LONGEST_ENDING = 2.0  # seconds that a killed process may take to let go of its files


@contextmanager
def on_demand(reach_ml: Callable[[], AbstractContextManager[Wire]]) -> Iterator[Callable[[], Wire]]:
    """A function that opens the link to ML when it is first called. The link ends with the block."""
    with ExitStack() as stack:
        yield cache(lambda: stack.enter_context(reach_ml()))


@contextmanager
def local_ml(
    workers: int | None = None,
    learner: str | None = None,
    memory: int = DEFAULT_MEMORY,
    data: Path | bytes | None = None,
    test_data: Path | bytes | None = None,
    *,
    trainer: str | None = None,
    estimator: object = None,
) -> Iterator[CompWire]:
    """A link to a new ML process. Each of its tables is a path, or the bytes of a Parquet file.

    It retrains the `trainer` that a file names, or an unfitted `estimator`.
    """
    own_keys, ml_keys = KeyPair.fresh(), KeyPair.fresh()  # which close the port to every other process
    with tempfile.TemporaryDirectory(prefix="fairfhe-", ignore_cleanup_errors=True) as scratch:
        make_private(Path(scratch))
        endpoint_file = Path(scratch, "endpoint")
        options = {
            "keys": ml_keys,
            "client": own_keys.public,
            "endpoint_file": endpoint_file,
            "workers": workers,
            "memory": memory,
            "learner": learner and located(learner, "--learner"),
            "trainer": trainer and located(trainer, "--trainer"),
            "estimator": None if estimator is None else _pickled(estimator, Path(scratch, "estimator.pickle")),
            "data": data,
            "test_data": test_data,
        }
        environment = {name: value for name, value in os.environ.items() if name not in ("PWD", "OLDPWD")}
        process = subprocess.Popen(
            [sys.executable, "-m", "fairfhe.actors._local_ml", scratch],
            stdin=subprocess.PIPE,
            cwd=scratch,
            env=environment | TUNING | {"TMPDIR": scratch},  # whatever ML leaves behind goes with the folder
            # Ctrl-C reaches the launcher alone, which then stops ML. Each system heeds one of these two.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        handing_over = threading.Thread(target=_hand_over, args=(options, process.stdin), daemon=True)
        watcher = StopWatcher(process.pid, "The ML process")

        def check_alive() -> None:
            if process.poll() is not None:
                raise PeerError(f"The ML process ended unexpectedly (status {process.returncode}).")
            watcher.check()

        def find_endpoint() -> str:
            while not endpoint_file.exists():
                check_alive()
                time.sleep(_GLANCE_SECONDS)
            return endpoint_file.read_text()

        try:
            handing_over.start()
            with CompWire(
                LOOPBACK,
                keys=own_keys,
                server_key=ml_keys.public,
                check_process=check_alive,
                find_endpoint=find_endpoint,
            ) as wire:
                yield wire
        finally:
            _stop(process)


def _hand_over(options: object, pipe: IO[bytes]) -> None:
    """Other users can read a command line, but not a pipe. It stays open, so that ML sees when this process ends."""
    with suppress(OSError, ValueError):  # ML has ended, or been stopped, which shows in other ways
        pickle.dump(options, pipe, protocol=5)
        pipe.flush()


def _pickled(estimator: object, path: Path) -> str:
    import cloudpickle  # unlike pickle, it carries the functions and classes of a notebook

    try:
        content = cloudpickle.dumps(estimator)
    except Exception as error:  # the search reports it as the trainer's failure, so that the review is kept
        content = cloudpickle.dumps(InputError(f"it cannot be copied to ML's process ({described(error)})."))
    path.write_bytes(content)
    return str(path)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    children = []
    with suppress(psutil.Error):
        if process.poll() is None:  # once it has ended, its number may be another's
            ml = psutil.Process(process.pid)
            ml.suspend()  # or it could start one more worker, which would print a traceback on finding it gone
            children = ml.children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    process.kill()
    process.wait()
    assert process.stdin is not None
    with suppress(OSError):  # what ML never took cannot be flushed
        process.stdin.close()
    deadline = time.monotonic() + _LONGEST_ENDING
    for child in children:  # Windows cannot remove a folder that a process still uses
        with suppress(psutil.Error):
            while child.is_running() and child.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(_GLANCE_SECONDS)
