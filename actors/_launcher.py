"""Starts ML as a separate process on this machine, and links the calling process to it as Comp."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from fairfhe._errors import PeerError
from fairfhe._ml.crew import DEFAULT_MEMORY

from ._learner import located
from ._wire import CompWire
from ._workers import TUNING


@contextmanager
def local_ml(
    workers: int, learner: str | None = None, memory: int = DEFAULT_MEMORY, data: Path | None = None
) -> Iterator[CompWire]:
    options = json.dumps(
        {"workers": workers, "memory": memory, "learner": learner and located(learner), "data": data and str(data)}
    )
    # The folder's mode is 0700, which closes the socket to other users. A socket's path must be short.
    with tempfile.TemporaryDirectory(
        prefix="fairfhe-", dir=None if len(tempfile.gettempdir()) < 60 else "/tmp"
    ) as folder:
        process = subprocess.Popen(
            [sys.executable, "-m", "fairfhe.actors._local_ml", folder, options],
            stdin=subprocess.PIPE,
            cwd=folder,
            env=_environment() | {"TMPDIR": folder},  # whatever ML leaves behind goes with the folder
            start_new_session=True,  # Ctrl-C reaches the launcher alone, which then stops ML
        )

        def check_alive() -> None:
            if process.poll() is not None:
                raise PeerError(f"The ML process ended unexpectedly (status {process.returncode}).")

        try:
            with CompWire(f"ipc://{folder}/ml", check_process=check_alive) as wire:
                yield wire
        finally:
            _stop(process)


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in ("PWD", "OLDPWD")}
    return kept | TUNING


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
    process.kill()
    process.communicate()
