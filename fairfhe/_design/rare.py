"""Levels that few rows have. A coefficient of such a level would describe those rows, so a model has none."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._tables.columns import POOLED, Column, Levels, Numbers, fill_of

_FIRST_ROWS = 5000  # which mostly show that a column varies enough, and so spare a count of it all


def common_levels(column: Column, least: int) -> list[str]:
    """The levels, or a number's codes, that at least so many rows have."""
    levels = column if isinstance(column, Levels) else column.states
    if levels is None:
        return []
    rows = np.bincount(levels.codes[levels.present], minlength=len(levels.levels))
    return [level for level, count in zip(levels.levels, rows, strict=True) if count >= least]


def stand_in_for_rare(column: Column, least: int) -> str | float | None:
    """What the rare levels count as, if there are any.

    They make one level or, if they are rare together too, join the commonest. A number's rare codes count as its mean.
    """
    common = common_levels(column, least)
    if isinstance(column, Numbers):
        return fill_of(column) if column.states and len(common) < len(column.states.levels) else None
    if len(common) == len(column.levels):
        return None
    is_enough = np.sum(column.present & ~column.among(common)) >= least
    return POOLED if is_enough or not common else column.levels[int(np.bincount(column.codes[column.present]).argmax())]


def with_stand_in(column: Column, known: Iterable[str], stand_in: str | float) -> Column:
    """The column with the stand-in for every level or code but the known ones."""
    if isinstance(column, Levels):
        return column.with_level(str(stand_in), column.present & ~column.among(known))
    if column.states is None:
        return column
    others = column.states.present & ~column.states.among(known)
    states = Levels.of(column.name, np.where(others, -1, column.states.codes), column.states.levels)
    return Numbers(column.name, np.where(others, float(stand_in), column.values), states if states.levels else None)


def varies_in_few(column: Column, least: int) -> bool:
    """Whether the column is the same in all but a few rows, which makes those a rare level by another name."""
    values = column.codes if isinstance(column, Levels) else column.values

    def unusual(rows: slice) -> int:
        return int(pd.Series(values[rows]).value_counts(dropna=False).iloc[1:].sum())

    return unusual(slice(_FIRST_ROWS)) < least and 0 < unusual(slice(None)) < least
