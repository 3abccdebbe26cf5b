"""Terms: the columns of a regression, how each is read from a table's column, and the design that numbers them.

A coefficient of a level that few rows have would describe those rows, so such a level gets a stand-in.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from .._errors import InputError, suggestion
from .._scenario.data import Data
from .._tables.columns import POOLED, Column, Levels, Numbers, Shares, fill_of, match_key
from .._tables.table import Table
from .._types import Floats
from ..wald import Fit
from .encoding import Encoding

_FIRST_ROWS = 5000  # which mostly show that a column varies enough, and so spare a count of it all

_MOST_COMPARISONS = 50_000  # of a listed level with the column's, in search of a typo: about a second of difflib

REST = "(the rest)"  # the name under which a design is given the indicator of the rows that have no group


def labelled_part(column: Column) -> Levels | None:
    """The column itself if it has levels, and else the number's codes, if it has any."""
    return column if isinstance(column, Levels) else column.states


def levels_of(column: Column) -> tuple[str, ...]:
    """A column's levels. Those of a number are its codes."""
    return levels.levels if (levels := labelled_part(column)) else ()


def common_levels(column: Column, least: int) -> list[str]:
    """The levels, or a number's codes, that at least so many rows have."""
    if (levels := labelled_part(column)) is None:
        return []
    rows = np.bincount(levels.codes[levels.present], minlength=len(levels.levels))
    return [level for level, count in zip(levels.levels, rows, strict=True) if count >= least]


def stand_in_for_rare(column: Column, least: int) -> str | float | None:
    """What the rare levels count as, if there are any.

    They make one level or, if they are rare together too, join the commonest. A number's rare codes count as its mean.
    """
    common = common_levels(column, least)
    if isinstance(column, Numbers):
        return fill_of(column) if len(common) < len(levels_of(column)) else None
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


@dataclass(frozen=True)
class Term:
    name: str
    column: str | None  # None for the intercept
    levels: tuple[str, ...] | None = None  # an indicator is 1 on these levels or codes of the column
    fill: float | None = None  # a number's value in the rows that have a code instead
    is_share: bool = False  # a probability of those levels, which other levels of its column do not exclude


INTERCEPT = Term("intercept", None)


def terms_of(column: Column, baseline: str | None, merged: Mapping[str, Sequence[str]] | None = None) -> list[Term]:
    """A number's terms, or an indicator for every level but the baseline. `merged` names groups of levels."""
    if isinstance(column, Numbers):
        return _number_terms(column)
    new_name = {match_key(level): name for name, levels in (merged or {}).items() for level in levels}
    groups: dict[str, list[str]] = {}
    for level in column.levels:
        groups.setdefault(new_name.get(match_key(level), level), []).append(level)
    holding = [name for name in groups if baseline is None or match_key(baseline) in map(match_key, groups[name])]
    if not holding:
        raise InputError(
            f"data.baseline: {column.name!r} has no level {baseline!r}.{suggestion(str(baseline), groups)}"
        )
    base = min(holding, key=lambda name: (name == POOLED, name))  # so few rows would blur every other term
    is_share = isinstance(column, Shares)
    names = [name for name in sorted(groups) if name != base]
    return [Term(f"{column.name}={name}", column.name, tuple(groups[name]), is_share=is_share) for name in names]


def _number_terms(column: Numbers) -> list[Term]:
    """The quantity, if it varies, and an indicator for each code."""
    if not column.states:
        return [Term(column.name, column.name)]
    codes = [Term(f"{column.name}={code}", column.name, (code,)) for code in column.states.levels]
    quantities = column.quantities
    if not len(quantities):
        return codes[1:]
    return [Term(column.name, column.name, fill=fill_of(column)), *codes] if np.ptp(quantities) else codes


def check_merges(table: Table, data: Data, names: Iterable[str]) -> None:
    """Checks data.merge for those of these columns that the table stores. A derived one is checked when it is made."""
    encoding = Encoding.of(data)
    for name in names:
        if name not in data.derived:
            column = encoding.unmerged(table, name, categorical=True)
            table.notes += check_merge(column, data.merge[name], f"data.merge.{name}")


