"""Work on a large table, on every core. Arrow and NumPy release the GIL, so threads will do."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

ROWS_AT_ONCE = 65_536  # few enough for temporary arrays to stay in the cache
BYTES_FOR_THREADS = 10_000_000  # a smaller file is read by one thread


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The result for each item, in their order. If several fail, the first one's error is raised."""
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return list(threads.map(work, items))


def row_blocks(rows: int) -> list[slice]:
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, rows, ROWS_AT_ONCE)]
