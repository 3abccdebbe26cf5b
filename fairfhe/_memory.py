"""Refusing work that this machine's memory cannot hold, before the system ends the process without a word."""

from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")  # versions 2 and 1


def machine_bytes() -> int:
    """The machine's memory, or the container's if that is less, with the swap space."""
    memory = psutil.virtual_memory().total
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # without a limit, the file is absent or reads "max"
            memory = min(memory, int(Path(path).read_text()))
    return memory + psutil.swap_memory().total


def shortage(needed: float) -> str | None:
    """The words for a need that passes this machine's memory, or None if it may fit."""
    if needed <= (total := machine_bytes()):
        return None
    return f"needs at least {needed / 1e9:,.1f} GB of memory, and the machine has {total / 1e9:,.1f} GB"
