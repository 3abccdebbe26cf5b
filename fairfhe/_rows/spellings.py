"""Names and places as lenders save them, and the keys that the Census tables have for them."""

import re
import unicodedata

_SUFFIXES = {"JR", "SR", "II", "III", "IV", "MD", "PHD", "DDS", "ESQ"}
_TITLES = {"MR", "MRS", "MS", "MISS", "DR"}
_PARTICLES = {"AL", "DA", "DE", "DEL", "DEN", "DER", "DI", "DOS", "EL", "LA", "LAS", "LOS", "MC", "ST", "VAN", "VON"}
_LETTERS = str.maketrans({"Ø": "O", "Ł": "L", "Đ": "D", "Æ": "AE", "Œ": "OE"})  # Unicode does not decompose these
_SEPARATED_ZIP = re.compile(r"(\d{3,5}) *[-– ] *(\d{4})?")
_WHOLE_NUMBER = re.compile(r"(\d+)(\.0*)?")
_DECIMAL_TRACT = re.compile(r"(\d{1,4})(?:\.(\d{0,2}))?")


def name_keys(text: str) -> list[str]:
    """The keys to try in turn: the whole name, each side of a hyphen, and then each word."""
    plain = unicodedata.normalize("NFKD", text).upper().translate(_LETTERS)
    sides = [_words(side) for side in re.split(r"[-‐–—/]", plain)]
    while len(sides[-1]) > 1 and sides[-1][-1] in _SUFFIXES:
        sides[-1].pop()
    words = [word for side in sides for word in side]
    telling = [word for word in words if len(word) > 1 and word not in _PARTICLES]
    joined = [key for key in map("".join, sides) if key not in _PARTICLES]
    return ["".join(words), *joined, *telling]


def name_parts(text: str) -> tuple[list[str], bool]:
    """A name's words, each with the particles before it, and whether a comma marks them as the surname."""
    plain = unicodedata.normalize("NFKD", text).upper().translate(_LETTERS)
    before, _, after = re.sub(r"\s*[-‐–—/]\s*", "-", plain).partition(",")
    words = re.sub(r"[^A-Z\s-]", "", before).split()
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    parts: list[str] = []
    for word in words[1:] if len(words) > 1 and words[0] in _TITLES else words:
        follows_particle = parts and parts[-1].split()[-1] in _PARTICLES
        parts.append(f"{parts.pop()} {word}" if follows_particle else word)
    return parts, bool(set(_words(after)) - _SUFFIXES)


def _words(text: str) -> list[str]:
    return re.sub(r"[^A-Z\s,]", "", text).replace(",", " ").split()


def zip_key(text: str) -> str:
    """The five digits of a ZIP code or ZIP+4, which may have lost its leading zeros. Other text gives no key."""
    if separated := _SEPARATED_ZIP.fullmatch(text):
        return separated[1].zfill(5)
    digits = _digits(text)
    if 3 <= len(digits) <= 5:
        return digits.zfill(5)
    return digits.zfill(9)[:5] if 7 <= len(digits) <= 9 else ""


def tract_key(state: str, county: str, tract: str, *, decimal: bool) -> str:
    """A tract's eleven digits. With `decimal`, the tract 020100 is written 201 or 0201.00."""
    digits = _digits(tract)
    if len(digits) >= 10:
        return digits.zfill(11)
    if decimal:
        parts = _DECIMAL_TRACT.fullmatch(tract)
        digits = parts[1] + (parts[2] or "").ljust(2, "0") if parts else ""
    county = _digits(county)
    if len(county) <= 3:
        county = _digits(state).zfill(2) + county.zfill(3)
    return county.zfill(5) + digits.zfill(6) if digits else ""


def _digits(text: str) -> str:
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else ""
