"""Writing files. Each appears whole or not at all, only its owner can read it, and none replaces an earlier result."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import InputError
from ._locks import FOLDER_LOCK, holding
from ._private import make_private

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"(?![+-][\d.,]+([eE][+-]?\d+)?$)\s*[=+@-]")  # a signed number is no formula
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")
_ASIDE = ".writing-"
_LONGEST_WRITE = 3600  # seconds

CHECKPOINT = "checkpoint.json"
ALTERNATIVES = "alternatives"
FILE_REVIEW = "files.xlsx"
RESULTS = ("report.json", "report.html", "report.xlsx", "model.json", FILE_REVIEW, ALTERNATIVES)


def as_json(content: Any) -> str:
    """A byte that was not UTF-8, as in a file's name, is spelled out, since no strict reader of JSON would take it."""
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    return _NOT_UTF8.sub(lambda found: rf"\\u{ord(found[0]):04x}", text) + "\n"


def as_utf8(text: str) -> str:
    """The text with any byte that was not UTF-8 spelled out."""
    return text.encode(errors="backslashreplace").decode()


def digest_of(path: Path) -> str:
    """The file's SHA-256."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def as_csv(table: "pd.DataFrame") -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    return table.map(inert).rename(columns=inert).to_csv(index=False)


def write_files(folder: Path, files: Mapping[str, str | bytes], *, replace: bool = False) -> None:
    """Writes them all aside first, so that a full disk leaves none of them."""
    try:
        _ensure_folder(folder)
        remove_leftovers(folder)
        with _folder_aside(folder) as aside:
            for name, content in files.items():
                if not replace and os.path.lexists(folder / name):
                    raise InputError(f"{folder / name} exists already, and is left as it is.")
                _ensure_folder((aside / name).parent)
                with open(aside / name, "wb") as file:
                    make_private(aside / name)
                    file.write(content.encode() if isinstance(content, str) else content)
                    file.flush()
                    os.fsync(file.fileno())
            for name in files:
                _ensure_folder((folder / name).parent)
                os.replace(aside / name, folder / name)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from error


def write_durably(path: Path, content: bytes) -> None:
    """Writes or replaces one file, so that not even a power cut undoes it."""
    write_files(path.parent, {path.name: content}, replace=True)
    try:
        handle = os.open(path.parent, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder, and stores a file's new name when the file is flushed
        handle = os.open(path, os.O_RDWR)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def make_folder(path: Path) -> None:
    """Makes a new folder, and any parent that it lacks, for its owner alone."""
    _ensure_folder(path.parent)
    path.mkdir(0o700)
    make_private(path)


def _ensure_folder(path: Path) -> None:
    """A folder that exists keeps its mode, since it may be the user's own."""
    if not path.is_dir():
        try:
            make_folder(path)
        except FileExistsError:
            if not path.is_dir():  # or else another run was quicker
                raise


def remove_leftovers(folder: Path) -> None:
    """Removes what a killed process left half-written in the folder."""
    with suppress(OSError):  # a folder that cannot be listed may still be written to
        for aside in list(folder.glob(f"{_ASIDE}*")):
            with suppress(OSError):
                if aside.is_dir() and not aside.is_symlink():
                    with _cleared_after(aside, if_unlockable=time.time() - aside.stat().st_mtime > _LONGEST_WRITE):
                        pass


@contextmanager
def _folder_aside(folder: Path) -> Iterator[Path]:
    """Yields a hidden folder, under a lock that ends with the process however that ends."""
    while True:  # another writer may take the new folder for a leftover, in the moment before it is locked
        aside = Path(tempfile.mkdtemp(dir=folder, prefix=_ASIDE))
        with ExitStack() as stack:
            try:
                make_private(aside)
                is_held = stack.enter_context(_cleared_after(aside))
            except FileNotFoundError:
                continue
            if is_held:
                yield aside
                return


@contextmanager
def _cleared_after(aside: Path, *, if_unlockable: bool = True) -> Iterator[bool]:
    """Yields whether the caller holds the hidden folder. If so, it goes when the block ends."""
    try:
        with holding(aside, if_unlockable=if_unlockable) as is_held:
            try:
                yield is_held
            finally:
                with suppress(OSError):
                    for path in list(aside.iterdir()) if is_held else []:
                        if path.is_dir():
                            shutil.rmtree(path)  # which refuses a symbolic link
                        elif path.name != FOLDER_LOCK:
                            path.unlink()
    finally:
        with suppress(OSError):
            aside.rmdir()  # which fails while anyone's lock is in it


def check_folder(folder: Path, resume: bool = False) -> None:
    """Refuses, before any work, a folder that the results could not go to."""
    if taken := [name for name in RESULTS if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]} from an earlier run. Choose another --out.")
    if not resume and (folder / CHECKPOINT).exists():
        raise InputError(f"{folder} holds an unfinished audit. Add --resume, or choose another --out.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder} cannot be written: {nearest} is not a writable folder.")
