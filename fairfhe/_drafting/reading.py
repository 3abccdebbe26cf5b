"""What a column holds: numbers, levels, dates or ids. Also the finding of columns by name."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from .._errors import InputError
from .._stats.codes import find_codes
from .._tables import vocabulary
from .._tables.columns import Levels, Numbers, match_key, tidy
from .._tables.table import Table
from .._tables.texts import NOT_A_NUMBER
from .._types import Floats
from .plan import CandidateColumn

MOST_LEVELS = 100
_MOST_WORDS = 5  # more than these among numbers are no codes
_MOST_SMALL_CODES = 12  # for names such as `education`, which may be a code or a count
_SAMPLE_ROWS = 5_000  # rows enough to tell dates and free text, which are slow to read whole
_YOUNGEST = 15
_TOO_MANY = "it has too many levels"
ID_REASON = "it looks like an id"
UNREADABLE = "it cannot be read"


def read_candidates(table: Table) -> list[CandidateColumn]:
    sample = table
    if table.rows > _SAMPLE_ROWS:
        sample = table.take(np.sort(np.random.default_rng(0).choice(table.rows, _SAMPLE_ROWS, replace=False)))
    return [_read(table, sample, name) for name in table.names]


def read_as_levels(table: Table, candidate: CandidateColumn) -> None:
    """Reads a column of numbers again, as labels."""
    if isinstance(candidate.column, Numbers):
        candidate.column = table.levels(candidate.name)
        candidate.categorical, candidate.codes, candidate.code_of_row = True, [], None


def require_readable_dates(table: Table, candidate: CandidateColumn) -> None:
    """Leaves out a column of dates that a run would refuse, such as those whose century is in doubt."""
    try:
        if table.days(candidate.name) is None:
            candidate.left_out, candidate.is_date = "only some of its cells are dates", False
    except InputError as error:
        candidate.left_out, candidate.is_date = _unreadable(table, error), False


def _unreadable(table: Table, error: InputError) -> str:
    return f"{UNREADABLE}: {str(error).removeprefix(f'{table.origin}: ').rstrip('.')}"


def read_as_groups(table: Table, candidate: CandidateColumn) -> None:
    """A sensitive column of a few whole numbers. As one number, its codes could hide a gap between two groups."""
    if not isinstance(candidate.column, Numbers) or candidate.basis or candidate.distinct > _MOST_SMALL_CODES:
        return
    if not (candidate.quantities % 1).any():
        read_as_levels(table, candidate)


def _read(table: Table, sample: Table, name: str) -> CandidateColumn:
    candidate = CandidateColumn(name, basis=vocabulary.protected_basis(name))
    if table.is_nested(name):
        candidate.left_out = "it holds lists or records"
    elif sample.holds_dates(name, sorted(NOT_A_NUMBER)):
        candidate.left_out, candidate.is_date = "it holds dates; list it in `data.dates` to count days", True
    elif _is_free_text(sample, name):
        candidate.left_out = ID_REASON if vocabulary.mentions(name, vocabulary.ID) else _TOO_MANY
    else:
        _read_cells(table, candidate)
    if isinstance(candidate.column, Numbers):
        _judge_numbers(table, sample, candidate, candidate.column.values)
    if isinstance(candidate.column, Levels):
        candidate.basis = vocabulary.protected_basis(name, candidate.column.levels)
        candidate.distinct = len(candidate.column.levels)
        if candidate.distinct > MOST_LEVELS:
            candidate.left_out = _TOO_MANY
    if candidate.basis == "age" and _is_a_things_age(candidate):
        candidate.basis = None
    if name in table.index_names:
        candidate.left_out = ID_REASON
    return candidate


def _is_a_things_age(candidate: CandidateColumn) -> bool:
    """Whether the name leaves a doubt, and many of the values are too low for an applicant."""
    if not isinstance(candidate.column, Numbers) or candidate.distinct <= 2:
        return False
    is_young = np.quantile(np.abs(candidate.column.quantities), 0.1) < _YOUNGEST
    return bool(is_young and vocabulary.may_be_a_things_age(candidate.name))


def _is_free_text(sample: Table, name: str) -> bool:
    with suppress(InputError):
        column = sample.column(name)
        return isinstance(column, Levels) and len(column.levels) > _SAMPLE_ROWS / 5
    return False


def _read_cells(table: Table, candidate: CandidateColumn) -> None:
    name = candidate.name
    try:
        candidate.column = table.column(name)
        return
    except InputError as error:
        refusal = _unreadable(table, error)
    cells = pd.Series(table.raw(name).dropna().unique()).astype(str)
    without_digits = cells[~cells.str.contains(r"\d") | cells.str.startswith("#")]  # such as #DIV/0!
    spellings = {match_key(cell): tidy(cell) for cell in without_digits.head(MOST_LEVELS)}
    words = sorted(word for key, word in spellings.items() if key and key not in NOT_A_NUMBER)
    if 0 < len(words) <= _MOST_WORDS:
        with suppress(InputError):
            candidate.column = table.column(name, words, categorical=False)
            candidate.codes = words
            candidate.code_of_row = np.full(table.rows, -1)
            absent = np.flatnonzero(~candidate.column.present)
            candidate.code_of_row[absent] = table.take(absent).which(name, words)
            return
    if len(cells) <= MOST_LEVELS:  # such as bands beside numbers
        candidate.column, candidate.categorical = table.levels(name), True
    else:
        candidate.left_out, candidate.is_unreadable = refusal, True


def _judge_numbers(table: Table, sample: Table, candidate: CandidateColumn, values: Floats) -> None:
    name = candidate.name
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    candidate.distinct = len(distinct)
    whole = bool((distinct == np.rint(distinct)).all())
    if not len(distinct):
        candidate.column, candidate.left_out = None, "it is empty"
    elif whole and _is_id(name, distinct, table.rows):
        candidate.left_out = ID_REASON
    elif whole and _is_date(name, distinct):
        candidate.left_out = "it holds dates, written as numbers"
    elif len(distinct) == 1 or (whole and _is_label(sample, candidate, len(distinct))):
        if len(distinct) <= MOST_LEVELS:
            read_as_levels(table, candidate)
        else:
            candidate.left_out = _TOO_MANY
    else:
        set_codes_aside(candidate, find_codes(distinct, counts))


def _is_id(name: str, distinct: Floats, rows: int) -> bool:
    if len(distinct) == rows and distinct[-1] - distinct[0] < rows:
        return True
    if vocabulary.mentions(name, "id|uuid|ssn") and not vocabulary.mentions(name, "days|months|years"):
        return len(distinct) > rows / 2
    return len(distinct) == rows and vocabulary.mentions(name, vocabulary.ID)


def _is_date(name: str, distinct: Floats) -> bool:
    if vocabulary.mentions(name, "date|dt|timestamp|yyyymm|yyyymmdd") and not vocabulary.mentions(name, "to date"):
        return bool(distinct[0] > 10_000)
    if distinct[0] < 1900_00_00 or distinct[-1] > 2100_00_00:
        return False
    months, days = distinct // 100 % 100, distinct % 100
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())


def _is_label(sample: Table, candidate: CandidateColumn, distinct: int) -> bool:
    name = candidate.name
    if sample.raw(name).astype(str).str.fullmatch(r"0\d+").any():
        return True
    if distinct <= 2:  # one term either way
        return candidate.basis in vocabulary.CODED_BASES
    if vocabulary.mentions(name, "num|number|count|cnt|years|days|months|income|amount|population|pct|percent|share"):
        return False
    if candidate.basis in vocabulary.CODED_BASES:
        return distinct <= 2 * _MOST_SMALL_CODES
    if vocabulary.mentions(name, vocabulary.FEW_CODES):
        return distinct <= _MOST_SMALL_CODES
    return vocabulary.mentions(vocabulary.words_of(name).rpartition(" ")[2], vocabulary.LABELLING)


def set_codes_aside(candidate: CandidateColumn, codes: Sequence[float]) -> None:
    """Takes out of a column's numbers those of these codes that it holds."""
    if not isinstance(candidate.column, Numbers):
        return
    values = candidate.column.values
    for code in codes:
        if code not in values:
            continue
        if candidate.code_of_row is None:
            candidate.code_of_row = np.full(len(values), -1)
        candidate.code_of_row[values == code] = len(candidate.codes)
        candidate.codes.append(f"{code:.0f}")
        values = np.where(values == code, np.nan, values)
    candidate.column = Numbers(candidate.name, values)


def find_named(table: Table, candidates: Sequence[CandidateColumn], names: Sequence[str]) -> list[CandidateColumn]:
    by_key = {match_key(candidate.name): candidate for candidate in candidates}
    for name in names:
        table.raw(name)  # refuses a column that is absent, or that holds lists
        if match_key(name) not in by_key:
            raise InputError(f"Column {name!r} is given two roles.")
    return [by_key[key] for key in dict.fromkeys(map(match_key, names))]


def without(candidates: Sequence[CandidateColumn], name: str) -> list[CandidateColumn]:
    return [candidate for candidate in candidates if match_key(candidate.name) != match_key(name)]


def with_parts(candidates: Sequence[CandidateColumn]) -> list[CandidateColumn]:
    return [each for candidate in candidates for each in (candidate, *candidate.parts)]
