"""A table's cells as they were saved, and their conversions to numbers and levels."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InputError, listing
from .._threads import ROWS_PER_THREAD, in_threads
from .._types import Bools, Floats, Ints
from .columns import AMBIGUOUS, Levels, is_every_row, tidy
from .texts import (
    NOT_A_NUMBER,
    Numerals,
    ShownAsPercentage,
    Texts,
    among,
    as_bools,
    as_texts,
    decimal_marks,
    encoded,
    folded,
    matching,
    matching_whole,
    plain,
    tidied,
    written,
)

_SAMPLE_ROWS = 500
_PERCENTAGE = r"\pN[.)]? ?%|% ?[-+]?\pN"
_MOST_LOOKALIKES = 5  # notes for one column
_MOST_NUMERIC_LEVELS = 30
_ROWS_FOR_CONVENTION = 2000
_DIGIT = r"\pN"
_LARGEST_EXACT = 2**53  # above it, two different ids can be one float


@dataclass(frozen=True)
class Spellings:
    """Cells, as positions among their distinct texts."""

    texts: Texts  # tidy, so two can be equal; the last is the empty cell
    codes: Ints

    @cached_property
    def keys(self) -> Texts:
        return folded(self.texts)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.texts))

    def among(self, keys: set[str]) -> Bools:
        return among(self.keys, keys)


def spellings_of(cells: "pd.Series[Any]") -> Spellings:
    codes, texts = _distinct(cells)
    codes[codes < 0] = len(texts)
    return Spellings(pa.concat_arrays([texts, as_texts([""])]), codes)


def _distinct(cells: "pd.Series[Any]") -> tuple[Ints, Texts]:
    if _is_text(cells):
        codes, texts = encoded(as_texts(_as_arrow(cells)))
        return codes, tidied(texts)
    codes, distinct = pd.factorize(cells)
    if pd.api.types.is_integer_dtype(distinct):
        return codes, as_texts(pa.array(distinct.to_numpy()))
    if pd.api.types.is_float_dtype(distinct):
        return codes, tidied(written(distinct.to_numpy(float)))
    return codes, as_texts(map(tidy, distinct.tolist()))


def _is_text(cells: "pd.Series[Any]") -> bool:
    return pd.api.types.infer_dtype(cells) == "string"


def _as_arrow(cells: "pd.Series[Any]") -> Texts:
    texts = pa.array(cells, from_pandas=True)
    return texts.cast(pa.large_string()).fill_null("") if texts.null_count else texts


class StoredColumn:
    """One column as it was saved, and its conversions, each made at most once."""

    def __init__(self, cells: "pd.Series[Any]") -> None:
        self.cells = cells
        self.is_numeric = pd.api.types.is_integer_dtype(cells) or pd.api.types.is_float_dtype(cells)

    @cached_property
    def spellings(self) -> Spellings:
        return spellings_of(self.cells)

    def texts(self) -> Texts:
        """Each row's tidy text. Where few rows share one, this is quicker than `spellings`."""
        if _is_text(self.cells):
            return tidied(as_texts(_as_arrow(self.cells)))
        if pd.api.types.is_integer_dtype(self.cells) and not self.cells.hasnans:
            return as_texts(pa.array(self.cells.to_numpy()))
        return self.spellings.texts.take(self.spellings.codes)

    @cached_property
    def sample(self) -> Spellings:
        """Rows from all over the column."""
        rows = np.zeros(len(self.cells), dtype=bool)
        rows[:: max(1, len(rows) // _SAMPLE_ROWS)] = True
        return self.spellings_at(rows)

    @cached_property
    def plain(self) -> Floats | None:
        """Each row's finite, undecorated number, or else NaN. The result is None if the column seems to have none."""
        if self.is_numeric:
            values = self.cells.to_numpy(float, na_value=np.nan)
        elif _is_text(self.cells) and self._seems_numbers():
            values = self.as_plain(_as_arrow(self.cells))
        else:
            return None
        infinite = np.isinf(values)
        shared = np.where(infinite, np.nan, values) if infinite.any() else np.ascontiguousarray(values).view()
        shared.flags.writeable = False  # it may be the cells themselves, and is handed to whoever reads the column
        return shared

    def as_plain(self, texts: Texts) -> Floats:
        return plain(pc.replace_substring(texts, ",", ".") if self.has_decimal_commas else texts)

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether some cell shows that commas are decimal marks, and no cell could say otherwise."""
        return _is_text(self.cells) and decimal_marks(self.sample.texts) == {","} and not self.has_points

    @cached_property
    def has_points(self) -> bool:
        return bool(pc.any(pc.match_substring(_as_arrow(self.cells), ".")).as_py())

    @cached_property
    def has_percentages(self) -> bool:
        """Whether the numbers are written with a percent sign, or most of them are shown with one by a workbook."""
        if self.is_numeric:
            return False
        if self.cells.dtype == object:
            shown = sum(isinstance(cell, ShownAsPercentage) for cell in self.cells)
            if shown and 2 * shown > np.count_nonzero(np.nan_to_num(plain(self.texts()))):
                return True
        unread = self.spellings if self.plain is None else self.rest
        return bool(matching(unread.texts, _PERCENTAGE).any())

    def _seems_numbers(self) -> bool:
        numbers = ~np.isnan(self.as_plain(self.sample.texts))
        empty = self.sample.among({"", *NOT_A_NUMBER})
        return bool(2 * self.sample.counts[numbers | empty].sum() > len(self.sample.codes))

    @cached_property
    def rest(self) -> Spellings:
        """The cells that `plain` leaves unread."""
        assert self.plain is not None
        return self.spellings_at(np.isnan(self.plain))

    def spellings_at(self, rows: Bools) -> Spellings:
        if not rows.any():
            return spellings_of(self.cells.iloc[:0])
        # Arrow filters text in place, where picking rows by number would first join all of its chunks.
        return spellings_of(pd.Series(self.cells.array[rows], dtype=self.cells.dtype))


@dataclass
class Grid:
    """A table's cells, column by column. Those of a file can leave memory, since they can be read again."""

    names: list[str]
    index: "pd.Index[Any]"
    held: "dict[int, pd.Series[Any]]"  # the columns that are in memory, by position
    read_again: "Callable[[], Grid] | None" = None

    def column(self, position: int) -> "pd.Series[Any]":
        if position not in self.held:
            assert self.read_again is not None
            self.held = self.read_again().held
        return self.held[position]

    def head(self, rows: int) -> pd.DataFrame:
        return pd.DataFrame({i: self.column(i).head(rows).reset_index(drop=True) for i in range(len(self.names))})

    def keeping(self, positions: Sequence[int]) -> "Grid":
        """A grid of only these columns."""
        held = {new: self.held[old] for new, old in enumerate(positions) if old in self.held}
        names, again = [self.names[position] for position in positions], self.read_again
        return Grid(names, self.index, held, (lambda: again().keeping(positions)) if again else None)

    def take(self, rows: Ints) -> "Grid":
        """A grid of only these rows. The first rows in their order, as matched ones are, need no copy."""
        are_first = is_every_row(rows, len(rows))
        index = self.index[: len(rows)] if are_first else self.index.take(rows)
        again = self.read_again

        def taken(column: "pd.Series[Any]") -> "pd.Series[Any]":
            if are_first:
                return column.iloc[: len(rows)]
            return pd.Series(column.array.take(rows), index, column.dtype, column.name, copy=False)

        columns = list(self.held.values())
        parts = in_threads(taken, columns) if len(rows) > ROWS_PER_THREAD else map(taken, columns)
        held = dict(zip(self.held, parts, strict=True))
        return Grid(self.names, index, held, (lambda: again().take(rows)) if again else None)


def as_levels(name: str, spellings: Spellings, absent: set[str]) -> tuple[Levels, list[str]]:
    """A column's spellings as levels, and notes on those spellings."""
    present = np.flatnonzero(~spellings.among(absent))
    texts = spellings.texts.take(present)
    ranking = pa.table({"count": spellings.counts[present], "text": texts})
    order = pc.sort_indices(ranking, [("count", "descending"), ("text", "ascending")]).to_numpy()
    ranked, texts = present[order], texts.take(order)
    groups, keys = encoded(spellings.keys.take(ranked))
    usual = texts.take(np.unique(groups, return_index=True)[1])  # the commonest spelling wins
    alphabetical = pc.sort_indices(usual).to_numpy()
    level_of_spelling = np.full(len(spellings.texts), -1)
    level_of_spelling[ranked] = np.argsort(alphabetical)[groups]
    levels = Levels(name, level_of_spelling[spellings.codes], tuple(usual.take(alphabetical).to_pylist()))
    read_as = usual.take(groups)
    differs = pc.not_equal(texts, read_as)
    pairs = zip(texts.filter(differs).to_pylist(), read_as.filter(differs).to_pylist(), strict=True)
    notes = [f"In column {name!r}, {text!r} is read as {level!r}." for text, level in pairs]
    return levels, [*notes, *_lookalikes(name, usual, keys)]


def _lookalikes(name: str, levels: Texts, keys: Texts) -> list[str]:
    """Notes on levels that differ only by punctuation at the end, or as full-width letters do from ordinary ones."""
    odd = matching(keys, r"[.,;:]$|[^ -~€£]")
    simplified = [unicodedata.normalize("NFKC", key).rstrip(".,;:。 ") for key in keys.filter(odd).to_pylist()]
    groups, _ = encoded(pc.replace_with_mask(keys, odd, pa.array(simplified, keys.type)))
    first_of_group = np.unique(groups, return_index=True)[1][groups]
    later = np.flatnonzero(first_of_group != np.arange(len(groups)))
    return [
        f"In column {name!r}, {str(levels[i])!r} and {str(levels[first_of_group[i]])!r} look alike and are read as "
        "two levels. If they are one, spell them alike or merge them."
        for i in later[:_MOST_LOOKALIKES]
    ]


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
        codes = _as_numbers(absent - {""})
        missing = np.isin(values, codes[~np.isnan(codes)])
        if by_text := _doubtful_numbers(absent):
            missing |= column.spellings.among(by_text)[column.spellings.codes]
        return np.where(missing, np.nan, values) if missing.any() else values

    def which(self, name: str, column: StoredColumn, keys: Sequence[str]) -> Ints:
        """The position of the key that each row holds, as that text or as that number written otherwise."""
        words = {key for key, number in zip(keys, _as_numbers(keys), strict=True) if np.isnan(number)}
        if self._is_plain(column, {"", *words}):
            assert column.plain is not None
            rows = np.isnan(column.plain) | np.isin(column.plain, plain(keys))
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
        return "." in decimal_marks(sample) or not column.has_points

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
            values = plain(texts)
            if not matching(texts.filter(np.isnan(values)), _DIGIT).any():
                return values
        numerals = Numerals(texts)
        marks = numerals.decimal_marks()
        if not marks and (doubtful := numerals.first_doubtful()) and len(marks := self._marks_for(numerals)) != 1:
            raise InputError(
                f"{self._origin}: {doubtful!r} in column {name!r} could be thousands or a decimal fraction. "
                "Save the file as xlsx, or as comma-separated text with decimal points and no thousands separators."
            )
        styled = numerals.values(max(marks, default="."))
        percentages = numerals.percentages[~np.isnan(styled)]
        if percentages.any() and not percentages.all():  # a bare 12 among percentages could be 12 % or 1,200 %
            return plain(texts)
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
        return decimal_marks(set(map(str, self._cells.head(_ROWS_FOR_CONVENTION).to_numpy().ravel())))


def _as_numbers(keys: Iterable[str]) -> Floats:
    """The keys as numbers, with NaN for a key that names no one number beyond doubt."""
    texts = as_texts(keys)
    numbers = plain(texts)
    certain = (np.abs(numbers) < _LARGEST_EXACT) & ~matching_whole(texts, rf"{AMBIGUOUS.pattern}|-?0\d+")
    return np.where(certain, numbers, np.nan)


def _doubtful_numbers(keys: set[str]) -> set[str]:
    """The numeric keys that only their text identifies, such as 1.234 or a long id."""
    return {key for key in keys if np.isfinite(plain([key])[0]) and np.isnan(_as_numbers([key])[0])}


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
