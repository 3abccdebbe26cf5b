"""Importing large libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keeps the garbage collector off what the block imports, which lasts as long as the process.

    It would search those objects again and again, and once more at exit. Only a process of our own may do this.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
