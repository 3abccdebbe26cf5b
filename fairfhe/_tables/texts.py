"""Whole arrays of text at once, and numbers as people and spreadsheets write them.

Only the rare text that Arrow cannot treat as Python does is taken one by one.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InputError
from .._stats.blocks import row_blocks
from .._threads import ROWS_PER_THREAD, in_threads
from .._types import Bools, Floats, Ints
from .columns import AMBIGUOUS, WHOLE_NUMBER, tidy

Texts: TypeAlias = pa.Array

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_MISREAD_MARK = "ï»¿"  # the byte-order mark of damaged UTF-8, as Windows-1252 reads it
_UNTIDY = r'[^ -~¡-ÿ€]|  |^"'  # the printable characters of Latin-1, and the euro, are the same in every normal form
_POSITIONAL = (1e-4, 1e9)  # between these, neither Arrow nor Python writes an exponent

NOT_A_NUMBER = {"na", "n/a", "nan", "null", "#n/a"}

_SIGNS = "$€£%"
_DECORATION = re.compile(rf"[{_SIGNS}]|^\((?=.*\)$)|\)$")
_GROUPS = {".": ", '’", ",": ". '’"}  # what may divide thousands, by decimal mark
_STYLES = {
    point: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)(\{point}\d*)?|\{point}\d+)([eE][+-]?\d+)?"
    for point, groups in _GROUPS.items()
}
_INFINITE = r"(?i:[+-]?inf(inity)?)"
_PLAIN = rf"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|{_INFINITE}"
_ANY_STYLE = re.compile(r"[+-]?[\d.,' ’]*\d\.?([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"\(?[$€£'’]+ ?000\)?|\(000\)")  # a unit, as in ($000)
_DOLLARS_OR_POUNDS = r"^[-−+( ]*[$£][-−( ]*\d+,"  # not euros, which are mostly written with a decimal comma
_UNUSUAL = r"^[(−]|\)$|^[+-][ (−]|[eE]−|[^\P{Nd}0-9]"  # brackets, a loose or typeset minus, another script's digits
_FULL_WIDTH_MARKS = str.maketrans("．，－＋", ".,-+")


def as_utf8(content: bytes, origin: str) -> bytes:
    """A file's text in UTF-8, whichever of the usual encodings it was saved in."""
    if content.isascii() and b"\0" not in content:  # spares a large table two copies
        return content
    import chardet  # slow to load, and most tables need no decoding

    if encoding := chardet.detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)["encoding"]:
        with suppress(UnicodeError):
            text = content.decode(encoding)
            if "\0" not in text and not text.startswith(_MISREAD_MARK):
                return text.encode()
    raise InputError(f"{origin} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV, or as xlsx.")


def as_texts(texts: Iterable[str] | Texts) -> Texts:
    if isinstance(texts, pd.Series):
        texts = pa.array(texts)
    if isinstance(texts, pa.ChunkedArray):
        return texts.combine_chunks().cast(pa.large_string())
    if isinstance(texts, pa.Array):
        return texts.cast(pa.large_string())
    return pa.array(list(texts), pa.large_string())


def as_bools(mask: pa.Array) -> Bools:
    return np.array(mask, dtype=bool)


def matching(texts: Texts, pattern: str) -> Bools:
    """Which texts have the pattern somewhere."""
    if len(texts) > ROWS_PER_THREAD:
        blocks = row_blocks(len(texts), ROWS_PER_THREAD)
        return np.concatenate(in_threads(lambda rows: matching(texts[rows], pattern), blocks))
    return as_bools(pc.match_substring_regex(texts, pattern))


def matching_whole(texts: Texts, pattern: str) -> Bools:
    return matching(texts, f"^(?:{pattern})$")


def are_digits(texts: Texts) -> bool:
    """Whether there are texts, and each is nothing but digits."""
    return bool(pc.all(pc.ascii_is_decimal(texts)).as_py())


def among(texts: Texts, wanted: Iterable[str]) -> Bools:
    return as_bools(pc.is_in(texts, as_texts(wanted)))


def encoded(texts: Texts) -> tuple[Ints, Texts]:
    """Each text's position among the distinct ones, and those in order of appearance."""
    dictionary = texts.dictionary_encode()
    return dictionary.indices.to_numpy().astype(np.int64), dictionary.dictionary


def tidied(texts: Texts) -> Texts:
    """Each text as `tidy` gives it."""
    if are_digits(texts):
        return texts
    trimmed = pc.ascii_trim(texts, " ")
    whole = as_bools(pc.ends_with(trimmed, "0"))
    candidates = trimmed.filter(whole)
    whole[whole] = matching_whole(candidates, WHOLE_NUMBER.pattern) & ~matching_whole(candidates, AMBIGUOUS.pattern)
    without_zeros = pc.ascii_rtrim(pc.ascii_rtrim(trimmed.filter(whole), "0"), ".,")
    return _changed(pc.replace_with_mask(trimmed, whole, without_zeros), matching(trimmed, _UNTIDY), tidy)


def folded(texts: Texts) -> Texts:
    """Each text as `str.casefold` gives it."""
    return _changed(pc.ascii_lower(texts), matching(texts, "[^ -~€£]"), str.casefold)


