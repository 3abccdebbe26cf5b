"""`--learner FILE.py:CLASS`. Only ML's process runs the file."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairfhe._errors import InputError, PeerError
from fairfhe.learn import EncryptedTable, Learner


def located(name: str, usage: str = "--learner takes FILE.py:CLASS") -> str:
    file, _, kind = name.rpartition(":")
    if not (Path(file).is_file() and kind.isidentifier()):
        raise InputError(f"{usage}, with a file that exists, not {name!r}.")
    return f"{Path(file).absolute()}:{kind}"


def run_file(file: Path) -> dict[str, Any]:
    """The names that a user's file defines. Like a script, it can import the modules beside it, then or later."""
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)
    return runpy.run_path(str(file))


def learner_from(name: str | None) -> Callable[[EncryptedTable], Learner]:
    if name is None:
        return Learner
    file, _, kind = located(name).rpartition(":")

    def build(table: EncryptedTable) -> Learner:
        found = run_file(Path(file)).get(kind)
        if not (isinstance(found, type) and issubclass(found, Learner)):
            raise PeerError(f"{Path(file).name} has no subclass of Learner named {kind}.")
        return found(table)

    return build
