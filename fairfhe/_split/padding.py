"""The zeros on either side that keep each party's rows and columns from the other."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._limits import MAX_TERMS
from .._types import Bools, Ints

_BUCKETS = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, MAX_TERMS)


def bucket(columns: int) -> int:
    """The number of columns that Comp sends in place of so many. The others are zeros."""
    return next((size for size in _BUCKETS if size >= columns), columns)


@dataclass(frozen=True)
class Placement:
    """Which of the rows that ML named it has an entry for. The others count as zeros."""

    used: Bools

    @property
    def rows(self) -> int:
        return len(self.used)

    @cached_property
    def _before(self) -> Ints:
        return np.append(0, np.cumsum(self.used))

    def own(self, rows: slice) -> slice:
        """The entries that belong to these named rows."""
        start, stop, _ = rows.indices(self.rows)
        return slice(int(self._before[start]), int(self._before[stop]))

    def spread(self, entries: NDArray[Any], rows: slice = slice(None)) -> NDArray[Any]:
        """The entries of these named rows, with a zero for each row that has none."""
        used = self.used[rows]
        if used.all():
            return entries
        values = np.zeros((len(used), *entries.shape[1:]), entries.dtype)
        values[used] = entries
        return values
