"""Text with commas, semicolons, tabs or bars between its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._errors import InputError
from .._limits import SizeLimit
from .._threads import BYTES_FOR_THREADS
from .header import MOST_FOOTER_ROWS, ROWS_TO_SNIFF, Header, Row, find_header, header_row, is_blank, shown, under_header
from .table import Table
from .texts import NOT_A_NUMBER, Texts, as_bools, is_number, matching_whole, styled

DELIMITERS = ",;\t|"
_BYTES_TO_SNIFF = 2_000_000  # pyarrow reads no row longer than two of its 1 MB blocks
_QUOTED = re.compile('"[^"]*"')
_BYTES_OF_FOOTER = 100_000
_BYTES_AT_ONCE = 1 << 18
_REMEDY = 'Close or remove the quote; inside a quoted cell, write it twice ("").'

_PEOPLE = ("applicant", "co-applicant")
_ENTRY = re.compile(r"2\|[A-Za-z0-9]{20}\|")  # the record's identifier, and the lender's LEI
_TRANSMITTAL = re.compile(r"1\|[^|]*\|20\d\d\|[1-4]\|")  # and here the lender's name, the year and the quarter
_STATED_ENTRIES = 12  # the position of that count in the transmittal row


def from_text(utf8: bytes, origin: str, digest: str, limit: SizeLimit, stated_row: int | None) -> Table:
    if not utf8 or utf8.isspace():
        raise InputError(f"{origin} is empty.")
    title_lines = stated_row - 1 if stated_row else 0
    lines = io.TextIOWrapper(io.BytesIO(utf8[:_BYTES_TO_SNIFF]), "utf-8", "ignore")  # a sample may end mid-character
    first_lines = list(islice(lines, title_lines, title_lines + ROWS_TO_SNIFF))
    if stated_row is None and (start := _first_entry(first_lines, origin)) is not None:
        cells = _cells(memoryview(utf8), "|", start, len(FIELDS), origin, spans_lines=False, has_quotes=False)
        table = Table(cells.set_axis(FIELDS, axis=1), origin, digest, "|")
        table.notes += _register_notes(first_lines[0], table.rows, origin)
        return table
    delimiter = max(DELIMITERS, key=lambda candidate: _regularity(first_lines, candidate))
    _refuse_spaces(first_lines, delimiter, origin)
    sample = list(_records(first_lines, delimiter, origin, first_line=title_lines + 1, skip_spaces=True))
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
    if header.rows_trail and len(filled := cells[(cells.iloc[:, -1].str.strip() != "").to_numpy(bool)]):
        raise InputError(
            f"{origin}: the row {shown(filled.iloc[0].tolist())} has more cells than the header. Correct or remove it."
        )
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


def _regularity(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """The right delimiter gives the most lines one width above 1. A stray quote spoils only the first reading."""
    return max(_commonest_width([lines], delimiter), _commonest_width(([line] for line in lines), delimiter))


def _commonest_width(passages: Iterable[Sequence[str]], delimiter: str) -> tuple[int, int]:
    """How many lines belong to rows of that width, and the width."""
    lines_by_width: Counter[int] = Counter()
    for passage in passages:
        with suppress(InputError):  # a wrong delimiter can make one huge cell of a wide row
            for record in _records(passage, delimiter, origin=""):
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
    """`spans_lines` says whether a cell may have several lines. If none has, the text is quicker to divide."""
    names = [str(i) for i in range(width)]
    uneven: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f'{delimiter} \t"\x1a\xa0'):
            uneven.append(row)
        return "error" if uneven else "skip"

    def parse(*, in_threads: bool) -> pd.DataFrame:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(utf8),
            pyarrow.csv.ReadOptions(use_threads=in_threads, skip_rows=title_lines, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if has_quotes else False,
                newlines_in_values=spans_lines,
                invalid_row_handler=None if in_threads else skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
        as_text = {pa.large_string(): pd.StringDtype("pyarrow")}
        frame: pd.DataFrame = cells.to_pandas(types_mapper=as_text.get, use_threads=False)
        return frame

    if len(utf8) > BYTES_FOR_THREADS:
        with suppress(pa.ArrowInvalid):  # only one thread can tell the number of an uneven row
            return parse(in_threads=True)
    try:
        return parse(in_threads=False)
    except pa.ArrowInvalid as error:
        if not uneven:
            raise
        raise InputError(
            f"{origin}: row {uneven[0].number} has {uneven[0].actual_columns} cells and the header has {width}. "
            f"It begins {uneven[0].text[:60]!r}. Complete or remove it, and quote any text that holds {delimiter!r}. "
            "If the wrong row was taken for the header, set `data.header_row`."
        ) from error


@dataclass(frozen=True)
class CsvRecord:
    """What a reader takes for one row."""

    cells: list[str]
    first_line: int  # counted from 1
    lines: list[str]


def _records(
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
    """A check for stray quotes. A CSV reader takes all that follows one, up to the next quote, as a single cell."""

    def __init__(self, header: Sequence[str], sample: Sequence[Sequence[str]], delimiter: str, origin: str) -> None:
        """`sample` is some rows under the header, which show what a row of this table looks like."""
        self._delimiter = delimiter
        self._origin = origin
        self._width = len(header)
        columns = zip(*(row for row in sample if len(row) == self._width), strict=True)
        self._number_columns = [i for i, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) > len(cells)]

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
                record = next(_records(following, self._delimiter, self._origin, first_line=start + 1))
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


def _each(*fields: str) -> Iterator[str]:
    return (f"{person}_{field}" for person in _PEOPLE for field in fields)


def _numbered(field: str, count: int) -> Iterator[str]:
    return (f"{field}-{number}" for number in range(1, count + 1))


# HMDA's loan/application register as a lender files it: a transmittal row, bars between cells, and no header. The
# layout is that of the CFPB's Filing Instructions Guide, from 2018 on. A field has the data browser's name, if any.
FIELDS = (
    *("record_identifier", "lei", "uli", "application_date", "loan_type", "loan_purpose", "preapproval"),
    *("construction_method", "occupancy_type", "loan_amount", "action_taken", "action_taken_date"),
    *("street_address", "city", "state_code", "zip_code", "county_code", "census_tract"),
    *_each(*_numbered("ethnicity", 5), "ethnicity_text"),
    *_each("ethnicity_observed"),
    *_each(*_numbered("race", 5), "race_tribe_text", "race_asian_text", "race_pacific_islander_text"),
    *_each("race_observed"),
    *_each("sex"),
    *_each("sex_observed"),
    *_each("age"),
    *("income", "purchaser_type", "rate_spread", "hoepa_status", "lien_status"),
    *_each("credit_score"),
    *_each("credit_score_type", "credit_score_type_text"),
    *(*_numbered("denial_reason", 4), "denial_reason_text"),
    *("total_loan_costs", "total_points_and_fees", "origination_charges", "discount_points", "lender_credits"),
    *("interest_rate", "prepayment_penalty_term", "debt_to_income_ratio", "loan_to_value_ratio", "loan_term"),
    *("intro_rate_period", "balloon_payment", "interest_only_payment", "negative_amortization"),
    *("other_nonamortizing_features", "property_value", "manufactured_home_secured_property_type"),
    *("manufactured_home_land_property_interest", "total_units", "multifamily_affordable_units"),
    *("submission_of_application", "initially_payable_to_institution", "originator_nmlsr_id"),
    *(*_numbered("aus", 5), "aus_text", *_numbered("aus_result", 5), "aus_result_text"),
    *("reverse_mortgage", "open-end_line_of_credit", "business_or_commercial_purpose"),
)


def _first_entry(lines: Sequence[str], origin: str) -> int | None:
    """The position of a register's first application among a file's first lines, or None if it is no register."""
    if lines and _ENTRY.match(lines[0]) and lines[0].count("|") + 1 == len(FIELDS):
        return 0
    if len(lines) < 2 or not _TRANSMITTAL.match(lines[0]) or not lines[1].startswith("2|"):
        return None
    if (width := lines[1].count("|") + 1) != len(FIELDS):
        raise InputError(
            f"{origin} begins as a filed HMDA register does, but row 2 has {width} fields, and that layout has "
            f"{len(FIELDS)}. Give the file as it was filed, or put a row of names in place of the first row."
        )
    return 1


def _register_notes(first_line: str, entries: int, origin: str) -> Iterator[str]:
    yield f"{origin} is read as a filed HMDA register. Its fields have the names of the data browser."
    cells = first_line.split("|")
    stated = cells[_STATED_ENTRIES].strip() if _TRANSMITTAL.match(first_line) and len(cells) > _STATED_ENTRIES else ""
    if stated.isdecimal() and int(stated) != entries:
        yield f"{origin} has {entries:,} entries, but its first row states {int(stated):,}. Check that it is whole."
