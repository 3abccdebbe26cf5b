"""One column as it was saved, and its conversions, each made at most once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._types import Bools, Floats, Ints
from ..names import tidy
from . import numerals
from .texts import Texts, among, as_texts, encoded, folded, matching, tidied, written

_SAMPLE_ROWS = 500
_PERCENTAGE = r"\pN[.)]? ?%|% ?[-+]?\pN"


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
    with_empty = pa.concat_arrays([texts, as_texts([""])])
    codes[codes < 0] = len(texts)
    return Spellings(with_empty, codes)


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
        return numerals.plain(pc.replace_substring(texts, ",", ".") if self.has_decimal_commas else texts)

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether some cell shows that commas are decimal marks, and no cell could say otherwise."""
        return _is_text(self.cells) and numerals.decimal_marks(self.sample.texts) == {","} and not self.has_points

    @cached_property
    def has_points(self) -> bool:
        return bool(pc.any(pc.match_substring(_as_arrow(self.cells), ".")).as_py())

    @cached_property
    def has_percentages(self) -> bool:
        """Whether the numbers are written with a percent sign, or most of them are shown with one by a workbook."""
        if self.is_numeric:
            return False
        if self.cells.dtype == object:
            shown = sum(isinstance(cell, numerals.ShownAsPercentage) for cell in self.cells)
            if shown and 2 * shown > np.count_nonzero(np.nan_to_num(numerals.plain(self.texts()))):
                return True
        if self.plain is not None:
            return bool(matching(self.rest.texts, _PERCENTAGE).any())
        return bool(matching(self.spellings.texts, _PERCENTAGE).any())

    def _seems_numbers(self) -> bool:
        numbers = ~np.isnan(self.as_plain(self.sample.texts))
        empty = self.sample.among({"", *numerals.NOT_A_NUMBER})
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
