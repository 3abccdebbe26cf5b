"""Labels that stand in for an answer that was not given, and so name no group of people."""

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


def is_non_answer(label: str) -> bool:
    """Whether a label says only that the group is not known. In a crossing such as "Female & Unknown", any part may."""
    parts = label.casefold().replace("_", " ").split(CROSSING)
    return label == SMALL_GROUPS or any(_NON_ANSWER.fullmatch(part.strip()) for part in parts)


def is_joint(label: str) -> bool:
    """Whether a label is HMDA's for co-applicants of different groups. With two incomes, they are no comparator."""
    return "joint" in label.casefold().split(CROSSING)


def is_comparator(label: str) -> bool:
    return not (is_non_answer(label) or is_joint(label))
