"""Excel workbooks. openpyxl is called directly, since pandas turns an error cell such as #N/A into NaN."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from zipfile import BadZipFile, ZipFile

import pandas as pd

from .._errors import InputError, listing
from .header import ROWS_TO_SNIFF, header_row, stated_header, under_header
from .names import match_key, tidy
from .size import SizeLimit
from .table import Table


def from_workbook(
    content: bytes, origin: str, digest: str, limit: SizeLimit, sheet: str | None, stated_row: int | None
) -> Table:
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            limit.check_xml(sum(entry.file_size for entry in archive.infolist()))
        titles, rows = _filled_sheets(content, limit, sheet)
    except (InputError, MemoryError):
        raise
    except BadZipFile as error:
        raise InputError(
            f"{origin} cannot be read as a workbook: it has a password, is damaged, or is not in the xlsx format. "
            "Save it again as xlsx with no password, or as CSV."
        ) from error
    except Exception as error:  # openpyxl has no error of its own for bad XML, and raises nearly any kind
        raise InputError(
            f"{origin} cannot be read, as the workbook is damaged: {str(error).strip()[:200]}. "
            "Save it again as xlsx, or as CSV."
        ) from error
    if not titles:
        raise InputError(f"{origin} is empty.")
    if not rows:
        raise InputError(f"{origin} has no sheet {sheet!r} with content. Set `data.sheet` to one of {listing(titles)}.")
    width = max(map(len, rows.values()))
    for row in rows.values():
        row += [None] * (width - len(row))
    cells = pd.DataFrame(list(rows.values()), dtype=object).dropna(axis=1, how="all")
    cells = cells.where(cells.notna(), "")
    header = header_row(cells.head(ROWS_TO_SNIFF).to_numpy().tolist())
    if stated_row is not None:
        header = stated_header(list(rows), stated_row, origin)
    table = under_header(cells.iloc[header:], origin, digest)
    if len(titles) > 1 and sheet is None:
        table.notes.append(f"{origin} has {len(titles)} sheets. The first, {titles[0]!r}, is read.")
    return table


def _filled_sheets(
    content: bytes, limit: SizeLimit, wanted: str | None
) -> tuple[list[str], dict[int, list[str | None]]]:
    """The titles of the sheets that have content, and the rows of the first."""
    import openpyxl  # slow to load, and most tables are not workbooks

    titles: list[str] = []
    first: dict[int, list[str | None]] = {}
    with closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record too small a range
            rows = _filled_rows(sheet.iter_rows(values_only=True), limit)
            if top := next(rows, None):
                titles.append(sheet.title)
                if wanted is None or match_key(wanted) == match_key(sheet.title):
                    first = first or dict([top, *rows])
    return titles, first


def _filled_rows(rows: Iterable[Sequence[object]], limit: SizeLimit) -> Iterator[tuple[int, list[str | None]]]:
    filled = width = characters = 0
    for number, row in enumerate(rows, 1):
        texts = [_text(value) for value in row]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            filled += 1
            width = max(width, len(texts))
            characters += sum(len(text) for text in texts if text)
            yield number, texts
        limit.check(rows=number, cells=filled * width, unpacked_bytes=characters)


def _text(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return tidy(value)
