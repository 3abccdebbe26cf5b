"""Ids: sorting and checking millions of them, and noticing those that a spreadsheet has rewritten.

Rewritten ids are refused, since they would leave an audit of the other rows, which are no fair sample.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InputError
from .._types import Bools, Ints
from .texts import Texts, are_digits, as_bools, as_texts, folded, matching_whole

_MOST_DIGITS = 18  # which an int64 always holds
_KEPT_DIGITS = 15  # a spreadsheet's precision
_LEAST_SHORTENED_EXPONENT = 11  # a spreadsheet shortens numbers of 12 digits or more
_LARGEST_EXACT_FLOAT = 2**53
_TOO_MANY_FOR_CHANCE = 10  # ids that all end in 0: one chance in ten billion
_MOST_ROUNDED = 50_000  # long ids that are examined. A spreadsheet rounds them all, so these will show it
_LONG = re.compile(rf"[1-9][0-9]{{{_KEPT_DIGITS},99}}")
# A decimal mark or a plus tells these from a hexadecimal id such as 1e53.
_SCIENTIFIC = re.compile(r"-?[1-9](?:(?P<fraction>[.,][0-9]+)[eE]\+?|[eE]\+)(?P<exponent>[0-9]{1,3})")
_EXPORT_AGAIN = "Export the table again from its source, with the keys as text."


@dataclass(frozen=True)
class IdList:
    """Ids to sort and check by the million. Most are whole numbers, which are far quicker to compare."""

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

    def filter(self, chosen: Bools) -> Texts:
        return self.texts if chosen.all() else self.texts.filter(chosen)


def refuse_shortened(ids: Iterable[str], origin: str) -> None:
    """One file's ids that have lost digits. Even if the other file has them too, they may be other people's."""
    for key in ids:
        found = _SCIENTIFIC.fullmatch(key)
        if found and int(found["exponent"]) >= _LEAST_SHORTENED_EXPONENT:
            _refuse_scientific(key, origin)


def rounding_hint(repeated: Iterable[str]) -> str:
    """The likely cause of ids that occur twice, if it is rounding."""
    if all(_LONG.fullmatch(key) and key in _roundings(key) for key in repeated):
        return f" A spreadsheet may have rounded them to {_KEPT_DIGITS} digits. {_EXPORT_AGAIN}"
    return ""


def is_long(ids: Texts) -> Bools:
    """Which ids have more digits than a spreadsheet keeps."""
    return matching_whole(ids, _LONG.pattern)


def long_ids_of(ids: Texts) -> Literal["usual", "consecutive", "round"]:
    """Whether a file's long ids run in sequence, or all end in 0."""
    long_ids = set(ids.filter(is_long(ids))[:_MOST_ROUNDED].to_pylist())
    if _are_consecutive(long_ids):
        return "consecutive"
    return "round" if len(long_ids) >= _TOO_MANY_FOR_CHANCE and all(key.endswith("0") for key in long_ids) else "usual"


def roundings_of(ids: Texts) -> tuple[Ints, Texts]:
    """What a spreadsheet could make of the long ids, with the place of the id behind each."""
    places = np.flatnonzero(is_long(ids))[:_MOST_ROUNDED]
    long_ids = zip(places.tolist(), ids.take(places).to_pylist(), strict=True)
    pairs = [(place, rounded) for place, key in long_ids for rounded in sorted(_roundings(key) - {key})]
    return np.array([place for place, _ in pairs], np.int64), as_texts([rounded for _, rounded in pairs])


def respellings(ids: Texts) -> tuple[Ints, Texts]:
    """The places of the ids that have a barer spelling, and that spelling.

    It has no leading zeros, capitals or separators. R writes 100000 as 1e+05, which is written out too.
    """
    bare = pc.utf8_ltrim(pc.replace_substring_regex(folded(ids), r"[,.' ]", ""), "0")
    places = np.flatnonzero(as_bools(pc.not_equal(bare, ids)) | matching_whole(ids, _SCIENTIFIC.pattern))
    spellings = zip(ids.take(places).to_pylist(), bare.take(places).to_pylist(), strict=True)
    return places, as_texts([_written_out(key) if _SCIENTIFIC.fullmatch(key) else each for key, each in spellings])


def _written_out(key: str) -> str:
    return str(int(Decimal(key.replace(",", "."))))


def refuse_respelt(key: str) -> NoReturn:
    """Refuses one of Comp's ids that ML's file has in another spelling."""
    if _SCIENTIFIC.fullmatch(key):
        _refuse_scientific(key, "Comp's file")
    raise InputError(
        f"key {key!r} in Comp's file differs from one in ML's only in leading zeros, letter case or separators, or by "
        "scientific notation. Write the keys alike in both files."
    )


def refuse_rounded(key: str, where: str) -> NoReturn:
    """Refuses one of Comp's ids that the file `where` has rounded."""
    raise InputError(
        f"key {key!r} in Comp's file and one in ML's are the same but for their last digits. {where} has it rounded as "
        f"by a spreadsheet, which keeps {_KEPT_DIGITS} digits. {_EXPORT_AGAIN}"
    )


def _refuse_scientific(key: str, origin: str) -> NoReturn:
    raise InputError(
        f"key {key!r} in {origin} is in scientific notation, as a spreadsheet writes a long number, "
        f"so its row cannot be matched. {_EXPORT_AGAIN}"
    )


def _roundings(key: str) -> set[str]:
    """What a long id becomes when it is cut or rounded to a spreadsheet's digits, or stored as a float."""
    number = int(key)
    unit = 10 ** (len(key) - _KEPT_DIGITS)
    cut = number // unit * unit
    half_up = (number + unit // 2) // unit * unit
    through_float = int(float(number))
    shown = [round(value, _KEPT_DIGITS - len(key)) for value in (number, through_float)]
    shortened = [cut, half_up, *shown]
    as_floats = [int(float(value)) for value in (number, *shortened) if value > _LARGEST_EXACT_FLOAT]
    return {str(value) for value in (*shortened, *as_floats)}


def _are_consecutive(long_ids: set[str]) -> bool:
    """Whether long ids run in sequence.

    Among ids that differ only in their last digits, one that looks like a rounded neighbour is mere chance.
    """
    by_start = Counter(key[:_KEPT_DIGITS] for key in long_ids)
    return any(by_start[key[:_KEPT_DIGITS]] > 1 and key not in _roundings(key) for key in long_ids)
