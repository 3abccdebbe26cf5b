"""Columns of ages, and the groups in them that a lender may favour."""

import re

from .labels import CROSSING

PROTECTED_AGE = 62.0  # Regulation B's "elderly"
_AGE = re.compile(r"(co)?(app(licant)?|borrower|customer|client|cust|person)?age[ds]?(in)?(years?|yrs?)?")
_BIRTH_DATE = re.compile(r"[a-z]*(dob|dateofbirth|birthdate|birthdt|birthday)|birth|born|bdate")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_FROM_BELOW = re.compile(r"<|≤|under|below|less|younger|up to")
OLDEST = 120  # a greater number is a code


def names_a_birth_date(name: str) -> bool:
    return bool(_BIRTH_DATE.fullmatch(re.sub("[^a-z]", "", name.lower())))


def names_an_age(name: str) -> bool:
    """Whether a word of the name is "age", as none of "percentage" is. A birth date is read as an age."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(_AGE.fullmatch, words)) or names_a_birth_date(name)


def is_elderly(feature: str, label: str) -> bool:
    """Whether everyone in this group of an age is 62 or over. In a crossing with an age, any part may say so."""
    if not names_an_age(feature):
        return False
    parts = label.casefold().split(CROSSING)
    return any(_is_from_62(feature.casefold() if part in ("yes", "true", "1") else part) for part in parts)


def _is_from_62(text: str) -> bool:
    first = _NUMBER.search(text)
    return first is not None and PROTECTED_AGE <= float(first[0]) <= OLDEST and not _FROM_BELOW.search(text)
