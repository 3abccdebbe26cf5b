"""What cells mean: missing values, numbers and levels."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._errors import InputError, listing, suggestion
from .._types import Floats, Ints
from . import numerals
from .columns import Column, Levels, Numbers
from .ids import refuse_shortened, rounding_hint
from .names import AMBIGUOUS, match_key, tidy

NOT_A_NUMBER = {"na", "n/a", "nan", "null", "#n/a"}
_MOST_NUMERIC_LEVELS = 30


def holds_collections(cells: "pd.Series[Any]") -> bool:
    """Whether a cell holds a list or a record, as Parquet and pandas allow."""
    if isinstance(cells.dtype, pd.ArrowDtype):
        return bool(pa.types.is_nested(cells.dtype.pyarrow_dtype))
    mixed = cells.dtype == object and pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer", "unknown-array")
    return mixed and not all(map(pd.api.types.is_hashable, cells))


def _exact(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Whole numbers beside a gap, as text. pandas makes floats of them at the first chance, which rounds a long id."""
    values = cells.dtype.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    if pd.api.types.infer_dtype(values) == "integer" and cells.hasnans:
        texts = [None if pd.isna(value) else str(value) for value in cells.astype(object)]
        return pd.Series(texts, cells.index, dtype=object)
    return cells


class Table:
    """Cells as they were saved. A column is interpreted when it is asked for."""

    def __init__(self, cells: pd.DataFrame, origin: str, digest: str, delimiter: str = ",") -> None:
        self.origin, self.digest, self.rows = origin, digest, len(cells)
        self.names = [tidy(name) for name in cells.columns]
        self.notes: list[str] = []
        self.index_names: list[str] = []  # columns that were a DataFrame's index
        self._cells, self._delimiter = cells, delimiter
        self._positions: dict[str, int] = {}
        for position, name in enumerate(self.names):
            if self._positions.setdefault(match_key(name), position) != position:
                raise InputError(f"{origin}: the header has {name!r} twice. Rename one of the two columns.")
        if not self.rows:
            raise InputError(f"{origin} has a header and no rows.")

    def __contains__(self, name: str) -> bool:
        return match_key(name) in self._positions

    def cells(self) -> pd.DataFrame:
        columns = (_exact(column).reset_index(drop=True) for _, column in self._cells.items())
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def require(self, name: str) -> None:
        if name not in self:
            hint = suggestion(name, self.names) or f" Its columns are {listing(self.names)}."
            raise InputError(f"{self.origin} has no column {name!r}.{hint}")

    def take(self, rows: Ints) -> "Table":
        taken = Table(self._cells.iloc[rows], self.origin, self.digest, self._delimiter)
        taken.index_names = self.index_names
        return taken

    def positions_by_key(self, key: str, missing: Sequence[str]) -> "pd.Series[int]":
        """Row numbers under their ids. A row with no id is left out."""
        ids = self.raw(key)
        self._refuse_inexact_floats(key, ids)
        texts = ["" if absent else tidy(value) for value, absent in zip(ids.tolist(), ids.isna(), strict=True)]
        positions = pd.Series(np.arange(self.rows), texts)
        positions = positions[~positions.index.str.casefold().isin({"", *NOT_A_NUMBER, *map(match_key, missing)})]
        refuse_shortened(positions.index, self.origin)
        if not positions.index.is_unique:
            repeated = positions.index[positions.index.duplicated()].unique()
            raise InputError(
                f"{self.origin}: key {key!r} has duplicates: {listing(repeated, 3)}. Each row needs its own."
                + rounding_hint(repeated)
            )
        return positions

    def _refuse_inexact_floats(self, key: str, ids: "pd.Series[Any]") -> None:
        if not pd.api.types.is_float_dtype(ids):
            return
        values = ids.dropna().to_numpy()
        inexact = values[np.spacing(np.abs(values)) > 1]
        if len(inexact):
            raise InputError(
                f"{self.origin}: key {key!r} is stored as floating-point numbers, which have rounded ids as long as "
                f"{inexact[0]:.0f}. Export the table again from its source, with the keys as text."
            )

    def is_nested(self, name: str) -> bool:
        return holds_collections(self._stored(name))

    def raw(self, name: str) -> "pd.Series[Any]":
        if self.is_nested(name):
            raise InputError(
                f"{self.origin}: column {name!r} holds lists or records, and a cell must be one number or label. "
                "Spread it over several columns, or list `features` without it."
            )
        return _exact(self._stored(name))

    def _stored(self, name: str) -> "pd.Series[Any]":
        self.require(name)
        return self._cells.iloc[:, self._positions[match_key(name)]]

    def column(self, name: str, missing: Sequence[str] = (), *, categorical: bool | None = None) -> Column:
        """Numbers if every cell that is not missing is one, else levels; `categorical` overrules that."""
        codes, distinct = pd.factorize(self.raw(name))
        absent = {"", *map(match_key, missing)}
        texts = [tidy(value) for value in distinct.tolist()] + [""]  # code −1, an empty cell, picks the last
        texts = ["" if text.casefold() in absent else text for text in texts]
        counts = np.bincount(codes % len(texts), minlength=len(texts))
        if not categorical:
            values = self._numbers(name, texts, counts, required=categorical is False)
            if values is not None:
                return Numbers(name, values[codes])
        return self._levels(name, texts, counts, codes)

    def which(self, name: str, labels: Sequence[str]) -> Ints:
        """For each row, the position of the label that its cell holds, or −1."""
        column = self.column(name, categorical=True)
        assert isinstance(column, Levels)
        position = {match_key(label): i for i, label in enumerate(labels)}
        return np.array([*(position.get(match_key(level), -1) for level in column.levels), -1])[column.codes]

    def holds_dates(self, name: str, missing: Sequence[str] = ()) -> bool:
        return not self.is_nested(name) and self.days(name, missing) is not None

    def days(self, name: str, missing: Sequence[str] = ()) -> Floats | None:
        """Days since 1970 if the column holds dates, with NaN where it is missing. Else None."""
        cells = self.raw(name).astype(str)
        cells = cells.mask(self.raw(name).isna() | cells.isin(["", *missing]))
        if not cells.dropna().str.match(r"\d{4}-\d\d-\d\d").all() or cells.isna().all():
            return None
        return ((pd.to_datetime(cells, format="ISO8601") - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float)

    def columns(self, names: Sequence[str], missing: Sequence[str], categorical: Iterable[str]) -> list[Column]:
        declared = set(map(match_key, categorical))
        return [self.column(name, missing, categorical=match_key(name) in declared or None) for name in names]

    def _numbers(self, name: str, texts: list[str], counts: Ints, *, required: bool) -> Floats | None:
        values = self._values(name, texts)
        parsed = ~np.isnan(values)
        words = [i for i in np.flatnonzero(~parsed) if texts[i] and texts[i].casefold() not in NOT_A_NUMBER]
        if not words:
            if np.isinf(values).any():
                raise InputError(
                    f"{self.origin}: column {name!r} holds the infinite value {texts[np.isinf(values).argmax()]!r}. "
                    "Correct it, or list it in `missing`."
                )
            return values
        if required or counts[parsed].sum() > counts[words].sum() or parsed.sum() > _MOST_NUMERIC_LEVELS:
            raise InputError(
                f"{self.origin}: column {name!r} should hold numbers but has {listing((texts[i] for i in words), 4)} "
                f"in {counts[words].sum():,} rows. List such cells in `missing`, or the column in `categorical`."
            )
        return None

    def _values(self, name: str, texts: list[str]) -> Floats:
        values = numerals.plain(texts)
        unread = [text for text, value in zip(texts, values, strict=True) if text and np.isnan(value)]
        if self._delimiter == "," and not any(character.isdigit() for text in unread for character in text):
            return values
        marks = numerals.decimal_marks(texts)
        doubtful = next((text for text in texts if AMBIGUOUS.fullmatch(numerals.bare(text))), None)
        if doubtful and not marks and len(marks := self._decimal_marks) != 1:
            raise InputError(
                f"{self.origin}: {doubtful!r} in column {name!r} could be thousands or a decimal fraction. "
                "Save the file as xlsx, or as comma-separated text with decimal points and no thousands separators."
            )
        styled = numerals.styled(texts, max(marks, default="."))
        percent = {"%" in text for text, value in zip(texts, styled, strict=True) if not np.isnan(value)}
        return styled if len(percent) < 2 else values  # a bare 12 among percentages could be 12 % or 1,200 %

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """What the other columns show of the file's convention."""
        return numerals.decimal_marks(set(map(str, self._cells.head(2000).to_numpy().ravel())))

    def _levels(self, name: str, texts: list[str], counts: Ints, codes: Ints) -> Levels:
        spelling: dict[str, str] = {}
        for i in sorted(range(len(texts)), key=lambda i: (-counts[i], texts[i])):  # the commonest spelling wins
            if texts[i] and (usual := spelling.setdefault(texts[i].casefold(), texts[i])) != texts[i]:
                self.notes.append(f"In column {name!r}, {texts[i]!r} is read as {usual!r}.")
        levels = tuple(sorted(spelling.values()))
        position = {level.casefold(): code for code, level in enumerate(levels)}
        return Levels(name, np.array([position.get(text.casefold(), -1) for text in texts])[codes], levels)
