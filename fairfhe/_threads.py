"""Work on every core. Arrow and NumPy release the GIL, so threads will do."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

ROWS_PER_THREAD = 65_536  # few enough for temporary arrays to stay in the cache
BYTES_FOR_THREADS = 10_000_000  # a smaller file is read by one thread


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The result for each item, in their order. If several fail, the first one's error is raised."""
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(all_cores()) as threads:
        try:
            results = threads.map(work, items)
        except RuntimeError as error:  # not of the work, whose errors come with its results
            raise MemoryError("no further thread can be started") from error
        return list(results)
