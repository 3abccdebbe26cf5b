"""A column's cells as numbers, and the rows that hold a given label or number."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from ..._errors import InputError, listing
from ..._types import Floats, Ints
from ..names import AMBIGUOUS
from . import numerals
from .grid import Grid
from .numerals import NOT_A_NUMBER, Numerals
from .stored import Spellings, StoredColumn
from .texts import Texts, as_bools, as_texts, matching, matching_whole

_MOST_NUMERIC_LEVELS = 30
_ROWS_FOR_CONVENTION = 2000
_DIGIT = r"\pN"
_LARGEST_EXACT = 2**53  # above it, two different ids can be one float


class NumberReader:
    """A reader of numbers by the conventions of one table."""

    def __init__(self, cells: Grid, origin: str, delimiter: str) -> None:
        self._cells, self._origin, self._delimiter = cells, origin, delimiter
        self._known: dict[tuple[StoredColumn, frozenset[str]], Floats] = {}

    def read(self, name: str, column: StoredColumn, absent: set[str], *, required: bool) -> Floats | None:
        """The column's numbers. A column of words gives None, unless numbers are required."""
        if self._is_plain(column, absent) and column.rest.among(absent | NOT_A_NUMBER).all():
            values = column.plain
        else:
            values = self._from_spellings(name, column, absent, required)
        if values is None:
            return None
        missing = np.zeros(len(values), dtype=bool)
        for number in _as_numbers(absent - {""}):
            if not np.isnan(number):
                missing |= values == number
        if by_text := _doubtful_numbers(absent):
            missing |= column.spellings.among(by_text)[column.spellings.codes]
        return np.where(missing, np.nan, values) if missing.any() else values

    def which(self, name: str, column: StoredColumn, keys: Sequence[str]) -> Ints:
        """The position of the key that each row holds, as that text or as that number written otherwise."""
        words = {key for key, number in zip(keys, _as_numbers(keys), strict=True) if np.isnan(number)}
        if self._is_plain(column, {"", *words}):
            assert column.plain is not None
            rows = np.isnan(column.plain) | np.isin(column.plain, numerals.plain(keys))
            spellings = column.spellings_at(rows)
            positions = np.full(len(rows), -1)
            positions[rows] = _positions(spellings, column.as_plain(spellings.texts), keys)
            return positions
        values = np.full(len(column.spellings.texts), np.nan)
        if words != set(keys):
            with suppress(InputError):  # where 1.234 is in doubt, only the text can match
                values = self._values(name, column, {"", *words})
        return _positions(column.spellings, values, keys)

    def _is_plain(self, column: StoredColumn, absent: set[str]) -> bool:
        """Whether the column's numbers are all undecorated. Then its cells need not be compared as text."""
        if column.plain is None:
            return False
        if matching(column.rest.texts.filter(~column.rest.among(absent)), _DIGIT).any():
            return False
        if column.has_decimal_commas:
            return not any("," in key for key in absent)  # a label such as -9,5 is matched as text
        if self._delimiter == ",":
            return True
        # Outside a comma-separated file, 1.234 may be thousands.
        sample = column.sample.texts.filter(~column.sample.among(absent))
        return "." in numerals.decimal_marks(sample) or not column.has_points

    def _from_spellings(self, name: str, column: StoredColumn, absent: set[str], required: bool) -> Floats | None:
        texts, counts = column.spellings.texts, column.spellings.counts
        values = self._values(name, column, absent)
        parsed = ~np.isnan(values)
        words = ~parsed & ~column.spellings.among(absent | NOT_A_NUMBER)
        if not words.any():
            if np.isinf(values).any():
                raise InputError(
                    f"{self._origin}: column {name!r} holds the infinite value "
                    f"{str(texts[np.isinf(values).argmax()])!r}. Correct it, or list it in `missing`."
                )
            by_row: Floats = values[column.spellings.codes]
            return by_row
        if required or counts[parsed].sum() > counts[words].sum() or parsed.sum() > _MOST_NUMERIC_LEVELS:
            raise InputError(
                f"{self._origin}: column {name!r} should hold numbers but has "
                f"{listing(texts.filter(words).to_pylist(), 4)} in {counts[words].sum():,} rows. "
                "List such cells in `missing`, or the column in `categorical`."
            )
        return None

    def _values(self, name: str, column: StoredColumn, absent: set[str]) -> Floats:
        """The number of each spelling, or NaN."""
        asked = (column, frozenset(absent))
        if asked not in self._known:
            present = ~column.spellings.among(absent)
            values = np.full(len(present), np.nan)
            values[present] = self._parse(name, column.spellings.texts.filter(present))
            self._known[asked] = values
        return self._known[asked]

    def _parse(self, name: str, texts: Texts) -> Floats:
        if self._delimiter == ",":
            values = numerals.plain(texts)
            if not matching(texts.filter(np.isnan(values)), _DIGIT).any():
                return values
        written = Numerals(texts)
        marks = written.decimal_marks()
        if not marks and (doubtful := written.first_doubtful()) and len(marks := self._marks_for(written)) != 1:
            raise InputError(
                f"{self._origin}: {doubtful!r} in column {name!r} could be thousands or a decimal fraction. "
                "Save the file as xlsx, or as comma-separated text with decimal points and no thousands separators."
            )
        styled = written.values(max(marks, default="."))
        percentages = written.percentages[~np.isnan(styled)]
        if percentages.any() and not percentages.all():  # a bare 12 among percentages could be 12 % or 1,200 %
            return numerals.plain(texts)
        return styled

    def _marks_for(self, doubtful: Numerals) -> set[str]:
        """The decimal marks that are likely in a column whose own digits show none."""
        if marks := doubtful.marks_in_percentages():
            return marks
        if not doubtful.are_grouped_amounts():
            return self._decimal_marks
        return {".", ","} if self._decimal_marks == {","} else {"."}

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """What the other columns show of the file's convention."""
        return numerals.decimal_marks(set(map(str, self._cells.head(_ROWS_FOR_CONVENTION).to_numpy().ravel())))


def _as_numbers(keys: Iterable[str]) -> Floats:
    """The keys as numbers, with NaN for a key that names no one number beyond doubt."""
    texts = as_texts(keys)
    numbers = numerals.plain(texts)
    certain = (np.abs(numbers) < _LARGEST_EXACT) & ~matching_whole(texts, rf"{AMBIGUOUS.pattern}|-?0\d+")
    return np.where(certain, numbers, np.nan)


def _doubtful_numbers(keys: set[str]) -> set[str]:
    """The numeric keys that only their text identifies, such as 1.234 or a long id."""
    return {key for key in keys if np.isfinite(numerals.plain([key])[0]) and np.isnan(_as_numbers([key])[0])}


def _positions(spellings: Spellings, values: Floats, keys: Sequence[str]) -> Ints:
    positions = np.full(len(values), -1)
    for position, number in enumerate(_as_numbers(keys)):
        same = values == number
        same[same] = ~matching_whole(spellings.texts.filter(same), r"\d+")  # the code 01 is not the code 1
        positions[same] = position
    for position, key in enumerate(keys):
        if key:
            positions[as_bools(pc.equal(spellings.keys, key))] = position
    by_row: Ints = positions[spellings.codes]
    return by_row
