"""How much a file may unpack to. Without a limit, a small compressed file could exhaust the memory."""

from dataclasses import dataclass

from ..._errors import InputError
from ..._memory import shortage

# A file of up to _SMALL_FILE bytes may hold this much, and a larger one more in proportion. That admits a million
# rows of 100 columns however well they compress, and any file that is not compressed.
_SMALL_FILE = 10_000_000
_MOST_ROWS = 10_000_000
_MOST_CELLS = 150_000_000
_MOST_BYTES = 1_000_000_000
_XML_PER_BYTE = 100  # real workbooks shrink 5 to 30 times
_LEAST_XML = 100_000_000  # XML is slow to parse, so a small workbook gets less of it than a small CSV gets of text
_MOST_COLUMNS = 100_000  # six times a spreadsheet's width


@dataclass(frozen=True)
class SizeLimit:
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
