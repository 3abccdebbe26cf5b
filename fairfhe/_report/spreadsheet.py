"""Rows as an Excel workbook, in which numbers are numbers and text is only ever text."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import pandas as pd

from .._errors import harmless

Cell = str | int | float | bool | None
Row = Sequence[Cell]

_MOST_ROWS = 1_048_576  # of a sheet, in Excel
_MOST_UNITS = 32_767  # of UTF-16 in a cell
_LARGEST = {int: 10**15, float: 1e307}  # from here on Excel would round a whole number, or refuse the file
_CUT = " [cut short]"
_NARROWEST, _WIDEST = 10, 70  # of a column, in characters
_PAGE_WIDTH = 240  # the characters across a printed page, in type of about 6 points
_LABEL_COLUMNS = 5  # at most: the first ones, which say what a row is about, and so are printed on every page


class Headings(tuple[str, ...]):
    """A row that names the columns below it."""


def table(records: Iterable[Mapping[str, Cell]]) -> Iterator[Row]:
    """Headings and a row for each record, or nothing if there is none. A column with no value is left out."""
    records = list(records)
    names = dict.fromkeys(name for record in records for name in record)
    filled = [name for name in names if any(record.get(name) is not None for record in records)]
    if records:
        yield Headings(filled)
    for record in records:
        yield [record.get(name) for name in filled]


def as_xlsx(sheets: Mapping[str, Iterable[Row]]) -> bytes:
    """The workbook of these sheets. One that is too long for Excel goes on in further sheets."""
    import xlsxwriter  # not at the top, where it would slow every command's start

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        for name, given in sheets.items():
            rows = list(given)
            for part, start in enumerate(range(0, len(rows), _MOST_ROWS), 1):
                _add_sheet(book, name if part == 1 else f"{name} {part}", rows[start : start + _MOST_ROWS])
    return content.getvalue()


def _add_sheet(book: Any, name: str, rows: Sequence[Row]) -> None:
    sheet = book.add_worksheet(name)
    # The format "@" keeps a cell text even after someone edits it.
    text = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
    heading = book.add_format({"num_format": "@", "text_wrap": True, "bold": True, "bottom": 1})
    prose = book.add_format({"text_wrap": True, "valign": "top"})  # Excel 2007 shows a long cell of "@" as ###
    number = book.add_format({"valign": "top"})
    widths: dict[int, int] = {}
    for line, row in enumerate(rows):
        for column, cell in enumerate(row):
            if cell is None or cell == "":
                continue
            if isinstance(cell, bool):
                sheet.write_boolean(line, column, cell, number)
            elif not isinstance(cell, str) and abs(cell) < _LARGEST[int if isinstance(cell, int) else float]:
                sheet.write_number(line, column, cell, number)
            else:
                shown = _fitted(str(cell))
                style = heading if isinstance(row, Headings) else text if len(shown) < 256 else prose
                _write_text(sheet, line, column, shown, style)
                needed = max(map(len, shown.split(" "))) if isinstance(row, Headings) else len(shown)
                widths[column] = max(widths.get(column, _NARROWEST), needed + 2)
    widest = _WIDEST if len(widths) <= _LABEL_COLUMNS else _WIDEST // 3  # long text wraps in a wide table
    fitted = [min(widths.get(column, _NARROWEST), widest) for column in range(max(map(len, rows)))]
    for column, width in enumerate(fitted):
        sheet.set_column(column, column, width)
    if [line for line, row in enumerate(rows) if isinstance(row, Headings)] == [0]:
        sheet.freeze_panes(1, 0)
        sheet.repeat_rows(0)
    _set_up_printing(sheet, fitted)


def _set_up_printing(sheet: Any, widths: Sequence[int]) -> None:
    """Fits the sheet to a page's width. One that would then be too small to read goes across several pages."""
    sheet.set_landscape()
    sheet.set_margins(left=0.4, right=0.4, top=0.7, bottom=0.6)
    sheet.set_header("&L&A&RPage &P of &N")
    sheet.hide_gridlines(0)  # which prints them
    if sum(widths) <= _PAGE_WIDTH:
        sheet.fit_to_pages(1, 0)
        return
    labels = sum(width <= _PAGE_WIDTH / 3 for width in accumulate(widths[:_LABEL_COLUMNS]))
    if labels:
        sheet.repeat_columns(0, labels - 1)
    repeated = sum(widths[:labels])
    sheet.fit_to_pages(math.ceil((sum(widths) - repeated) / (_PAGE_WIDTH - repeated)), 0)


def _write_text(sheet: Any, line: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
        sheet.write_rich_string(line, column, text[:1], text[1:2], text[2:], style)
    else:
        sheet.write_string(line, column, text, style)


def _fitted(text: str) -> str:
    """The text with its control characters spelled out, and no longer than a cell may be."""
    text = harmless(text)
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _MOST_UNITS:
        return text
    return units[: 2 * (_MOST_UNITS - len(_CUT))].decode("utf-16-le", errors="ignore") + _CUT


@dataclass(frozen=True)
class MatchedFiles:
    """files.xlsx: the pairs of a comparative file review. It names people, so none of it enters the report."""

    pairs: pd.DataFrame
    counts: list[dict[str, str | int]]  # of the pairs wanted and found, for each judged group
    method: dict[str, str]  # how the pairs were chosen, by subject
    overridden: pd.DataFrame | None = None  # with [overrides]. With no [files] too, there is no method and no pair

    def as_xlsx(self) -> bytes:
        sheets = {"Pairs": _rows_of(self.pairs), "How pairs were chosen": self._method_rows()} if self.method else {}
        return as_xlsx(sheets | ({} if self.overridden is None else {"Overrides": _rows_of(self.overridden)}))

    def _method_rows(self) -> Iterator[Row]:
        yield Headings(("Subject", "How pairs were chosen"))
        yield from self.method.items()
        yield []
        yield from table(self.counts)


def _rows_of(files: pd.DataFrame) -> Iterator[Row]:
    yield Headings(files.columns)
    for row in files.astype(object).itertuples(index=False):
        yield [None if pd.isna(cell) else cell for cell in row]
