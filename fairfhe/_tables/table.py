"""A table, and what its cells mean: missing values, numbers, levels, dates and ids."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._errors import InputError, listing, suggestion
from .._notes import Note
from .._stats.arrays import widened
from .._types import Floats, Ints
from .cells import Grid, NumberReader, StoredColumn, as_levels
from .columns import Column, Levels, Numbers, match_key, tidy
from .dates import Dates, read_dates
from .ids import IdList, refuse_shortened, rounding_hint
from .texts import NOT_A_NUMBER, among, are_digits, folded, matching

_FEWEST_ROWS_RELEASED = 100_000  # a smaller table's cells are not worth the chance of reading it twice


def holds_collections(cells: "pd.Series[Any]") -> bool:
    """Whether a cell holds a list or a record, as Parquet and pandas allow."""
    if isinstance(cells.dtype, pd.ArrowDtype):
        return bool(pa.types.is_nested(cells.dtype.pyarrow_dtype))
    mixed = cells.dtype == object and pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer", "unknown-array")
    return mixed and not all(map(pd.api.types.is_hashable, cells))


def _exact(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """The cells in a type that pandas will not change.

    It makes floats of whole numbers beside a null, which rounds a long id, and widens float32 categories bit for bit.
    """
    values = cells.dtype.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    if pd.api.types.infer_dtype(values) == "integer" and cells.hasnans:
        texts = [None if pd.isna(value) else str(value) for value in cells.astype(object)]
        return pd.Series(texts, cells.index, dtype=object)
    return widened(cells) if isinstance(cells.dtype, pd.CategoricalDtype) else cells


class Table:
    """Cells as they were saved. A column is interpreted when it is asked for."""

    def __init__(self, cells: pd.DataFrame | Grid, origin: str, digest: str, delimiter: str = ",") -> None:
        if isinstance(cells, pd.DataFrame):
            cells = Grid(list(cells.columns), cells.index, dict(enumerate(column for _, column in cells.items())))
        self.origin, self.digest, self.rows = origin, digest, len(cells.index)
        self.names = [tidy(name) for name in cells.names]
        self.notes: list[Note | str] = []
        self.index_names: list[str] = []  # columns that were a DataFrame's index
        self.grid, self._delimiter = cells, delimiter
        self._numbers = NumberReader(cells, origin, delimiter)
        self._columns: dict[int, StoredColumn] = {}
        self._levels: dict[tuple[str, frozenset[str]], tuple[Levels, list[str]]] = {}
        self._dates: dict[tuple[str, frozenset[str], str | None], Dates | None] = {}
        self._positions: dict[str, int] = {}
        for position, name in enumerate(self.names):
            if self._positions.setdefault(match_key(name), position) != position:
                raise InputError(f"{origin}: the header has {name!r} twice. Rename one of the two columns.")
        if not self.rows:
            raise InputError(f"{origin} has a header and no rows.")

    def __contains__(self, name: str) -> bool:
        return match_key(name) in self._positions

    def cells(self) -> pd.DataFrame:
        columns = (_exact(self.grid.column(i)).reset_index(drop=True) for i in range(len(self.names)))
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def require(self, name: str) -> None:
        if name not in self:
            hint = suggestion(name, self.names) or f" Its columns are {listing(self.names)}."
            raise InputError(f"{self.origin} has no column {name!r}.{hint}")

    def keeping(self, names: Iterable[str]) -> "Table":
        """The table with only those of these columns that it has."""
        positions = sorted({self._position(name) for name in names if name in self})
        kept = self.with_cells(self.grid.keeping(positions), self.digest)
        kept.notes = self.notes
        return kept

    def release_all_but(self, names: Iterable[str]) -> None:
        """Frees the memory of a large file's other columns. To ask for one of them later is to read the file again."""
        if self.grid.read_again is None or self.rows < _FEWEST_ROWS_RELEASED:
            return
        kept = {self._position(name) for name in names if name in self}
        self.grid.held = {position: column for position, column in self.grid.held.items() if position in kept}
        self._numbers = NumberReader(self.grid, self.origin, self._delimiter)
        self._columns = {position: column for position, column in self._columns.items() if position in kept}
        self._levels.clear()
        self._dates.clear()
        pa.default_memory_pool().release_unused()

    def with_cells(self, cells: pd.DataFrame | Grid, digest: str) -> "Table":
        """Other cells, which are read by this table's conventions."""
        table = Table(cells, self.origin, digest, self._delimiter)
        table.index_names = self.index_names
        return table

    def take(self, rows: Ints) -> "Table":
        return self.with_cells(self.grid.take(rows), self.digest)

    def positions_by_key(self, key: str, missing: Sequence[str]) -> "pd.Series[int]":
        """Row numbers under their ids. A row with no id is left out."""
        ids, rows = self.ids(key, missing)
        return pd.Series(rows, pd.Index(ids.texts.to_pandas()))

    def ids(self, key: str, missing: Sequence[str]) -> tuple[IdList, Ints]:
        """The ids, and the number of each one's row. A row with no id is left out."""
        stored = self._column(key)
        self._refuse_inexact_floats(key, self._stored(key))
        texts = stored.texts()
        only_digits = are_digits(texts)
        has_id = ~among(texts if only_digits else folded(texts), _absent(missing) | NOT_A_NUMBER)
        ids = IdList(texts if has_id.all() else texts.filter(has_id))
        if not only_digits:
            refuse_shortened(ids.filter(matching(ids.texts, r"^-?[1-9][.,0-9]*[eE]")).to_pylist(), self.origin)
        if ids.has_repeats():
            index = pd.Index(ids.texts.to_pandas())
            repeated = index[index.duplicated()].unique()
            raise InputError(
                f"{self.origin}: key {key!r} has duplicates: {listing(repeated, 3)}. Each row needs its own."
                + rounding_hint(repeated)
            )
        return ids, np.flatnonzero(has_id)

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
        return self.grid.column(self._position(name))

    def _position(self, name: str) -> int:
        self.require(name)
        return self._positions[match_key(name)]

    def _column(self, name: str) -> StoredColumn:
        position = self._position(name)
        if position not in self._columns:
            self._columns[position] = StoredColumn(widened(self.raw(name)))
        return self._columns[position]

    def column(self, name: str, missing: Sequence[str] = (), *, categorical: bool | None = None) -> Column:
        """A column as numbers if every cell that is not missing is one, else levels; `categorical` overrules that."""
        if not categorical:
            values = self._numbers.read(name, self._column(name), _absent(missing), required=categorical is False)
            if values is not None:
                return Numbers(name, values)
        return self.levels(name, missing)

    def levels(self, name: str, missing: Sequence[str] = ()) -> Levels:
        stored, absent = self._column(name), _absent(missing)
        asked = (name, frozenset(absent))
        if asked not in self._levels:
            self._levels[asked] = as_levels(name, stored.spellings, absent)
        levels, notes = self._levels[asked]
        known = set(self.notes)
        self.notes += [note for note in dict.fromkeys(notes) if note not in known]
        return Levels(name, levels.codes.copy(), levels.levels)

    def which(self, name: str, labels: Sequence[str]) -> Ints:
        """The position of the label that each row's cell holds, or −1."""
        return self._numbers.which(name, self._column(name), [match_key(label) for label in labels])

    def holds_percentages(self, name: str) -> bool:
        """Whether the file shows the column's numbers as 7%. They are read as 0.07."""
        return self._column(name).has_percentages

    def holds_dates(self, name: str, missing: Sequence[str] = ()) -> bool:
        return name in self and not self.is_nested(name) and self._read_dates(name, missing) is not None

    def days(self, name: str, missing: Sequence[str] = (), known_form: str | None = None) -> Floats | None:
        """The column as days since 1970, with NaN where it is missing, or None if it holds no dates."""
        dates = self._read_dates(name, missing, known_form)
        if dates and dates.fault:
            raise InputError(f"{self.origin}: column {name!r} {dates.fault}")
        return dates.days.copy() if dates else None

    def date_format(self, name: str, missing: Sequence[str]) -> str | None:
        dates = self._read_dates(name, missing)
        return dates.form if dates else None

    def _read_dates(self, name: str, missing: Sequence[str], known_form: str | None = None) -> Dates | None:
        asked = (name, frozenset(missing), known_form)
        if asked not in self._dates:
            self._dates[asked] = read_dates(self._column(name), _absent(missing), known_form)
        return self._dates[asked]


def _absent(missing: Sequence[str]) -> set[str]:
    return {"", *map(match_key, missing)}
