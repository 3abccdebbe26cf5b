"""Names and labels, however they are spelt."""

import re
import unicodedata
from collections.abc import Mapping
from typing import TypeVar

AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # a decimal fraction, or thousands?
WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0+|,00?)")
MISSING = "missing"  # the level that missing values become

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
