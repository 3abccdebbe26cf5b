"""A table's column once it is read, as numbers or levels, and its names however they are spelt."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .._types import Bools, Floats, Ints

AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # a decimal fraction, or thousands?
WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0+|,00?)")
MISSING = "missing"  # the level that missing values become
POOLED = "(rare levels)"  # the level into which a model's rare ones are joined
_CODE, _QUANTITY = " (code)", "a number"  # end the name of a number's column of codes, and stand there for no code

T = TypeVar("T")


def tidy(text: object) -> str:
    """A name or label without stray spaces, and with the code 5.0 written 5."""
    spaced = " ".join(unicodedata.normalize("NFC", str(text)).replace("\u200b", "").replace("\ufeff", "").split())
    if len(spaced) > 1 and spaced[0] == spaced[-1] == '"':  # a space before the quote hides it from a CSV reader
        spaced = spaced[1:-1].strip()
    whole = WHOLE_NUMBER.fullmatch(spaced)
    return whole[1] if whole and not AMBIGUOUS.fullmatch(spaced) else spaced  # 5.000 may be thousands


def match_key(text: object) -> str:
    """A key that is equal for two spellings of one name or label."""
    return tidy(text).casefold()


def setting_for(name: str, by_name: Mapping[str, T]) -> T | None:
    return next((value for key, value in by_name.items() if match_key(key) == match_key(name)), None)


def is_every_row(rows: Bools | Ints, count: int) -> bool:
    """Whether taking these of so many rows would leave them as they are."""
    if len(rows) != count or not count:
        return False
    if rows.dtype == bool:
        return bool(rows.all())
    return bool(rows[0] == 0 and rows[-1] == count - 1 and (rows[1:] > rows[:-1]).all())


@dataclass(frozen=True)
class Numbers:
    name: str
    values: Floats  # NaN where there is no quantity; read-only where it is shared with the table
    states: "Levels | None" = None  # what such rows hold instead: a code, or the level "missing"

    @property
    def present(self) -> Bools:
        quantities = ~np.isnan(self.values)
        return quantities | self.states.present if self.states else quantities

    @property
    def quantities(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    def take(self, rows: Bools | Ints) -> "Numbers":
        states = self.states.take(rows) if self.states else None
        is_shared = not self.values.flags.writeable and is_every_row(rows, len(self.values))
        values = self.values if is_shared else self.values[rows]
        return Numbers(self.name, values, states if states and states.levels else None)

    def with_missing_as_level(self) -> "Numbers":
        absent = ~self.present
        if not absent.any():
            return self
        states = self.states or Levels(self.name, np.full(len(absent), -1), ())
        return Numbers(self.name, self.values, states.with_level(MISSING, absent))


@dataclass(frozen=True)
class Levels:
    name: str
    codes: Ints  # −1 where missing
    levels: tuple[str, ...]  # sorted as text

    @property
    def present(self) -> Bools:
        return self.codes >= 0

    @classmethod
    def of(cls, name: str, codes: Ints, labels: Sequence[str]) -> "Levels":
        """Makes a column from labels in any order, which may repeat. Those that no row has are left out."""
        used = np.flatnonzero(np.bincount(codes + 1, minlength=len(labels) + 1)[1:])
        levels = sorted({labels[code] for code in used.tolist()})
        position = {level: code for code, level in enumerate(levels)}
        return cls(name, np.array([*(position.get(label, -1) for label in labels), -1])[codes], tuple(levels))

    def take(self, rows: Bools | Ints) -> "Levels":
        """A column of these rows, with only the levels that they hold."""
        return Levels.of(self.name, self.codes[rows], self.levels)

    def with_level(self, label: str, rows: Bools) -> "Levels":
        """A copy in which these rows have that label, in the spelling that the column may have for it already."""
        spelling = next((level for level in self.levels if match_key(level) == match_key(label)), label)
        return Levels.of(self.name, np.where(rows, len(self.levels), self.codes), [*self.levels, spelling])

    def with_missing_as_level(self) -> "Levels":
        return self if self.present.all() else self.with_level(MISSING, ~self.present)

    def merged(self, groups: Mapping[str, Sequence[str]]) -> "Levels":
        if not groups:
            return self
        renamed = self._renamed(groups)
        levels = sorted(set(renamed))
        position = {level: code for code, level in enumerate(levels)}
        return Levels(self.name, np.array([*(position[level] for level in renamed), -1])[self.codes], tuple(levels))

    def _renamed(self, groups: Mapping[str, Sequence[str]]) -> list[str]:
        new_name = {match_key(level): name for name, levels in groups.items() for level in levels}
        return [new_name.get(match_key(level), level) for level in self.levels]

    def among(self, levels: Iterable[str]) -> Bools:
        keys = set(map(match_key, levels))
        chosen: Bools = np.array([*(match_key(level) in keys for level in self.levels), False])[self.codes]
        return chosen

    def indicator(self, levels: Iterable[str]) -> Floats:
        return self.among(levels).astype(float)


@dataclass(frozen=True)
class Shares(Levels):
    """Probabilities of membership. `codes` has each row's likeliest group."""

    values: Floats  # a column for each level; a row adds up to 1, or is all NaN

    @classmethod
    def from_values(cls, name: str, values: Floats, labels: Sequence[str]) -> "Shares":
        """Makes shares from a column of values for each label. Labels may repeat, and their shares are then added."""
        levels = sorted(set(labels))
        values = values @ np.equal.outer(labels, levels)
        codes = np.where(np.isnan(values[:, 0]), -1, np.nan_to_num(values).argmax(axis=1))
        return cls(name, codes, tuple(levels), values)

    def take(self, rows: Bools | Ints) -> "Shares":
        values = self.values[rows]
        held = np.nan_to_num(values).any(axis=0) | np.isnan(values).all()
        return Shares.from_values(self.name, values[:, held], [self.levels[i] for i in np.flatnonzero(held).tolist()])

    def with_missing_as_level(self) -> "Shares":
        if self.present.all():
            return self
        values = np.column_stack([np.nan_to_num(self.values), ~self.present])
        return Shares.from_values(self.name, values, [*self.levels, MISSING])

    def merged(self, groups: Mapping[str, Sequence[str]]) -> "Shares":
        return Shares.from_values(self.name, self.values, self._renamed(groups))

    def indicator(self, levels: Iterable[str]) -> Floats:
        keys = set(map(match_key, levels))
        return np.asarray(self.values[:, [match_key(level) in keys for level in self.levels]].sum(axis=1))


