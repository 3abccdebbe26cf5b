"""The sizes that every job keeps to, which docs/reference/scenarios.md lists, and the limits on memory.

Work that the memory cannot hold is refused beforehand, since the system would end the process without a word.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ._errors import InputError

MAX_ROWS = 100_000_000  # that a message may describe
MOST_ROWS_RUN = 10_000_000  # in docs/benchmarks.md
MAX_TERMS = 500
MAX_TERMS_AT_ML = 255  # with the target, a row of the matrix then fits one of 16 lanes
MAX_TERMS_BOOTSTRAPPED = 31  # where ML also inverts. More would take days
MAX_TERMS_STEPPED = 127  # where it only steps. With the intercept, they fill the slots that a bootstrap keeps
MAX_TERMS_SPLIT_LOGISTIC = 255  # of ML's. The totals of a larger Hessian would fill a worker's memory
MAX_TERMS_WHITENED = 2048  # of an odds ratio's controls and fixed effects on split data, which are dense once rotated
MAX_SEGMENTS = 200  # of one column
LEAST_JUDGED_SHARE = 0.02  # of the rows. A smaller group can fail, but need not be cleared
MIN_CELL = 11  # the fewest people that a figure may describe, as in published health statistics

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")  # versions 2 and 1

# A file of up to _SMALL_FILE bytes may hold this much, and a larger one more in proportion. That admits a million
# rows of 100 columns however well they compress, and any file that is not compressed.
_SMALL_FILE = 10_000_000
_MOST_ROWS = 10_000_000
_MOST_CELLS = 150_000_000
_MOST_BYTES = 1_000_000_000
_XML_PER_BYTE = 100  # real workbooks shrink 5 to 30 times
_LEAST_XML = 100_000_000  # XML is slow to parse, so a small workbook gets less of it than a small CSV gets of text
_MOST_COLUMNS = 100_000  # six times a spreadsheet's width


def machine_bytes() -> int:
    """The machine's memory, or the container's if that is less, with the swap space."""
    memory = psutil.virtual_memory().total
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # without a limit, the file is absent or reads "max"
            memory = min(memory, int(Path(path).read_text()))
    return memory + _swap_bytes()


def _swap_bytes() -> int:
    """The swap space that Linux lists. Other systems grow theirs at need, so it has no size to count on."""
    with suppress(OSError, IndexError):
        return 1024 * int(Path("/proc/meminfo").read_text().partition("SwapTotal:")[2].split()[0])
    return 0


def shortage(needed: float) -> str | None:
    """The words for a need that passes this machine's memory, or None if it may fit."""
    if needed <= (total := machine_bytes()):
        return None
    return f"needs at least {needed / 1e9:,.1f} GB of memory, and the machine has {total / 1e9:,.1f} GB"


@dataclass(frozen=True)
class SizeLimit:
    """How much a file may unpack to. Without a limit, a small compressed file could exhaust the memory."""

    origin: str
    file_bytes: int

    def check(self, *, rows: int = 0, cells: int = 0, unpacked_bytes: int = 0) -> None:
        self._require(rows, self._scaled(_MOST_ROWS), "rows")
        self._require(cells, self._scaled(_MOST_CELLS), "cells")
        self._require(unpacked_bytes, self._scaled(_MOST_BYTES), "bytes")

    def most_rows(self, columns: int, row_bytes: int) -> int:
        """How many rows of this size pass `check`."""
        by_cells = self._scaled(_MOST_CELLS) // max(columns, 1)
        by_bytes = self._scaled(_MOST_BYTES) // max(row_bytes, 1)
        return min(self._scaled(_MOST_ROWS), by_cells, by_bytes)

    def _scaled(self, most: int) -> int:
        return most * max(self.file_bytes, _SMALL_FILE) // _SMALL_FILE

    def check_xml(self, xml_bytes: int) -> None:
        self._require(xml_bytes, max(_LEAST_XML, _XML_PER_BYTE * self.file_bytes), "bytes")

    def check_columns(self, columns: int) -> None:
        if columns > _MOST_COLUMNS:
            raise InputError(f"{self.origin} has more than {_MOST_COLUMNS:,} columns, the limit. Remove unused ones.")

    def _require(self, found: int, most: int, unit: str) -> None:
        if found > most:
            raise InputError(
                f"{self.origin} unpacks to more than {most:,} {unit}, the limit for a file of {self.file_bytes:,} "
                "bytes. If the table is really that large, save it as uncompressed CSV."
            )


def require_room_to_read(origin: str, needed: float) -> None:
    if reason := shortage(needed):
        raise InputError(f"Reading {origin} {reason}. Remove unused rows or columns, or use a larger machine.")
