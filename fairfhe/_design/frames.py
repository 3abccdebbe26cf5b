"""A few columns of a table as a DataFrame, for the commands that train nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from .._tables.columns import Column, as_frame
from .._types import Floats
from .encoding import Encoding
from .selection import RowSelection, mean_one, read_weights


@dataclass(frozen=True)
class Picked:
    """The rows that have every column."""

    selection: RowSelection
    columns: dict[str, Column]
    weights: Floats | None

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns, indexed by the rows' numbers in the table."""
        positions = self.selection.positions
        return as_frame([self.columns[name] for name in names], len(positions)).set_axis(pd.Index(positions))


def pick(
    selection: RowSelection,
    encoding: Encoding,
    *,
    strict: Sequence[str],
    others: Sequence[str],
    weights: str | None = None,
) -> Picked:
    """Narrows the selection to the rows that have these columns. In a `strict` one, a missing value is no level."""
    eligible = selection.eligible_table()
    columns = {name: encoding.read_control(eligible, name) for name in others}
    columns |= {name: encoding.read_strictly(eligible, name) for name in strict}
    weighting = read_weights(eligible, weights, encoding)
    used = selection.keep_complete(list(columns.values()), weighting)
    taken = {name: column.take(used) for name, column in columns.items()}
    return Picked(selection, taken, mean_one(weighting.values[used]) if weighting else None)
