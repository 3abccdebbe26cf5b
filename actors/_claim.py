"""Claims an output folder for one run, by a lock that ends with the process however that ends."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fairfhe._errors import InputError
from fairfhe._files import CHECKPOINT, check_folder, make_folder, remove_leftovers
from fairfhe._locks import holding
from fairfhe._records.programme import SUMMARY

_AUDITS = Path("audits")


@contextmanager
def claim(folder: Path, resume: bool = False) -> Iterator[Path]:
    """The folder that the user named."""
    remove_leftovers(folder)
    _check(folder, resume)
    with _held(folder, _create(folder)):
        _check(folder, resume)  # another run may have finished just now
        yield folder


def _check(folder: Path, resume: bool) -> None:
    """A programme that keeps its checkpoint beside its summary has reviews left to run."""
    if (folder / SUMMARY).exists() and not (folder / CHECKPOINT).exists():
        raise InputError(f"{folder} already holds {SUMMARY} from an earlier run. Choose another --out.")
    check_folder(folder, resume)


@contextmanager
def claim_default(stem: str, resume: bool) -> Iterator[Path]:
    """The first free audits/STEM-N or, to resume, the latest that is unfinished."""
    if resume and (unfinished := _latest_unfinished(stem)):
        with claim(unfinished, resume):
            yield unfinished
        return
    for number in itertools.count(1):
        folder = _AUDITS / f"{stem}-{number}"
        created = _create(folder)
        if folder in created:  # of several runs, only one creates it
            break
    with _held(folder, created):
        yield folder


def _latest_unfinished(stem: str) -> Path | None:
    by_number = {}
    for checkpoint in _AUDITS.glob(f"*/{CHECKPOINT}"):
        if numbered := re.fullmatch(re.escape(stem) + r"-(\d+)", checkpoint.parent.name):
            by_number[int(numbered[1])] = checkpoint.parent
    return by_number[max(by_number)] if by_number else None


def _create(folder: Path) -> list[Path]:
    """Returns those of the folder and its parents that this call created, innermost first."""
    created: list[Path] = []
    for path in (*reversed(folder.parents), folder):
        if os.path.lexists(path):
            continue
        try:
            make_folder(path)  # with parents, since a refused run may have just removed the parent
        except OSError as error:
            if os.path.lexists(path):  # another run was quicker
                continue
            _remove_if_empty(created)
            raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
        created.insert(0, path)
    return created


@contextmanager
def _held(folder: Path, created: list[Path]) -> Iterator[None]:
    """On a file system that has no locks, results are still never replaced."""
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, created)
        try:
            is_held = stack.enter_context(holding(folder))
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
        if not is_held:
            raise InputError(f"{folder} is in use by another run. Choose another --out, or wait for that run to end.")
        yield


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
