"""Formulas that no spreadsheet has calculated, as in a workbook that a program wrote. They would read as empty or 0."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any
from zipfile import ZipFile

from ..._errors import InputError

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_CALCULATE_ON_OPENING = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_COLUMN_TOTAL = re.compile(r"=(?:SUM|AVERAGE|COUNTA?|SUBTOTAL)\((?:\d+,)?\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)")


def refuse_uncalculated(content: bytes, sheet: Any, origin: str) -> None:
    """`sheet` is openpyxl's, with the stored values in the place of formulas."""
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
