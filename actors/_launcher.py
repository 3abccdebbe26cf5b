"""Starts ML as a separate process on this machine, and links the calling process to it as Comp."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

import psutil

from fairfhe._ckks.workers import DEFAULT_MEMORY
from fairfhe._errors import InputError, PeerError, described
from fairfhe._protocol.link import Wire

from ._plugins import located
from ._transport import CompWire, StopWatcher
from ._workers import TUNING

_MOST_FOLDER_BYTES = 100  # a socket's path may have 103 on macOS and 107 on Linux, and "/ml" takes 3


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
    data: Path | IO[bytes] | None = None,
    test_data: Path | IO[bytes] | None = None,
    *,
    trainer: str | None = None,
    estimator: object = None,
) -> Iterator[CompWire]:
    """A link to a new ML process. Each of its tables is a path, or an open Parquet file that it inherits.

    It retrains the `trainer` that a file names, or an unfitted `estimator`.
    """
    with ExitStack() as folders:  # their mode is 0700, which closes the socket to other users
        scratch = folder = folders.enter_context(tempfile.TemporaryDirectory(prefix="fairfhe-"))
        # In ASCII a character is a byte, and ZeroMQ reads the name as the file system does, whatever the locale.
        if not folder.isascii() or len(folder) > _MOST_FOLDER_BYTES:
            folder = folders.enter_context(tempfile.TemporaryDirectory(prefix="fairfhe-", dir="/tmp"))
        options = {
            "workers": workers,
            "memory": memory,
            "learner": learner and located(learner, "--learner"),
            "trainer": trainer and located(trainer, "--trainer"),
            "estimator": None if estimator is None else _pickled(estimator, Path(scratch, "estimator.pickle")),
            "data": _path_at_ml(data, Path(scratch, "ml_data.parquet")),
            "test_data": _path_at_ml(test_data, Path(scratch, "ml_test_data.parquet")),
        }
        environment = {name: value for name, value in os.environ.items() if name not in ("PWD", "OLDPWD")}
        process = subprocess.Popen(
            [sys.executable, "-m", "fairfhe.actors._local_ml", folder, scratch, json.dumps(options)],
            pass_fds=[table.fileno() for table in (data, test_data) if table and not isinstance(table, Path)],
            stdin=subprocess.PIPE,
            cwd=scratch,
            env=environment | TUNING | {"TMPDIR": scratch},  # whatever ML leaves behind goes with the folder
            start_new_session=True,  # Ctrl-C reaches the launcher alone, which then stops ML
        )
        watcher = StopWatcher(process.pid, "The ML process")

        def check_alive() -> None:
            if process.poll() is not None:
                raise PeerError(f"The ML process ended unexpectedly (status {process.returncode}).")
            watcher.check()

        try:
            with CompWire(f"ipc://{folder}/ml", check_process=check_alive) as wire:
                yield wire
        finally:
            _stop(process)


def _path_at_ml(table: Path | IO[bytes] | None, link: Path) -> str | None:
    """The path by which ML reads a table. An inherited file is read through `link`, whose suffix tells its format."""
    if table is None:
        return None
    if isinstance(table, Path):
        return str(table)
    link.symlink_to(f"/dev/fd/{table.fileno()}")
    return str(link)


def _pickled(estimator: object, path: Path) -> str:
    import cloudpickle  # unlike pickle, it carries the functions and classes of a notebook

    try:
        content = cloudpickle.dumps(estimator)
    except Exception as error:  # the search reports it as the trainer's failure, so that the review is kept
        content = cloudpickle.dumps(InputError(f"it cannot be copied to ML's process ({described(error)})."))
    path.write_bytes(content)
    return str(path)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
    process.kill()
    process.communicate()