def check_merge(column: Column, merged: Mapping[str, Sequence[str]], where: str) -> list[str]:
    """Refuses a grouping of levels that cannot be meant; returns a note for each level that the rows lack."""
    if isinstance(column, Numbers):
        raise InputError(f"{where}: the column holds numbers. List it in `categorical` to recode it.")
    listed = [level for levels in merged.values() for level in levels]
    times_listed = Counter(map(match_key, listed))
    present = set(map(match_key, column.levels))
    unlisted = [level for level in column.levels if match_key(level) not in times_listed]
    notes = []
    comparisons = 0
    for level in listed:
        key = match_key(level)
        if times_listed[key] > 1:
            raise InputError(f"{where}: level {level!r} is listed twice.")
        if key not in present:
            hint = ""
            if not level.isdigit() and comparisons < _MOST_COMPARISONS:  # similar codes are no sign of a typo
                hint = suggestion(level, unlisted)
                comparisons += len(unlisted)
            if hint or len(unlisted) == len(column.levels):
                raise InputError(f"{where}: the column has no level {level!r}.{hint}")
            notes.append(f"{where} lists {level!r}, which no complete row has.")
    return notes


def values_of(term: Term, columns: Mapping[str, Column], rows: int) -> Floats:
    if term.column is None:
        return np.ones(rows)
    column = columns[term.column]
    if isinstance(column, Levels):
        return column.indicator(term.levels or ())
    if term.levels:
        return column.states.indicator(term.levels) if column.states else np.zeros(rows)
    return column.values if term.fill is None else np.where(np.isnan(column.values), term.fill, column.values)


def sources_of(terms: Sequence[Term], first: int) -> list[int]:
    """The source of each of one column's terms, numbered from `first`.

    Its indicators never meet in a row, so they share a source.
    """
    indicators = next((first + i for i, term in enumerate(terms) if term.levels), first)
    return [indicators if term.levels and not term.is_share else first + i for i, term in enumerate(terms)]


def sparse_matrix(columns: Iterable[Floats], rows: int) -> sparse.csr_array:
    """The terms as a sparse matrix. Indicators are mostly zero, so a table of millions of rows stays small."""
    places, values = [], []
    for column in columns:
        places.append(np.flatnonzero(column != 0).astype(np.int32))
        values.append(column[places[-1]])
    starts = np.cumsum([0, *map(len, places)])
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts  # SciPy would widen every index to match
    return sparse.csc_array((np.concatenate(values), np.concatenate(places), starts), (rows, len(places))).tocsr()


@dataclass
class Design:
    """The numbered columns of a regression. Each is a term, less its `centre`, over its `scale`."""

    rows: int
    terms: list[Term]
    sources: list[int]  # equal for levels of one feature
    features: list[int]
    sensitive: dict[str, list[int]]
    rest: list[int]  # the indicator of the rows that have no group, if it has a column
    recoded: dict[str, list[int]]
    target: int | None  # the last column of a linear model
    centre: Floats
    scale: Floats
    means: Floats  # of the terms themselves
    levels: dict[str, tuple[str, ...] | None]  # of each feature; None for numbers
    codes: dict[str, tuple[str, ...]]  # that each number has in the training rows
    rare: dict[str, str | float]  # as in a Sample
    date_formats: dict[str, str]
    binary: bool  # whether the target has two labels
    overlap: Floats  # cosines between columns
    overlap_with_constant: Floats

    @property
    def covariance(self) -> Floats:
        return self.overlap - np.outer(self.overlap_with_constant, self.overlap_with_constant)

    @property
    def sensitive_columns(self) -> list[int]:
        return [j for columns in (*self.sensitive.values(), self.rest) for j in columns]

    @property
    def added(self) -> dict[str, list[int]]:
        """The columns that each sensitive feature adds to a model."""
        return {name: [*columns, *self.rest] for name, columns in self.sensitive.items()}

    def names(self, columns: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.terms[j].name for j in columns)

    def refuse_ambiguous_terms(self) -> None:
        """Refuses two terms of one name. Results are filed under the terms' names, so one of them would be lost."""
        meanings: dict[str, str | None] = {"intercept": None}
        for group in (self.features, *self.sensitive.values(), *self.recoded.values()):
            for term in (self.terms[j] for j in group):
                if meanings.setdefault(term.name, term.column) != term.column:
                    raise InputError(f"The term name {term.name!r} would have two meanings. Rename that column.")

    def in_table_units(self, columns: Sequence[int], coef: Floats, covariance: Floats) -> Fit:
        chosen = list(columns)
        unit, origin = (1.0, 0.0) if self.target is None else (self.scale[self.target], self.centre[self.target])
        change = np.diag(unit / self.scale[chosen])
        shift = np.zeros(len(chosen))
        if self.terms[0].column is None:  # the intercept is always first
            change[0] -= self.centre[chosen] * np.diag(change)
            shift[0] = origin
        return Fit(self.names(chosen), change @ coef + shift, change @ covariance @ change.T)
