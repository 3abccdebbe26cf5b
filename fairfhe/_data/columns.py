"""A table's column once it is read: numbers or levels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._types import Bools, Floats, Ints
from .names import match_key


@dataclass(frozen=True)
class Numbers:
    name: str
    values: Floats  # NaN where missing

    @property
    def present(self) -> Bools:
        return ~np.isnan(self.values)

    def take(self, rows: Bools | Ints) -> "Numbers":
        return Numbers(self.name, self.values[rows])


@dataclass(frozen=True)
class Levels:
    name: str
    codes: Ints  # −1 where missing
    levels: tuple[str, ...]  # sorted as text

    @property
    def present(self) -> Bools:
        return self.codes >= 0

    def take(self, rows: Bools | Ints) -> "Levels":
        """These rows, all of them present, and only the levels that they hold."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Levels(self.name, codes, tuple(self.levels[code] for code in used))

    def merged(self, groups: Mapping[str, Sequence[str]]) -> "Levels":
        if not groups:
            return self
        new_name = {match_key(level): name for name, levels in groups.items() for level in levels}
        renamed = [new_name.get(match_key(level), level) for level in self.levels]
        levels = sorted(set(renamed))
        position = {level: code for code, level in enumerate(levels)}
        return Levels(self.name, np.array([*(position[level] for level in renamed), -1])[self.codes], tuple(levels))

    def among(self, levels: Iterable[str]) -> Bools:
        keys = set(map(match_key, levels))
        chosen: Bools = np.array([*(match_key(level) in keys for level in self.levels), False])[self.codes]
        return chosen


Column = Numbers | Levels


def as_series(column: Column) -> "pd.Series[Any]":
    if isinstance(column, Numbers):
        return pd.Series(column.values)
    return pd.Series(pd.Categorical.from_codes(column.codes, pd.Index(column.levels)))


def as_frame(columns: Sequence[Column], rows: int) -> pd.DataFrame:
    return pd.DataFrame({column.name: as_series(column) for column in columns}, pd.RangeIndex(rows))
