"""Where a table starts in a grid of text cells, and which of its rows and columns count."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._errors import InputError
from .._types import Bools
from .names import tidy
from .table import Table

ROWS_TO_SNIFF = 100


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """Titles above the header fill only a few of the table's columns."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(count for count in filled if count)[sum(map(bool, filled)) // 2] if any(filled) else 0
    width = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count >= usual).most_common(1)[0][0]
    return next(i for i, row in enumerate(rows) if 3 * filled[i] >= 2 * usual and len(row) >= width - 1)


def stated_header(row_numbers: Sequence[int], stated_row: int, origin: str) -> int:
    if stated_row not in row_numbers:
        raise InputError(f"{origin} has no names in row {stated_row}. Correct `data.header_row`.")
    return row_numbers.index(stated_row)


def under_header(cells: pd.DataFrame, origin: str, digest: str, delimiter: str = ",") -> Table:
    names = [tidy(name) for name in cells.iloc[0]]
    body = cells.iloc[1:]
    named = [bool(name) for name in names]
    blank = _blank_rows(body)
    if blank.any():
        body = body[~blank]
    table = Table(body.set_axis(names, axis=1).loc[:, named], origin, digest, delimiter)
    if not _blank_rows(body.loc[:, [not name for name in names]]).all():
        table.notes.append(f"{origin} has a column with no name, which is ignored.")
    return table


def _blank_rows(cells: pd.DataFrame) -> Bools:
    blank = np.ones(len(cells), dtype=bool)
    for _, column in cells.items():
        if not blank.any():
            break
        blank[blank] = (column[blank].str.strip() == "").to_numpy(bool)
    return blank
