"""Text with commas, semicolons, tabs or bars between its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ..._errors import InputError
from ..cells.numerals import is_number, styled
from ..table import Table
from ..threads import BYTES_FOR_THREADS
from .header import MOST_FOOTER_ROWS, ROWS_TO_SNIFF, Header, find_header, header_row, is_blank, shown, under_header
from .pattern import Row
from .quotes import QuoteCheck, records
from .register import FIELDS, first_entry, register_notes
from .size import SizeLimit

DELIMITERS = ",;\t|"
_WITHOUT_A_MARK = ["utf-8", "windows-1252"]  # tried in this order when there is no byte-order mark
_BYTES_TO_SNIFF = 2_000_000  # pyarrow reads no row longer than two of its 1 MB blocks
_QUOTED = re.compile('"[^"]*"')
_BYTES_OF_FOOTER = 100_000


def as_utf8(content: bytes, origin: str) -> bytes:
    if content.isascii() and b"\0" not in content and content and not content.isspace():
        return content
    from bs4.dammit import UnicodeDammit  # slow to load, and most tables need no decoding

    decoded = UnicodeDammit(content, user_encodings=_WITHOUT_A_MARK)
    text = decoded.unicode_markup or ""
    if not text or text.isspace():
        raise InputError(f"{origin} is empty.")
    marked = decoded.detector.sniffed_encoding
    expected = [marked] if marked else _WITHOUT_A_MARK  # anything else is the library's guess
    if decoded.original_encoding not in expected or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f"{origin} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV, or as xlsx.")
    return text.encode()


def from_text(utf8: bytes, origin: str, digest: str, limit: SizeLimit, stated_row: int | None) -> Table:
    title_lines = stated_row - 1 if stated_row else 0
    first_lines = list(islice(_lines(utf8[:_BYTES_TO_SNIFF]), title_lines, title_lines + ROWS_TO_SNIFF))
    if stated_row is None and (start := first_entry(first_lines, origin)) is not None:
        cells = _cells(memoryview(utf8), "|", start, len(FIELDS), origin, spans_lines=False, has_quotes=False)
        table = Table(cells.set_axis(FIELDS, axis=1), origin, digest, "|")
        table.notes += register_notes(first_lines[0], table.rows, origin)
        return table
    delimiter = max(DELIMITERS, key=lambda candidate: _regularity(first_lines, candidate))
    _refuse_spaces(first_lines, delimiter, origin)
    sample = list(records(first_lines, delimiter, origin, first_line=title_lines + 1, skip_spaces=True))
    rows = [record.cells for record in sample]
    limit.check_columns(max(map(len, rows), default=0))
    spans_lines = False
    if b'"' in utf8 and rows:
        top = 0 if stated_row else header_row(rows)
        spans_lines = QuoteCheck(rows[top], rows[top + 1 :], delimiter, origin).refuse_stray_quotes(utf8)
    header = find_header(rows, [record.first_line for record in sample], stated_row, origin)
    body, footer = _without_footer(utf8, delimiter, header)
    cells = _cells(
        body, delimiter, sample[header.first_data].first_line - 1, len(header.names), origin, spans_lines=spans_lines
    )
    if header.rows_trail:
        _refuse_filled_end(cells, origin)
    return under_header(cells, header, origin, digest, delimiter, footer)


def _refuse_spaces(lines: Sequence[str], delimiter: str, origin: str) -> None:
    """Refuses a table divided by spaces. There an empty cell, or a space in a label, would shift the others."""
    filled = [line.strip() for line in lines if line.strip()]
    rows = [re.split(" +", _QUOTED.sub("text", line)) for line in filled]
    if len(rows) < 2 or min(map(len, rows)) < 2 or delimiter in filled[0]:
        return
    cells = [cell for row in rows for cell in row]
    words = [cell for cell in cells if not is_number(cell)]
    # The delimiter may be a decimal comma here, and one column of numbers may have spaces between its thousands.
    is_delimited = any(delimiter in word for word in words)
    is_one_number = np.isfinite(styled(filled[1:], ".")) | np.isfinite(styled(filled[1:], ","))
    if len(words) < len(cells) and not is_delimited and not is_one_number.all():
        raise InputError(
            f"{origin} seems to have spaces between its cells: it begins {filled[0][:60]!r}. "
            "Save it with commas, semicolons, tabs or bars between them."
        )


def _without_footer(utf8: bytes, delimiter: str, header: Header) -> tuple[memoryview, list[Row]]:
    """A footer need not have the table's width, so it is cut before the rows are parsed."""
    end = len(utf8)
    footer: list[Row] = []
    for line in reversed(utf8[-_BYTES_OF_FOOTER:].splitlines(keepends=True)[1:][-MOST_FOOTER_ROWS:]):
        if line.count(b'"') % 2:  # the end of a cell of several lines
            break
        row = next(csv.reader([line.decode()], delimiter=delimiter))
        if not is_blank(row):
            if row == header.names or not header.pattern.is_footer(row):
                break
            footer.insert(0, row)
        end -= len(line)
    return memoryview(utf8)[:end], footer


