"""Runs: each is the real command in a process of its own, and writes to results/NAME-N beside its scenario."""

import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fairfhe._errors import InputError
from fairfhe._files import CHECKPOINT
from fairfhe._records.programme import SUMMARY

from .folder import Folder

RESULTS = "results"
PLACES = (RESULTS, "audits")  # the second is where the command line writes by default
_ERROR = "Error: "  # with which the command starts the line that says why it failed


def is_finished(result: Path) -> bool:
    """Whether a folder has the file that a run writes last."""
    return any((result / name).is_file() for name in ("report.json", SUMMARY))


class Run:
    """One `fairfhe` command, which starts in the workbench's folder. `result` names the folder that it writes."""

    def __init__(self, folder: Folder, arguments: Sequence[str], result: str | None = None) -> None:
        self.arguments, self.result = list(arguments), result
        self.lines: list[str] = []  # all that it has printed so far
        self.was_stopped = False
        self._out, self._started = folder.path(result) if result else None, time.monotonic()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "fairfhe.actors._tied", str(folder.root), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=sys.prefix,  # Python imports from where it starts, which must not be among the user's files
            encoding="utf-8",
            errors="replace",
        )
        self._following = threading.Thread(target=self._follow, daemon=True)
        self._following.start()

    @property
    def is_running(self) -> bool:
        return self._following.is_alive()

    @property
    def seconds(self) -> int:
        return int(time.monotonic() - self._started)

    @property
    def has_result(self) -> bool:
        return not self.is_running and self._out is not None and is_finished(self._out)

    @property
    def error(self) -> str | None:
        """Why it failed, in the command's own words. A run may have both an error and a result."""
        if self.is_running or self.was_stopped or not (status := self._process.returncode):
            return None
        said = (line.removeprefix(_ERROR) for line in reversed(self.lines) if line.startswith(_ERROR))
        return next(said, f"The run ended unexpectedly (status {status}).")

    def wait(self) -> None:
        self._following.join()

    def stop(self) -> None:
        """Returns when the command has ended."""
        if self.is_running:
            self.was_stopped = True
            assert self._process.stdin is not None
            self._process.stdin.close()
            self.wait()

    def _follow(self) -> None:
        with self._process as process:
            assert process.stdout is not None
            for line in process.stdout:  # a local ML prints here too, so this ends only when that has ended
                self.lines.append(line.rstrip("\n"))
            process.wait()
        if self._out is None or is_finished(self._out) or "--resume" in self.arguments:
            return
        if self.was_stopped or not (self._out / CHECKPOINT).exists():
            shutil.rmtree(self._out, ignore_errors=True)


class Runs:
    """The latest run and the latest dry run of each scenario, for as long as the server lives."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._starting = folder, threading.Lock()
        self._latest: dict[tuple[Path, bool], Run] = {}

    def latest(self, scenario: str, *, dry: bool = False) -> Run | None:
        return self._latest.get((self._folder.path(scenario), dry))

    def start(
        self,
        scenario: str,
        command: str = "run",
        arguments: Sequence[str] = (),
        *,
        dry: bool = False,
        resume: str | None = None,
    ) -> Run:
        """Starts `fairfhe run` or `fairfhe comp`, which `run?scenario=` then follows. `resume` names a result."""
        folder, path = self._folder, self._folder.path(scenario)
        folder.settings(scenario)  # which refuses a table outside the folder
        dry = dry or "--dry-run" in arguments
        given = [command, f"./{folder.name(path)}", *(each for each in arguments if each != "--dry-run")]
        with self._starting:
            if (earlier := self.latest(scenario)) and earlier.is_running:
                raise InputError(f"{scenario} is running already. Wait for it, or stop it.")
            if preview := self.latest(scenario, dry=True):
                preview.stop()
            if dry:
                run = Run(folder, [*given, "--dry-run"])
            else:
                if resume and resume not in self.unfinished(scenario):
                    raise InputError(f"{resume} is no unfinished run of {scenario}.")
                number = max((number for number, _ in self._numbered(scenario)), default=0) + 1
                out = resume or folder.name(path.parent / RESULTS / f"{path.stem}-{number}")
                run = Run(folder, [*given, f"--out={out}", *(["--resume"] if resume else [])], out)
            self._latest[path, dry] = run
        return run

    def results(self, scenario: str) -> list[str]:
        """The scenario's finished results, the newest first."""
        return [name for _, name in self._numbered(scenario) if is_finished(self._folder.path(name))]

    def unfinished(self, scenario: str) -> list[str]:
        """The programmes and audits that `--resume` can go on with."""
        return [name for _, name in self._numbered(scenario) if (self._folder.path(name) / CHECKPOINT).exists()]

    def _numbered(self, scenario: str) -> list[tuple[int, str]]:
        path = self._folder.path(scenario)
        found = [
            (int(named[1]), self._folder.name(each))
            for place in PLACES
            for each in (path.parent / place).glob("*")
            if (named := re.fullmatch(re.escape(path.stem) + r"-([0-9]+)", each.name)) and not each.is_symlink()
        ]
        return sorted(found, reverse=True)


@cache
def runs_of(folder: Folder) -> Runs:
    return Runs(folder)
