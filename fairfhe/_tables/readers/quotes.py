"""Stray quotes. A CSV reader takes all that follows one, up to the next quote, as a single cell."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import InputError
from ..cells.numerals import NOT_A_NUMBER, is_number
from ..cells.texts import Texts, as_bools, matching_whole

_BYTES_AT_ONCE = 1 << 18
_REMEDY = 'Close or remove the quote; inside a quoted cell, write it twice ("").'


@dataclass(frozen=True)
class CsvRecord:
    """What a reader takes for one row."""

    cells: list[str]
    first_line: int  # counted from 1
    lines: list[str]


def records(
    lines: Iterable[str], delimiter: str, origin: str, *, first_line: int = 1, skip_spaces: bool = False
) -> Iterator[CsvRecord]:
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=skip_spaces):
            yield CsvRecord(cells, first_line, taken.copy())
            first_line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(
            f"{origin}: row {first_line} has a cell of more than {csv.field_size_limit():,} characters, "
            f"as when a quote is never closed. It begins {taken[0].strip()[:60]!r}. {_REMEDY}"
        ) from error


class QuoteCheck:
    def __init__(self, header: Sequence[str], sample: Sequence[Sequence[str]], delimiter: str, origin: str) -> None:
        """`sample` is some rows under the header, which show what a row of this table looks like."""
        self._delimiter = delimiter
        self._origin = origin
        self._width = len(header)
        columns = zip(*(row for row in sample if len(row) == self._width), strict=True)
        self._number_columns = [i for i, cells in enumerate(columns) if _mostly_numbers(cells)]

    def refuse_stray_quotes(self, utf8: bytes) -> bool:
        """Returns whether some cell rightly has several lines."""
        spans_lines = False
        for record in self._doubtful_records(_as_lines(utf8)):
            if len(record.lines) == 1:
                continue
            spans_lines = True
            where = f"{self._origin}: row {record.first_line}"
            beginning = f"It begins {record.lines[0].strip()[:60]!r}."
            if not self._is_well_quoted(record):
                raise InputError(f"{where} opens a quote that is not closed. {beginning} {_REMEDY}")
            if any(map(self._hides_a_row, record.cells)):
                last_line = record.first_line + len(record.lines) - 1
                raise InputError(
                    f"{where} opens a quote that is not closed until row {last_line}, and so hides the rows between. "
                    f"{beginning} {_REMEDY} If they really are one cell, save the table as xlsx or Parquet."
                )
        return spans_lines

    def _doubtful_records(self, lines: Texts) -> Iterator[CsvRecord]:
        """The records whose first line leaves a quote open, or is long enough to hold too long a cell."""
        divider = f"[{self._delimiter}]"
        quoted = '"(?:[^"]|"")*'
        unquoted = f'(?:[^"{self._delimiter}][^{self._delimiter}]*)?'
        left_open = matching_whole(lines, f'(?:(?:{quoted}")?{unquoted}{divider})*{quoted}')
        too_long = as_bools(pc.greater(pc.binary_length(lines), csv.field_size_limit()))
        lines_read = 0
        for start in np.flatnonzero(left_open | too_long).tolist():
            if start >= lines_read:
                following = (lines[i].as_py() for i in range(start, len(lines)))
                record = next(records(following, self._delimiter, self._origin, first_line=start + 1))
                lines_read = start + len(record.lines)
                yield record

    def _is_well_quoted(self, record: CsvRecord) -> bool:
        lines = [re.sub('" +', '"', line) for line in record.lines]  # spaces after a closing quote do no harm
        try:
            list(csv.reader(lines, delimiter=self._delimiter, strict=True))
        except csv.Error:
            return False
        return True

    def _hides_a_row(self, cell: str) -> bool:
        """Whether a cell has swallowed a row.

        Two stray quotes in one column make valid CSV. Only the text between them gives them away.
        """
        if "\n" not in cell:
            return False
        first, *between, last = cell.split("\n")
        # The start of the closing row and the end of the opening row add up to one whole row.
        return any(map(self._looks_like_a_row, [*between, last + first]))

    def _looks_like_a_row(self, line: str) -> bool:
        cells = line.split(self._delimiter)
        if len(cells) != self._width:
            return False
        words = sum(_is_word(cells[i]) for i in self._number_columns)
        return 2 * words <= len(self._number_columns)


def _as_lines(utf8: bytes) -> Texts:
    if b"\r" in utf8:
        utf8 = utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = np.frombuffer(utf8, np.uint8)
    starts = range(0, len(content), _BYTES_AT_ONCE)
    ends = [np.flatnonzero(content[start : start + _BYTES_AT_ONCE] == ord("\n")) + start + 1 for start in starts]
    # A quote left open in the last row takes the empty line at the end.
    offsets = np.concatenate([[0], *ends, [len(utf8), len(utf8)]]).astype(np.int64)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(utf8))


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_number(cell) and cell.strip().casefold() not in NOT_A_NUMBER


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells)
