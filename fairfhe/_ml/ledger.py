"""Who asked ML what, over which rows. It outlasts restarts, and ML answers nothing that it could not record.

Each line is one event. The sets of rows, as hashes of their ids, are in a folder beside it.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from .._errors import InputError

RowSet = NDArray[np.uint64]  # sorted


class LedgerError(InputError):
    """The ledger cannot be read, trusted or written."""


class Event(BaseModel):
    time: str = Field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds"))
    event: Literal["begun", "answered", "refused", "ended"]
    client: str
    method: str
    backend: str = ""
    columns: list[str]  # that the request reads: by name, by prefix or by default
    settings: str = ""  # a hash of them
    request: str  # for each file, a hash of the settings, the file and Comp's ids
    rows: int = 0
    row_sets: list[str] = []
    counted_sets: list[str] = []  # rows that were left out, and counted by label
    charged: bool = False  # to the client's budget
    sums: int = 0  # that left, when it ended
    reason: str = ""


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path, self._folder = path, path.with_name(path.name + ".rows")

    @contextmanager
    def locked(self) -> Iterator[list[Event]]:
        """Its events. Two servers that share a ledger cannot both spend a client's last audit."""
        try:
            with open(self._path, "a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                _mend_last_line(file)
                file.seek(0)
                yield [Event.model_validate_json(line) for line in file if line.strip()]
        except OSError as error:
            where = error.filename or self._path
            raise LedgerError(f"The ledger cannot be used: {where}: {error.strerror}.") from error
        except ValidationError as error:
            raise LedgerError(f"The ledger {self._path} has a damaged line. Mend it, or restore a copy.") from error

    def append(self, event: Event) -> None:
        """While it is locked."""
        _write(self._path, "ab", event.model_dump_json().encode() + b"\n")

    def keep(self, rows: RowSet) -> str:
        self._folder.mkdir(exist_ok=True)
        name = name_of(rows)
        _write(self._folder / "new", "wb", rows.tobytes())
        os.replace(self._folder / "new", self._folder / name)
        return name

    def row_sets(self, names: Iterable[str]) -> Iterator[RowSet]:
        """While it is locked. Each file must have the hash that is its name."""
        for name in set(names):
            rows = np.fromfile(self._folder / name, np.uint64)
            if name_of(rows) != name:
                raise LedgerError(f"The ledger's file {self._folder / name} is damaged. Restore a copy.")
            yield rows

    def check(self, events: Iterable[Event]) -> None:
        """While it is locked, reads every set of rows that these events name."""
        for _ in self.row_sets(name for each in events for name in (*each.row_sets, *each.counted_sets)):
            pass


def _mend_last_line(file: BinaryIO) -> None:
    """Removes what a write cut short has left. ML answers only after a whole write, so no answer is forgotten."""
    file.seek(0)
    content = file.read()
    if not (unfinished := content.rpartition(b"\n")[2]):
        return
    try:
        Event.model_validate_json(unfinished)
    except ValidationError:
        file.truncate(len(content) - len(unfinished))
    else:
        file.write(b"\n")
    file.flush()


def name_of(rows: RowSet) -> str:
    return hashlib.sha256(rows.tobytes()).hexdigest()[:24]


def _write(path: Path, mode: str, content: bytes) -> None:
    with open(path, mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
