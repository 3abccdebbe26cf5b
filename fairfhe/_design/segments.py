"""A column that divides the rows into segments or periods, with its levels in their natural order."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd

from .._limits import MAX_SEGMENTS
from .._notes import Code, Refusal
from .._scenario.data import Data
from .._tables.columns import MISSING, Levels
from .._tables.table import Table
from .._types import Floats, Ints
from .encoding import Encoding

_PART_THEN_YEAR = re.compile(r"([QH]\d|\d[QH])\W*(?:FY)?\W*(\d{2}|\d{4})", re.IGNORECASE)
_MONTH_THEN_YEAR = re.compile(r"(0?[1-9]|1[0-2])[-/. ](\d\d)")
_MOST_YEARS = 10
_MONTHS = {name.casefold(): n for names in (calendar.month_abbr, calendar.month_name) for n, name in enumerate(names)}


def read_segments(table: Table, name: str, data: Data, rows: Ints) -> Levels:
    """Each of these rows' segment. Rows with no value make a segment of their own, which comes last."""
    column = replace(Encoding.of(data), dates=(), missing_as_level=False).read(table, name, categorical=True).take(rows)
    assert isinstance(column, Levels)
    if len(column.levels) > MAX_SEGMENTS:
        raise Refusal(Code.MANY_SEGMENTS, column=name, count=MAX_SEGMENTS, detail=f"It has {len(column.levels):,}.")
    column = column.with_missing_as_level()
    days = table.days(name, data.missing) if table.holds_dates(name, data.missing) else None
    order = _by_label(column.levels) if days is None else _by_date(column, days[rows])
    return Levels(name, np.argsort(order)[column.codes], tuple(column.levels[code] for code in order))


def without_rare_labels(segments: Levels, least: int) -> Levels:
    """The same segments, of which those with fewer rows are only numbered. Their labels could name people."""
    numbers = count(1)
    sizes = zip(segments.levels, np.bincount(segments.codes), strict=True)
    labels = tuple(label if rows >= least else f"(small segment {next(numbers)})" for label, rows in sizes)
    return replace(segments, levels=labels)


def _by_date(column: Levels, days: Floats) -> list[int]:
    return list(pd.Series(days).groupby(column.codes).min().sort_values(kind="stable").index)


def _by_label(labels: Sequence[str]) -> list[int]:
    texts = _with_short_years_first(labels)
    return sorted(range(len(labels)), key=lambda code: (labels[code] == MISSING, _sort_key(texts[code])))


def _with_short_years_first(labels: Sequence[str]) -> Sequence[str]:
    """Labels such as 7/25, turned round if their second parts are a run of years. Days of the month are not."""
    parts = [_MONTH_THEN_YEAR.fullmatch(label) for label in labels if label != MISSING]
    years = {int(each[2]) for each in parts if each}
    if not (parts and all(parts) and min(years) > 12 and max(years) - min(years) < len(years) <= _MOST_YEARS):
        return labels
    return [_MONTH_THEN_YEAR.sub(r"\2 \1", label) for label in labels]


def _sort_key(label: str) -> list[tuple[float, str]]:
    """Numbers go by size, also within a text. A quarter or a month goes by its year first."""
    if month := re.fullmatch(r"(0?[1-9]|1[0-2])\.((?:19|20)\d\d)", label):  # which would pass for a number
        label = f"{month[2]} {month[1]}"
    if not np.isnan(number := pd.to_numeric(label, errors="coerce")):
        return [(float(number), "")]
    if quarter := _PART_THEN_YEAR.fullmatch(label):
        label = f"{quarter[2]} {quarter[1]}"
    words = re.findall(r"\d+|[^\W\d]+", label.casefold())
    if words and words[0] in _MONTHS and all(map(str.isdecimal, words[1:])):
        words = [*words[1:], str(_MONTHS[words[0]])]
    elif len(words) > 1 and re.fullmatch(r"(19|20)\d\d", words[-1]) and not re.match(r"\D*\d{4}\D+\d", label):
        words = [words[-1], *words[:-1]] if any(map(str.isdecimal, words[:-1])) else words
    return [(float(word), "") if word.isdecimal() else (np.inf, word) for word in words]
