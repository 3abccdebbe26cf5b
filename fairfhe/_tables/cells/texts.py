"""Whole arrays of text at once. Only the rare text that Arrow cannot treat as Python does is taken one by one."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._stats.blocks import row_blocks
from ..._threads import in_threads
from ..._types import Bools, Floats, Ints
from ..names import AMBIGUOUS, WHOLE_NUMBER, tidy
from ..threads import ROWS_PER_THREAD

Texts: TypeAlias = pa.Array

_UNTIDY = r'[^ -~¡-ÿ€]|  |^"'  # the printable characters of Latin-1, and the euro, are the same in every normal form
_POSITIONAL = (1e-4, 1e9)  # between these, neither Arrow nor Python writes an exponent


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
