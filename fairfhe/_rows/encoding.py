"""How a column's cells become numbers, levels or probabilities of membership, in a job and in its saved model.

A column may be asked for as the table's header spells it, so its settings are found by `match_key`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._errors import InputError, concerning
from .._scenario.data import Data
from .._tables.columns import Column, Levels, Numbers, Shares, as_series, match_key, setting_for, tidy
from .._tables.table import Table
from .._types import Floats

EVERYONE_ELSE = "everyone else"
_ROUNDING = 0.0051  # of one share that was rounded to two places
_LEAST_PERCENT = 1.5  # a row's total that fractions cannot reach

_MOST_DATE_GROUPS = 200


@dataclass(frozen=True)
class Encoding:
    """The settings by which cells are read."""

    missing: Sequence[str] = ()
    missing_as_level: bool = False
    codes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    bins: Mapping[str, Sequence[float]] = field(default_factory=dict)
    dates: Sequence[str] = ()
    merge: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    categorical: Sequence[str] = ()
    shares: Mapping[str, Sequence[str]] = field(default_factory=dict)
    date_formats: Mapping[str, str] = field(default_factory=dict)  # as in training; one row alone may leave a doubt

    @classmethod
    def of(cls, data: Data) -> "Encoding":
        as_level, categorical = data.on_missing == "level", data.declared_categorical
        return cls(data.missing, as_level, data.codes, data.bins, data.dates, data.merge, categorical, data.shares)

    @cached_property
    def _merges(self) -> dict[str, Mapping[str, Sequence[str]]]:
        return {match_key(name): groups for name, groups in self.merge.items()}

    @cached_property
    def _categorical(self) -> set[str]:
        return set(map(match_key, self.categorical))

    def is_date(self, name: str) -> bool:
        return match_key(name) in map(match_key, self.dates)

    def no_quantity(self, name: str) -> list[str]:
        """The cells that stand for no quantity in this column: the missing values, and its own codes."""
        return [*self.missing, *(setting_for(name, self.codes) or ())]

    def is_declared(self, name: str) -> bool:
        """Whether the settings say what kind of column this is."""
        return match_key(name) in self._categorical or self.is_date(name)

    def read(self, table: Table, name: str, *, categorical: bool | None = None) -> Column:
        """Reads a column.

        `categorical` overrules the settings and the cells, as rows that follow the training rows need.
        """
        with concerning(name):
            column = self.unmerged(table, name, categorical=categorical)
        groups = self._merges.get(match_key(name), {})
        if isinstance(column, Levels):
            return column.merged(groups)
        return replace(column, states=column.states.merged(groups)) if column.states else column

    def read_control(self, table: Table, name: str) -> Column:
        """Reads a control. Dates that are too many to be groups are days there, with no need to say so."""
        undeclared = not self.is_declared(name) and table.holds_dates(name, self.missing)
        if undeclared and table.raw(name).nunique() > _MOST_DATE_GROUPS:
            return replace(self, dates=[name]).read(table, name)
        return self.read(table, name)

    def formats_in(self, table: Table, names: Iterable[str]) -> dict[str, str]:
        """How those of these columns that are dates are written."""
        forms = {name: table.date_format(name, self.no_quantity(name)) for name in names if self.is_date(name)}
        return {name: form for name, form in forms.items() if form}

    def read_strictly(self, table: Table, name: str, *, categorical: bool | None = None) -> Column:
        """Reads a target, a weight or a score, where a missing value or a code leaves nothing to use."""
        strict = replace(self, missing=self.no_quantity(name), missing_as_level=False, codes={}, bins={})
        return strict.read(table, name, categorical=categorical)

    def read_numbers(self, table: Table, name: str) -> Numbers:
        """The values of a weight, a score or an amount, which are NaN for a missing value or a code."""
        numbers = self.read_strictly(table, name, categorical=False)
        assert isinstance(numbers, Numbers)
        return numbers

    def read_levels(self, table: Table, name: str) -> Levels:
        """The labels of a target or a decision, where a missing value or a code leaves nothing to use."""
        labels = self.read_strictly(table, name, categorical=True)
        assert isinstance(labels, Levels)
        return labels

    def unmerged(self, table: Table, name: str, *, categorical: bool | None = None) -> Column:
        if parts := setting_for(name, self.shares):
            values = [as_series(table.column(part, self.missing, categorical=False)) for part in parts]
            shares = as_shares(name, np.column_stack(values), parts)
            return shares.with_missing_as_level() if self.missing_as_level else shares
        bounds = setting_for(name, self.bins)
        if bounds:
            categorical = False
        elif categorical is None and match_key(name) in self._categorical:
            categorical = True
        column = self._with_codes(table, name, categorical)
        if bounds and isinstance(column, Numbers):
            column = binned(column, bounds)
        return column.with_missing_as_level() if self.missing_as_level else column

    def _with_codes(self, table: Table, name: str, categorical: bool | None) -> Column:
        if self.is_date(name):
            column: Column = _days(table, name, self.no_quantity(name), self.date_formats.get(name))
        else:
            column = table.column(name, self.no_quantity(name), categorical=categorical)
        if not (codes := setting_for(name, self.codes)):
            return column
        if isinstance(column, Levels):  # among levels, a code is one more
            return table.column(name, self.missing, categorical=True)
        states = Levels.of(name, table.which(name, codes), [tidy(code) for code in codes])
        return Numbers(name, np.where(states.present, np.nan, column.values), states if states.levels else None)


def _days(table: Table, name: str, missing: Sequence[str], known_form: str | None) -> Numbers:
    days = table.days(name, missing, known_form)
    if days is not None:
        return Numbers(name, days)
    if table.column(name, missing, categorical=True).present.any():
        raise InputError(f"{table.origin}: column {name!r} is in `dates`, but not every cell of it is a date.")
    return Numbers(name, np.full(table.rows, np.nan))


def binned(column: Numbers, bounds: Sequence[float]) -> Levels:
    """A bound belongs to the bin above it."""
    texts = [f"{bound:.15g}" for bound in bounds]
    labels = [
        f"under {texts[0]}",
        *(f"{low} to under {high}" for low, high in pairwise(texts)),
        f"{texts[-1]} and over",
    ]
    codes = np.where(np.isnan(column.values), -1, np.searchsorted(bounds, column.values, side="right"))
    if column.states:
        codes = np.where(column.states.present, len(labels) + column.states.codes, codes)
        labels += column.states.levels
    return Levels.of(column.name, codes, labels)


def as_shares(name: str, values: Floats, labels: Sequence[str]) -> Shares:
    """What the shares leave is one more group. A row that lacks one, or has only zeros of a whole, has none."""
    totals = values.sum(axis=1)
    known = ~np.isnan(totals)
    if not known.any():
        return Shares.from_values(name, np.full(values.shape, np.nan), labels)
    if totals[known].max() > _LEAST_PERCENT and np.median(totals[known & (totals > 0)]) > _LEAST_PERCENT:
        values, totals = values / 100, totals / 100
    slack = _ROUNDING * len(labels)
    if values[known].min() < 0 or totals[known].max() > 1 + slack:
        raise InputError(f"The shares of {name!r} must not be negative, nor add up to more than 1, or 100 %, in a row.")
    if ((totals > 0) & (totals < 1 - slack)).any() or len(labels) == 1:
        values = np.column_stack([values, (1 - totals).clip(0)])
        labels = [*labels, EVERYONE_ELSE]
    totals = values.sum(axis=1)
    return Shares.from_values(name, values / np.where(totals > 0, totals, np.nan)[:, None], labels)
