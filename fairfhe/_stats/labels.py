"""What a sensitive column's labels stand for: an answer that was not given, or a group of ages."""

import re

SMALL_GROUPS = "(small groups)"  # the groups that are each too small to show, as one
CROSSING = " & "  # between the parts of a crossed group's name
# A non-answer gets no finding, so whatever may be a real group stays off this list: "Other", "Joint", "None", "-1".
_NON_ANSWER = re.compile(
    r"[?.\-]|#?n/?a|xna|nan|null|missing( \(.*\))?|unknown|exempt|free form.*"
    r"|undisclosed|unreported|unspecified|withheld|(do not|don['’]t) know|no (answer|response|co[- ]?applicant)"
    r"|(declined?|refused?)( to (answer|say|state|respond|disclose|provide|identify|self[- ]identify))?"
    r"|(i )?(prefer(s|red)? not|(choose|chose) not to|do not wish to)( .*)?"
    r"|(.*\W)?not (available|provided|applicable|reported|stated|disclosed|specified|answered|known)\b.*"
)
PROTECTED_AGE = 62.0  # Regulation B's "elderly"
_AGE = re.compile(r"(co)?(app(licant)?|borrower|customer|client|cust|person)?age[ds]?(in)?(years?|yrs?)?")
_BIRTH_DATE = re.compile(r"[a-z]*(dob|dateofbirth|birthdate|birthdt|birthday)|birth|born|bdate")
_MINORITY_SHARE = re.compile(r"(tract|majority|pct|percent|share)minority|minority(tract|pop|share|pct|percent)|mmct")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_FROM_BELOW = re.compile(r"<|≤|under|below|less|younger|up to")
OLDEST = 120  # a greater number is a code


def is_non_answer(label: str) -> bool:
    """Whether a label says only that the group is not known. In a crossing such as "Female & Unknown", any part may."""
    parts = label.casefold().replace("_", " ").split(CROSSING)
    return label == SMALL_GROUPS or any(_NON_ANSWER.fullmatch(part.strip()) for part in parts)


def is_joint(label: str) -> bool:
    """Whether a label is HMDA's for co-applicants of different groups. With two incomes, they are no comparator."""
    return "joint" in label.casefold().split(CROSSING)


def is_comparator(label: str) -> bool:
    return not (is_non_answer(label) or is_joint(label))


def names_a_birth_date(name: str) -> bool:
    return bool(_BIRTH_DATE.fullmatch(re.sub("[^a-z]", "", name.lower())))


def names_an_age(name: str) -> bool:
    """Whether a word of the name is "age", as none of "percentage" is. A birth date is read as an age."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(_AGE.fullmatch, words)) or names_a_birth_date(name)


def names_a_minority_share(name: str) -> bool:
    """Whether the name is that of a place's share of minority residents, or of a mark on majority-minority places."""
    return bool(_MINORITY_SHARE.search(re.sub("[^a-z]", "", name.lower())))


def is_elderly(feature: str, label: str) -> bool:
    """Whether everyone in this group of an age is 62 or over. In a crossing with an age, any part may say so."""
    if not names_an_age(feature):
        return False
    parts = label.casefold().split(CROSSING)
    return any(_is_from_62(feature.casefold() if part in ("yes", "true", "1") else part) for part in parts)


def _is_from_62(text: str) -> bool:
    first = _NUMBER.search(text)
    return first is not None and PROTECTED_AGE <= float(first[0]) <= OLDEST and not _FROM_BELOW.search(text)