def written(numbers: Floats) -> Texts:
    """Each number as Python writes it, but for a final `.0`."""
    size = np.abs(numbers)
    exponential = (size < _POSITIONAL[0]) | (size >= _POSITIONAL[1])
    by_python = as_texts(map(str, numbers[exponential].tolist()))
    return pc.replace_with_mask(as_texts(pa.array(numbers)), exponential, by_python)


def _changed(texts: Texts, chosen: Bools, change: Callable[[str], str]) -> Texts:
    if not chosen.any():
        return texts
    return pc.replace_with_mask(texts, chosen, as_texts(map(change, texts.filter(chosen).to_pylist())))


class ShownAsPercentage(str):
    """A workbook's cell that holds 0.07, and shows 7%."""


def _bare(text: str) -> str:
    """The text without currency or percent signs, and with an accountant's brackets as a minus."""
    signed = ("-" if text.startswith("(") and text.endswith(")") else "") + text.replace("−", "-")
    return re.sub(r"^([+-]) ", r"\1", _DECORATION.sub("", signed.replace("-(", "-")).strip())


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number in any style. It serves before the file's decimal mark is known."""
    text = cell.strip()
    return bool(_ANY_STYLE.fullmatch(_bare(text))) and not _THOUSANDS.fullmatch(text)


def plain(texts: Iterable[str] | Texts) -> Floats:
    """The texts as numbers, with NaN for whatever is not a programmer's number."""
    cells = texts if isinstance(texts, pa.ChunkedArray) else as_texts(texts)
    values = np.empty(len(cells))

    def convert(rows: slice) -> None:
        values[rows] = _plain(cells[rows])

    # A word costs only the numbers of its block a second reading.
    in_threads(convert, row_blocks(len(cells), ROWS_PER_THREAD))
    return values


def _plain(texts: Texts) -> Floats:
    filled = pc.binary_length(texts).cast(pa.bool_())
    try:
        return _cast(texts, filled)
    except pa.ArrowInvalid:
        trimmed = pc.ascii_trim(texts, " ")
        return _cast(pc.ascii_ltrim(trimmed, "+"), pa.array(matching_whole(trimmed, _PLAIN)))


def _cast(texts: Texts, readable: pa.Array) -> Floats:
    if not pc.all(readable).as_py():
        texts = pc.if_else(readable, texts, pa.scalar(None, texts.type))
    return np.asarray(texts.cast(pa.float64()))


def styled(texts: Iterable[str] | Texts, point: str) -> Floats:
    """The texts as numbers with this decimal mark, and NaN for the rest. Percentages become fractions."""
    return Numerals(texts).values(point)


def decimal_marks(texts: Iterable[str] | Texts) -> set[str]:
    return Numerals(texts).decimal_marks()


class Numerals:
    """Texts that may be numbers with either decimal mark."""

    def __init__(self, texts: Iterable[str] | Texts) -> None:
        self._texts = as_texts(texts)
        self._bare = _all_bare(self._texts)
        self._readable = {point: matching_whole(self._bare, style) for point, style in _STYLES.items()}
        self.percentages: Bools = as_bools(pc.match_substring(self._texts, "%"))

    def decimal_marks(self) -> set[str]:
        """The decimal marks that some text can only be read with."""
        one_way = self._readable["."] != self._readable[","]
        return {point for point, readable in self._readable.items() if (readable & one_way).any()}

    def first_doubtful(self) -> str | None:
        doubtful = np.flatnonzero(matching_whole(self._bare, AMBIGUOUS.pattern))
        return str(self._texts[doubtful[0]]) if len(doubtful) else None

    def are_grouped_amounts(self) -> bool:
        """Whether every doubtful text is like $67,349. Those who put $ or £ first group thousands with commas."""
        doubtful = self._texts.filter(matching_whole(self._bare, AMBIGUOUS.pattern))
        return bool(matching(doubtful, _DOLLARS_OR_POUNDS).all())

    def marks_in_percentages(self) -> set[str]:
        """The marks in the doubtful texts that are like 8.158%. No percentage runs to thousands."""
        doubtful = self._texts.filter(matching_whole(self._bare, AMBIGUOUS.pattern) & self.percentages)
        return {point for point in _STYLES if matching(doubtful, re.escape(point)).any()}

    def values(self, point: str) -> Floats:
        readable = self._readable[point]
        digits = self._bare.filter(readable)
        for group in _GROUPS[point]:
            digits = pc.replace_substring(digits, group, "")
        values = np.full(len(readable), np.nan)
        values[readable] = plain(pc.replace_substring(digits, ",", "."))
        values[~readable] = np.where(matching_whole(self._texts.filter(~readable), _INFINITE), np.inf, np.nan)
        values[self.percentages] /= 100
        return values


def _all_bare(texts: Texts) -> Texts:
    """Each text as `_bare` gives it, in ASCII digits."""
    unsigned = texts
    for sign in _SIGNS:
        unsigned = pc.replace_substring(unsigned, sign, "")
    unsigned = pc.utf8_trim_whitespace(unsigned)
    unusual = matching(unsigned, _UNUSUAL)
    one_by_one = (_in_ascii(_bare(text)) for text in texts.filter(unusual).to_pylist())
    return pc.replace_with_mask(unsigned, unusual, as_texts(one_by_one))


def _in_ascii(number: str) -> str:
    return re.sub(r"\d", lambda digit: str(int(digit[0])), number).translate(_FULL_WIDTH_MARKS)
