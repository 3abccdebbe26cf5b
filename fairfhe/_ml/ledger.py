"""Who asked ML what, over which rows. It outlasts restarts, and ML answers nothing that it could not record.

Each line is one event. The sets of rows, as hashes of their ids, are in a folder beside it.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from .._errors import InputError

RowSet = NDArray[np.uint64]  # sorted


class Event(BaseModel):
    time: str = Field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds"))
    event: Literal["answered", "refused", "ended"]
    client: str
    method: str
    columns: list[str]  # that the request names
    request: str  # a hash of its settings and rows
    rows: int = 0
    row_sets: list[str] = []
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
            with open(self._path, "a+", encoding="utf-8") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(0)
                yield [Event.model_validate_json(line) for line in file if line.strip()]
        except OSError as error:
            raise InputError(f"The ledger cannot be used: {error.filename or self._path}: {error.strerror}.") from error
        except (ValidationError, UnicodeError) as error:
            raise InputError(f"The ledger {self._path} has a damaged line. Mend it, or restore a copy.") from error

    def append(self, event: Event) -> None:
        """While it is locked."""
        _write(self._path, "ab", event.model_dump_json().encode() + b"\n")

    def keep(self, rows: RowSet) -> str:
        self._folder.mkdir(exist_ok=True)
        name = name_of(rows)
        _write(self._folder / "new", "wb", rows.tobytes())
        os.replace(self._folder / "new", self._folder / name)
        return name

    def row_set(self, name: str) -> RowSet:
        return np.fromfile(self._folder / name, np.uint64)


def name_of(rows: RowSet) -> str:
    return hashlib.sha256(rows.tobytes()).hexdigest()[:24]


def _write(path: Path, mode: str, content: bytes) -> None:
    with open(path, mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
