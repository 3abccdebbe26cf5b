"""The one place where tables come in: files and DataFrames become a Table of cells."""

import csv
import hashlib
import io
import lzma
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes
from pandas.io.common import get_handle

from .._errors import InputError
from .names import tidy
from .table import Table

_LINES_TO_SNIFF = 100
_DAMAGED = (ValueError, EOFError, KeyError, csv.Error, BadZipFile, lzma.LZMAError, zlib.error, pa.ArrowException)


def read_table(path: Path) -> Table:
    try:
        content, kind = path.read_bytes(), path.suffix.lower()
        digest = hashlib.sha256(content).hexdigest()
        if kind in (".parquet", ".pq"):
            return from_frame(pd.read_parquet(io.BytesIO(content)), path.name, digest)
        if kind in (".xlsx", ".xlsm"):
            return _from_workbook(content, path.name, digest)
        with get_handle(path, "rb", compression="infer", is_text=False) as file:
            return _from_text(file.handle.read(), path.name, digest)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except _DAMAGED as error:
        raise InputError(f"{path} cannot be read as a table: {str(error).strip()[:200]}.") from error


def from_frame(frame: pd.DataFrame, origin: str = "The table", digest: str | None = None) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A DataFrame is needed, not {type(frame).__name__}.")
    hashed = digest or hashlib.sha256(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes()).hexdigest()
    return Table(frame, origin, hashed)


def _from_workbook(content: bytes, origin: str, digest: str) -> Table:
    sheets = pd.read_excel(io.BytesIO(content), sheet_name=None, header=None, dtype=object, na_filter=False)
    filled = {name: sheet.map(tidy) for name, sheet in sheets.items() if not sheet.empty}
    if not filled:
        raise InputError(f"{origin} is empty.")
    name, cells = next(iter(filled.items()))
    table = _under_header(cells.iloc[_header_row(cells.head(_LINES_TO_SNIFF).to_numpy().tolist()) :], origin, digest)
    if len(filled) > 1:
        table.notes.append(f"{origin} has {len(filled)} sheets. The first, {name!r}, is read.")
    return table


def _from_text(content: bytes, origin: str, digest: str) -> Table:
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError(f"{origin} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV, or as xlsx.")
    if not text.strip():
        raise InputError(f"{origin} is empty.")
    lines = list(islice(io.StringIO(text[:2_000_000], newline=None), _LINES_TO_SNIFF))
    delimiter = max(",;\t|", key=lambda candidate: _regularity(csv.reader(lines, delimiter=candidate)))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    header = _header_row(rows)
    names = [str(i) for i in range(len(rows[header]))]
    uneven: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f'{delimiter} \t"\x1a\xa0'):
            uneven.append(row)
        return "error" if uneven else "skip"

    try:
        cells = pyarrow.csv.read_csv(
            io.BytesIO(text.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=(0, *ends)[header], column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise
        raise InputError(
            f"{origin}: row {uneven[0].number} has {uneven[0].actual_columns} cells and the header has {len(names)}. "
            f"It begins {uneven[0].text[:60]!r}. Complete or remove it, and quote any text that holds {delimiter!r}."
        ) from error
    return _under_header(cells.to_pandas(), origin, digest, delimiter)


def _regularity(rows: Iterable[Sequence[str]]) -> tuple[int, int]:
    """The right delimiter gives the most rows one width above 1."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header_row(rows: Sequence[Sequence[str]]) -> int:
    """Titles above the header fill only a few of the table's columns."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(count for count in filled if count)[sum(map(bool, filled)) // 2] if any(filled) else 0
    width = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count >= usual).most_common(1)[0][0]
    return next(i for i, row in enumerate(rows) if 3 * filled[i] >= 2 * usual and len(row) >= width - 1)


def _under_header(cells: pd.DataFrame, origin: str, digest: str, delimiter: str = ",") -> Table:
    names, body = [tidy(name) for name in cells.iloc[0]], cells.iloc[1:]
    blank = body[body.iloc[:, 0].str.strip() == ""]
    for column in body.columns[1:]:
        blank = blank[blank[column].str.strip() == ""]
    named = [bool(name) for name in names]
    table = Table(body.drop(blank.index).set_axis(names, axis=1).loc[:, named], origin, digest, delimiter)
    if any((body.iloc[:, i].str.strip() != "").any() for i, name in enumerate(names) if not name):
        table.notes.append(f"{origin} has a column with no name, which is ignored.")
    return table