Column = Numbers | Levels


def as_series(column: Column) -> "pd.Series[Any]":
    if isinstance(column, Numbers):
        return pd.Series(column.values)
    return pd.Series(pd.Categorical.from_codes(column.codes, pd.Index(column.levels)))


def as_frame(columns: Sequence[Column], rows: int) -> pd.DataFrame:
    """A number with codes becomes two columns, so that its coded rows are complete."""
    series = {}
    for column in columns:
        series[column.name] = as_series(column)
        if isinstance(column, Numbers) and column.states:
            coded = column.states.present
            series[column.name] = series[column.name].mask(coded, fill_of(column))
            series[column.name + _CODE] = as_series(column.states.with_level(_QUANTITY, ~coded))
    return pd.DataFrame(series, pd.RangeIndex(rows))


def quantities_in(frame: pd.DataFrame) -> dict[str, Floats]:
    """The numbers of `as_frame`, each without the rows in which its mean stands in for a code."""
    quantities = {}
    for name, values in frame.select_dtypes("number").items():
        states = frame.get(f"{name}{_CODE}")
        quantities[str(name)] = (values if states is None else values[states == _QUANTITY]).to_numpy(float)
    return quantities


def fill_of(column: Numbers) -> float:
    """What stands for the quantity in a row that has none. With the mean, an indicator compares it with the average."""
    quantities = column.quantities
    return float(f"{quantities.mean():.12g}") if len(quantities) else 0.0
