"""Refusing work that this machine's memory cannot hold, before the system ends the process without a word."""

import psutil


def machine_bytes() -> int:
    """The machine's memory, with its swap space."""
    return psutil.virtual_memory().total + psutil.swap_memory().total


def shortage(needed: float) -> str | None:
    """The words for a need that passes this machine's memory, or None if it may fit."""
    if needed <= (total := machine_bytes()):
        return None
    return f"needs at least {needed / 1e9:,.1f} GB of memory, and the machine has {total / 1e9:,.1f} GB"
