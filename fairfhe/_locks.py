"""Locks between processes. The system holds each, so it ends with its process however that ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ._private import make_private

FOLDER_LOCK = ".fairfhe-lock"  # an empty file, in a folder that a process holds


def _lock(file: IO[bytes], *, wait: bool) -> bool:
    from filelock import lock_descriptor  # slow to load, and not every process locks

    return lock_descriptor(file.fileno(), blocking=wait)


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Waits until no other process uses this file. The lock's own file stays beside it."""
    with open(path.with_name(path.name + ".lock"), "ab") as file:
        _lock(file, wait=True)
        yield


@contextmanager
def holding(folder: Path, *, if_unlockable: bool = True) -> Iterator[bool]:
    """Yields whether the caller now holds the folder, or `if_unlockable` on a file system that has no locks."""
    path, is_ours = folder / FOLDER_LOCK, False
    try:
        with open(path, "ab", opener=_open_without_link) as file:
            try:
                is_ours = _lock(file, wait=False) and os.path.samestat(os.fstat(file.fileno()), path.stat())
            except FileNotFoundError:  # its last holder has just removed it
                pass
            except OSError:
                is_ours = if_unlockable
            try:
                if is_ours:
                    make_private(path)
                yield is_ours
            finally:
                if is_ours:
                    with suppress(OSError):
                        path.unlink()  # while it is locked, so that nobody takes a lock that is about to vanish
                        is_ours = False
    finally:
        if is_ours:  # Windows removes a file only once nobody has it open, which is as safe
            with suppress(OSError):
                path.unlink()


def _open_without_link(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)
