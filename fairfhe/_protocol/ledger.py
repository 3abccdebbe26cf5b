"""Who asked ML what. It outlasts restarts, and ML answers nothing that it could not record.

Each line is one event. The rows of ML's file that a request's filters passed are in a folder beside it, as packed bits.
A ledger is born with its first line, so one that holds no whole line has lost what it held.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from .._errors import InputError
from .._files import write_durably
from .._locks import taking_turns
from .._notes import Code, Refusal
from .._types import Bools


class LedgerError(Refusal):
    """The ledger cannot be read, trusted or written. Comp learns only that, and the message is for ML's console."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.BAD_LEDGER)
        self.args = (message,)


class Event(BaseModel):
    """One line of the ledger."""

    time: str = Field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds"))
    event: Literal["begun", "answered", "refused", "ended"]
    client: str  # the public key, to which the budget belongs
    name: str = ""  # of that key's file
    kind: str = ""
    method: str
    backend: str = ""
    columns: list[str]  # that the request reads: by name, by prefix or by default
    settings: str = ""  # a hash of them
    request: str = ""  # a hash of the settings and ML's file
    file: str = ""  # a hash of the file, or the test file, whose rows are answered for
    rows: int = 0  # that ML can use in that file
    row_set: str = ""  # the name of the rows that the filters pass; empty if they pass all
    charged: bool = False  # to the client's budget
    dry_run: bool = False  # whether a charged job ended without figures, and so has paid for the next like it
    covered: bool = False  # whether a dry run has paid for this job
    sums: int = 0  # that left, when it ended
    reason: str = ""


class Ledger:
    """The file of events and the folder of row sets. Every other method is called inside `locked`."""

    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.realpath(path))  # so that two names of one ledger share a lock
        self._folder = self._path.with_name(self._path.name + ".filters")

    @contextmanager
    def locked(self) -> Iterator[list[Event]]:
        """Yields the events. Two servers that share a ledger cannot both spend a client's last audit."""
        try:
            with taking_turns(self._path):
                yield self._read() if self._path.exists() else []
        except OSError as error:
            where = error.filename or self._path
            raise LedgerError(f"The ledger cannot be used: {where}: {error.strerror}.") from error

    def _read(self) -> list[Event]:
        """Returns the events, and mends a last line that a full disk cut short. A damaged ledger is left as it is."""
        with open(self._path, "r+b") as file:
            content = file.read()
            if not content.strip():
                raise LedgerError(
                    f"The ledger {self._path} is empty, so it counts as damaged. Restore a copy. "
                    "If fairfhe 0.2.0 made it and no request ever came, delete it."
                )
            *lines, unfinished = content.split(b"\n")
            events = [_parsed(line) for line in lines if line.strip()]
            last = _parsed(unfinished)
            # Zeros are what a crash leaves in place of lines that were written, and perhaps answered on.
            is_cut_short = bool(events) and unfinished.startswith(b"{") and b"\0" not in unfinished
            if None in events or (unfinished.strip() and last is None and not is_cut_short):
                raise LedgerError(f"The ledger {self._path} has a damaged line. Mend it, or restore a copy.")
            if last:
                file.write(b"\n")
            elif unfinished:  # ML answers only after a whole write, so no answer is forgotten
                file.truncate(len(content) - len(unfinished))
        return [event for event in (*events, last) if event]

    def append(self, event: Event) -> None:
        line = event.model_dump_json().encode() + b"\n"
        if not self._path.exists():
            _create(self._path, line)
            return
        with open(self._path, "ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())

    def keep(self, rows: Bools) -> str:
        """Stores a set of rows, given as a bit for each row of one of ML's files, and returns its name."""
        packed = np.packbits(rows).tobytes()
        name = short_hash(packed)
        _create(self._folder / name, packed)
        return name

    def row_sets(self, events: Iterable[Event], file: str, rows: int) -> Iterator[Bools]:
        """Yields the sets that these events name in one file of so many rows."""
        for name in {event.row_set for event in events if event.row_set and event.file == file}:
            yield np.unpackbits(np.frombuffer(self._packed(name), np.uint8), count=rows).astype(bool)

    def check(self, events: Iterable[Event]) -> None:
        """Refuses a ledger that has lost a set of rows."""
        for name in {event.row_set for event in events if event.row_set}:
            self._packed(name)

    def _packed(self, name: str) -> bytes:
        packed = (self._folder / name).read_bytes()
        if short_hash(packed) != name:
            raise LedgerError(f"The ledger's file {self._folder / name} is damaged. Restore a copy.")
        return packed


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _parsed(line: bytes) -> Event | None:
    try:
        return Event.model_validate_json(line)
    except ValidationError:
        return None


def _create(path: Path, content: bytes) -> None:
    try:
        write_durably(path, content)
    except InputError as error:
        raise LedgerError(f"The ledger cannot be used: {error}") from error
