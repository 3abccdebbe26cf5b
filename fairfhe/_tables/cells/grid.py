"""A table's cells, column by column. Those of a file can leave memory, since they can be read again."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..._threads import in_threads
from ..._types import Ints
from ..columns import is_every_row
from ..threads import ROWS_PER_THREAD


@dataclass
class Grid:
    names: list[str]
    index: "pd.Index[Any]"
    held: "dict[int, pd.Series[Any]]"  # the columns that are in memory, by position
    read_again: "Callable[[], Grid] | None" = None

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Grid":
        return cls(list(frame.columns), frame.index, dict(enumerate(column for _, column in frame.items())))

    def column(self, position: int) -> "pd.Series[Any]":
        if position not in self.held:
            assert self.read_again is not None
            self.held = self.read_again().held
        return self.held[position]

    def head(self, rows: int) -> pd.DataFrame:
        return pd.DataFrame({i: self.column(i).head(rows).reset_index(drop=True) for i in range(len(self.names))})

    def hold_only(self, positions: Collection[int]) -> None:
        assert self.read_again is not None
        self.held = {position: column for position, column in self.held.items() if position in positions}

    def keeping(self, positions: Sequence[int]) -> "Grid":
        """A grid of only these columns."""
        held = {new: self.held[old] for new, old in enumerate(positions) if old in self.held}
        names, again = [self.names[position] for position in positions], self.read_again
        return Grid(names, self.index, held, (lambda: again().keeping(positions)) if again else None)

    def take(self, rows: Ints) -> "Grid":
        """A grid of only these rows. The first rows in their order, as matched ones are, need no copy."""
        are_first = is_every_row(rows, len(rows))
        index = self.index[: len(rows)] if are_first else self.index.take(rows)
        again = self.read_again

        def taken(column: "pd.Series[Any]") -> "pd.Series[Any]":
            if are_first:
                return column.iloc[: len(rows)]
            return pd.Series(column.array.take(rows), index, column.dtype, column.name, copy=False)

        columns = list(self.held.values())
        parts = in_threads(taken, columns) if len(rows) > ROWS_PER_THREAD else map(taken, columns)
        held = dict(zip(self.held, parts, strict=True))
        return Grid(self.names, index, held, (lambda: again().take(rows)) if again else None)
