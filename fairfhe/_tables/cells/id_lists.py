"""Sorting, checking and looking up millions of ids. Most ids are whole numbers, which are far quicker to compare."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._types import Bools, Ints
from .texts import Texts, are_digits

_MOST_DIGITS = 18  # which an int64 always holds


@dataclass(frozen=True)
class IdList:
    texts: Texts

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def numbers(self) -> Ints | None:
        """The ids as numbers, if each is the plain spelling of one. 007 is not, since it is another id than 7."""
        if not are_digits(self.texts):
            return None
        lengths = pc.binary_length(self.texts)
        padded = pc.and_(pc.starts_with(self.texts, "0"), pc.greater(lengths, 1))
        if pc.max(lengths).as_py() > _MOST_DIGITS or pc.any(padded).as_py():
            return None
        return np.asarray(self.texts.cast(pa.int64()))

    def order(self) -> Ints:
        """The positions that sort the ids by length and then as text, so that 9 comes before 10."""
        if self.numbers is not None:
            return np.argsort(self.numbers)
        keys = pa.table({"length": pc.utf8_length(self.texts), "text": self.texts})
        return np.asarray(pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]), np.int64)

    def has_repeats(self) -> bool:
        if self.numbers is not None:
            ascending = np.sort(self.numbers)
            return bool((ascending[1:] == ascending[:-1]).any())
        return len(pc.unique(self.texts)) < len(self)

    def positions_of(self, wanted: "IdList") -> Ints:
        """The position of each wanted id in this list, or −1. This list must have no repeats."""
        if self.numbers is None or wanted.numbers is None:
            return np.asarray(pc.index_in(wanted.texts, self.texts).fill_null(-1), np.int64)
        order = self.order()
        ascending = self.numbers[order]
        places = np.searchsorted(ascending, wanted.numbers).clip(max=len(self) - 1)
        return np.where(ascending[places] == wanted.numbers, order[places], -1)

    def filter(self, chosen: Bools) -> Texts:
        return self.texts if chosen.all() else self.texts.filter(chosen)