def _refuse_filled_end(cells: pd.DataFrame, origin: str) -> None:
    """Refuses a row that has a cell after the delimiter with which the other rows end."""
    filled = cells[(cells.iloc[:, -1].str.strip() != "").to_numpy(bool)]
    if len(filled):
        raise InputError(
            f"{origin}: the row {shown(filled.iloc[0].tolist())} has more cells than the header. Correct or remove it."
        )


def _lines(utf8: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(utf8), encoding="utf-8", errors="ignore")  # a sample may end mid-character


def _regularity(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """The right delimiter gives the most lines one width above 1. A stray quote spoils only the first reading."""
    return max(_commonest_width([lines], delimiter), _commonest_width(([line] for line in lines), delimiter))


def _commonest_width(passages: Iterable[Sequence[str]], delimiter: str) -> tuple[int, int]:
    """How many lines belong to rows of that width, and the width."""
    lines_by_width: Counter[int] = Counter()
    for passage in passages:
        with suppress(InputError):  # a wrong delimiter can make one huge cell of a wide row
            for record in records(passage, delimiter, origin=""):
                lines_by_width[len(record.cells)] += len(record.lines)
    return max(((count, width) for width, count in lines_by_width.items() if width > 1), default=(0, 0))


def _cells(
    utf8: memoryview,
    delimiter: str,
    title_lines: int,
    width: int,
    origin: str,
    *,
    spans_lines: bool,
    has_quotes: bool = True,
) -> pd.DataFrame:
    """`spans_lines` says whether a cell may have several lines. If none has, the text is quicker to share out."""
    names = [str(i) for i in range(width)]
    uneven: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f'{delimiter} \t"\x1a\xa0'):
            uneven.append(row)
        return "error" if uneven else "skip"

    def parse(*, in_threads: bool) -> pa.Table:
        on_uneven = None if in_threads else skip_if_blank
        return pyarrow.csv.read_csv(
            pa.BufferReader(utf8),
            pyarrow.csv.ReadOptions(use_threads=in_threads, skip_rows=title_lines, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if has_quotes else False,
                newlines_in_values=spans_lines,
                invalid_row_handler=on_uneven,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )

    if len(utf8) > BYTES_FOR_THREADS:
        with suppress(pa.ArrowInvalid):  # only one thread can tell the number of an uneven row
            return _as_frame(parse(in_threads=True))
    try:
        return _as_frame(parse(in_threads=False))
    except pa.ArrowInvalid as error:
        if not uneven:
            raise
        raise InputError(
            f"{origin}: row {uneven[0].number} has {uneven[0].actual_columns} cells and the header has {width}. "
            f"It begins {uneven[0].text[:60]!r}. Complete or remove it, and quote any text that holds {delimiter!r}. "
            "If the wrong row was taken for the header, set `data.header_row`."
        ) from error


def _as_frame(cells: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = cells.to_pandas(
        types_mapper={pa.large_string(): pd.StringDtype("pyarrow")}.get, use_threads=False
    )
    return frame
