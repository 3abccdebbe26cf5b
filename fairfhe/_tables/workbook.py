"""Excel workbooks. openpyxl is called directly, since pandas turns an error cell such as #N/A into NaN."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from .._errors import InputError, listing
from .._limits import SizeLimit
from .columns import match_key, tidy
from .header import ROWS_TO_SNIFF, Row, find_header, under_header
from .table import Table
from .texts import ShownAsPercentage, is_number

_LEAST_COLUMNS = 3  # a cover has lines of text, or labels beside values
_FEW_ROWS = 20  # too few to audit, and usual for a summary
_MUCH_LONGER = 5
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_CALCULATE_ON_OPENING = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_COLUMN_TOTAL = re.compile(r"=(?:SUM|AVERAGE|COUNTA?|SUBTOTAL)\((?:\d+,)?\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)")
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
        title, notes = _choose_sheet(previews, wanted, origin)
        filled = dict(_filled_rows(book[title].iter_rows(), limit))
        _refuse_uncalculated(content, book[title], origin)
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


@dataclass(frozen=True)
class Preview:
    """The top of a sheet, which shows whether it holds the table."""

    title: str
    visible: bool
    rows: Sequence[Row]  # the first that are filled

    @property
    def data_rows(self) -> int:
        """How many rows are wide and hold a number, as those of a cover or a list of definitions do not."""
        return sum(sum(map(bool, row)) >= _LEAST_COLUMNS and any(map(is_number, row)) for row in self.rows)


def _choose_sheet(sheets: Sequence[Preview], wanted: str | None, origin: str) -> tuple[str, list[str]]:
    """The title of the sheet to read, and a note if there was a choice."""
    titles = [sheet.title for sheet in sheets]
    if not sheets:
        raise InputError(f"{origin} is empty.")
    if wanted is not None:
        for title in titles:
            if match_key(title) == match_key(wanted):
                return title, []
        raise InputError(
            f"{origin} has no sheet {wanted!r} with content. Set `data.sheet` to one of {listing(titles)}."
        )
    chosen = _first_table([sheet for sheet in sheets if sheet.visible] or sheets, origin).title
    others = [title for title in titles if title != chosen]
    note = f"{origin}: sheet {chosen!r} is read, and not {listing(others)}. `data.sheet` chooses another."
    return chosen, [note] if others else []


def _first_table(sheets: Sequence[Preview], origin: str) -> Preview:
    first, *later = sheets
    if first.data_rows < 2 and any(len(sheet.rows) > len(first.rows) for sheet in later):
        return _first_table(later, origin)
    longer = [sheet.title for sheet in later if len(sheet.rows) >= _MUCH_LONGER * len(first.rows)]
    if longer and len(first.rows) <= _FEW_ROWS:
        raise InputError(
            f"{origin}: cannot tell which sheet holds the table. {first.title!r} comes first, but has far fewer rows "
            f"than {listing(longer)}. Set `data.sheet`."
        )
    return first


def _refuse_uncalculated(content: bytes, sheet: Any, origin: str) -> None:
    """Refuses formulas that no spreadsheet has calculated, as in a workbook that a program wrote.

    They would read as empty or 0. `sheet` is openpyxl's, with the stored values in the place of formulas.
    """
    with ZipFile(io.BytesIO(content)) as archive:
        parts = [name for name in archive.namelist() if name.endswith(".xml")]
        if not any(_FORMULA.search(archive.read(name)) for name in parts):  # spares reading the sheet again
            return
        is_stale = any(_CALCULATE_ON_OPENING.search(archive.read(name)) for name in parts if "workbook" in name)
    results = list(_results(content, sheet))
    # A result of "" has no value either, but has the type of a formula's text.
    uncalculated = [cell for cell in results if cell.value is None and cell.data_type != "str"]
    if is_stale and all(cell.value == 0 for cell in results):  # XlsxWriter stores 0 for every formula
        uncalculated = results
    if uncalculated:
        raise InputError(
            f"{origin}: cell {uncalculated[0].coordinate} of sheet {sheet.title!r} has a formula with no stored value. "
            "Open the workbook in a spreadsheet, recalculate it and save it again."
        )


def _results(content: bytes, sheet: Any) -> Iterator[Any]:
    """The cells that have a formula, but for a column's total, which is no row of the table."""
    import openpyxl  # slow to load, and most tables are not workbooks

    with closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, keep_links=False)) as book:
        formulas: Any = book[sheet.title]
        formulas.reset_dimensions()
        for written_row, stored_row in zip(formulas.iter_rows(), sheet.iter_rows(), strict=True):
            for written, stored in zip(written_row, stored_row, strict=True):
                if written.data_type == "f":
                    total = _COLUMN_TOTAL.fullmatch(str(written.value))
                    if not (total and total[1] == written.column_letter):
                        yield stored
