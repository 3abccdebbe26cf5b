"""Terms: the columns of a regression, and how each is read from a table's column."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._errors import InputError, suggestion
from .._tables.columns import POOLED, Column, Levels, Numbers, Shares, fill_of
from .._tables.names import match_key
from .._types import Floats

_MOST_COMPARISONS = 50_000  # of a listed level with the column's, in search of a typo: about a second of difflib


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
