"""Lines for the terminal. A user's text cannot start one, and a reader who has gone does not end the work."""

import errno
import os
import sys
from typing import TextIO

from fairfhe._errors import harmless


def one_line(text: str) -> str:
    return harmless(text).replace("\n", r"\n")


def say(*lines: str, error: bool = False) -> None:
    """Prints each argument as exactly one line."""
    stream: TextIO | None = sys.stderr if error else sys.stdout
    if stream is None:
        return
    try:
        stream.write("".join(one_line(line) + "\n" for line in lines))
        stream.flush()
    except OSError as failure:
        if not (error or isinstance(failure, BrokenPipeError) or failure.errno == errno.EINVAL):  # Windows' code for it
            raise
        with open(os.devnull, "wb") as nowhere:  # or else Python's last flush would fail, and change the exit code
            os.dup2(nowhere.fileno(), stream.fileno())


def fill_closed_streams() -> None:
    """Opens any standard stream that is closed. The next file would take its number, and be written to in its place."""
    while (handle := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(handle, True)
    os.close(handle)
