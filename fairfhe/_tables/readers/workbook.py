"""Excel workbooks. openpyxl is called directly, since pandas turns an error cell such as #N/A into NaN."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from ..._errors import InputError
from ..cells.numerals import ShownAsPercentage
from ..names import tidy
from ..table import Table
from .formulas import refuse_uncalculated
from .header import ROWS_TO_SNIFF, find_header, under_header
from .sheets import Preview, choose_sheet
from .size import SizeLimit

_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format. A percent sign there does not scale the number


def from_workbook(
    content: bytes, origin: str, digest: str, limit: SizeLimit, sheet: str | None, stated_row: int | None
) -> Table:
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            limit.check_xml(sum(entry.file_size for entry in archive.infolist()))
        rows, notes = _read_sheet(content, origin, limit, sheet)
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
    width = max(map(len, rows.values()))
    for row in rows.values():
        row += [None] * (width - len(row))
    cells = pd.DataFrame(list(rows.values()), dtype=object).dropna(axis=1, how="all")
    cells = cells.where(cells.notna(), "")
    row_numbers = list(rows)
    titles = sum(number < (stated_row or 0) for number in row_numbers)
    top = cells.head(titles + ROWS_TO_SNIFF).to_numpy().tolist()
    header = find_header(top, row_numbers, stated_row, origin)
    table = under_header(cells.iloc[header.first_data :], header, origin, digest)
    table.notes += notes
    return table


def _read_sheet(
    content: bytes, origin: str, limit: SizeLimit, wanted: str | None
) -> tuple[dict[int, list[str | None]], list[str]]:
    """The filled rows of the sheet that holds the table, under their numbers, and a note on the choice."""
    import openpyxl  # slow to load, and most tables are not workbooks

    with closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)) as book:
        previews = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record too small a range
            top = islice(_filled_rows(sheet.iter_rows(), limit), ROWS_TO_SNIFF)
            if rows := [[cell or "" for cell in row] for _, row in top]:
                previews.append(Preview(sheet.title, sheet.sheet_state == "visible", rows))
        title, notes = choose_sheet(previews, wanted, origin)
        filled = dict(_filled_rows(book[title].iter_rows(), limit))
        refuse_uncalculated(content, book[title], origin)
        return filled, notes


def _filled_rows(rows: Iterable[Sequence[Any]], limit: SizeLimit) -> Iterator[tuple[int, list[str | None]]]:
    filled = width = characters = 0
    for number, row in enumerate(rows, 1):
        texts = [_text(cell) for cell in row]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            filled += 1
            width = max(width, len(texts))
            characters += sum(len(text) for text in texts if text)
            yield number, texts
        limit.check(rows=number, cells=filled * width, unpacked_bytes=characters)


def _text(cell: Any) -> str | None:
    if (value := cell.value) is None:
        return None
    text = str(int(value)) if isinstance(value, float) and value.is_integer() else tidy(value)
    return ShownAsPercentage(text) if cell.data_type == "n" and _shows_percent(cell) else text


def _shows_percent(cell: Any) -> bool:
    try:
        form = cell.number_format
    except IndexError:  # some programs name a style that they do not write
        return False
    return "%" in form and "%" in _LITERAL.sub("", form)
