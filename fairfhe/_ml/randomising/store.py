"""The stored copy, and the receipt beside the ledger by which a lost or older copy is noticed.

The copy has two lines: the SHA-256 of the second, and a JSON object. People are only ever added, at its end.
"""

import fcntl
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ..._errors import InputError
from ..._files import write_durably

_RESTORE = "Restore it from a backup: a second draw would spend each person's ε again."


class StoredCopy(BaseModel):
    format: Literal[1] = 1
    epsilon: float
    key: str
    columns: dict[str, list[str] | list[float]]
    ids: list[str]  # everyone who was ever drawn
    true: dict[str, list[float | None]]  # by which a changed value is noticed
    drawn: dict[str, list[float]]

    def receipt(self, people: int) -> "Receipt":
        """The receipt for its first so many people."""
        draws = [self.ids[:people], {name: values[:people] for name, values in self.drawn.items()}]
        return Receipt(people=people, draws=_hash(json.dumps(draws, sort_keys=True).encode()))


class Receipt(BaseModel):
    format: Literal[1] = 1
    people: int
    draws: str  # a hash


class CopyStore:
    def __init__(self, path: Path, ledger: Path) -> None:
        self._path, self._receipt = path, ledger.with_name(ledger.name + ".copy")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps two servers that start together from each drawing the same person."""
        try:
            with open(self._path.with_name(self._path.name + ".lock"), "a") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                yield
        except OSError as error:
            where = error.filename or self._path
            raise InputError(f"The randomised copy cannot be used: {where}: {error.strerror}.") from error

    def read(self) -> StoredCopy | None:
        """The copy, or None if none was ever drawn."""
        copy = self._read_copy() if self._path.exists() else None
        if not self._receipt.exists():
            return copy
        if copy is None:
            raise InputError(f"{self._path} is missing, and {self._receipt} says that a copy was drawn. {_RESTORE}")
        try:
            receipt = Receipt.model_validate_json(self._receipt.read_bytes())
        except ValidationError as error:
            raise InputError(f"{self._receipt} is damaged. Restore it from a backup.") from error
        if copy.receipt(receipt.people) != receipt:
            raise InputError(f"{self._path} is an older or another copy than {self._receipt} records. {_RESTORE}")
        return copy

    def _read_copy(self) -> StoredCopy:
        checksum, _, content = self._path.read_bytes().partition(b"\n")
        if checksum != _hash(content).encode():
            raise InputError(f"{self._path} is damaged, or is no randomised copy. {_RESTORE}")
        try:
            return StoredCopy.model_validate_json(content)
        except ValidationError as error:
            raise InputError(f"{self._path} has a format that this version of fairfhe cannot read.") from error

    def write(self, copy: StoredCopy) -> None:
        content = copy.model_dump_json().encode()
        write_durably(self._path, _hash(content).encode() + b"\n" + content)

    def write_receipt(self, copy: StoredCopy) -> None:
        write_durably(self._receipt, copy.receipt(len(copy.ids)).model_dump_json().encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
