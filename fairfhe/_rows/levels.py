"""The levels by which a programme's `each` divides the holder's rows."""

from collections.abc import Collection

import numpy as np

from .._limits import MAX_SEGMENTS
from .._protocol.messages import LevelCounts
from .._protocol.ml_policy import LEAST_ROWS
from .._scenario.data import Data
from .._scenario.settings import Scenario
from .._tables.table import Table
from .selection import NothingToCompare, RowSelection


def count_levels(table: Table, name: str, floor: int) -> LevelCounts:
    """The labels that at least `floor` rows have, with at most one more than a programme allows.

    They are counted in the whole file, as it is written. Under a filter, a count could tell one row's label.
    """
    column = table.levels(name)
    counts = np.bincount(column.codes[column.present], minlength=len(column.levels)).tolist()
    common = [(label, rows) for label, rows in zip(column.levels, counts, strict=True) if rows >= floor]
    return LevelCounts(rows=dict(common[: MAX_SEGMENTS + 1]), total=table.rows, floor=floor)


def least_rows(scenario: Scenario) -> int:
    """The fewest rows of a level that is reviewed."""
    return max(LEAST_ROWS, scenario.report.min_cell)


def passing_rows(table: Table, data: Data, filters: Collection[str]) -> int:
    """How many rows pass the filters on these columns. That may be none, which a review would refuse as a fault."""
    selection = RowSelection(table)
    try:
        selection.filter(data, filters)
    except NothingToCompare:
        return 0
    return int(selection.passing.sum())
