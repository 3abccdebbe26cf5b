"""The group that fair-lending analysis compares the others with, where there is a convention."""

import re

from .._tables.columns import Levels
from . import vocabulary
from .plan import CandidateColumn

_NOT_HISPANIC = r"(not|non) ?(hispanic|latino)( or latino)?"
_CONVENTIONAL = re.compile(
    rf"white|caucasian|male|man|men|non ?minority|{_NOT_HISPANIC}|white {_NOT_HISPANIC}|{_NOT_HISPANIC} white"
)
# The name of a yes/no column whose "no" is the conventional group.
_PROTECTED_FLAG = re.compile(
    r"(is |applicant )?(minority|non ?white|afam|african american|black|hispanic|latino|female|woman)( flag)?"
)
_FEWEST_ROWS = 30  # a smaller reference would make every comparison inconclusive


def conventional_reference(candidate: CandidateColumn) -> str | None:
    """The conventional reference among a sensitive column's groups, if it is there.

    Any other is left unstated, since a run then also holds each group against the best-treated one.
    """
    if not isinstance(candidate.column, Levels):
        return None
    large = [group for group, rows in candidate.level_counts().items() if rows >= _FEWEST_ROWS]
    return next((group for group in large if _is_conventional(candidate, group)), None)


def _is_conventional(candidate: CandidateColumn, group: str) -> bool:
    if _PROTECTED_FLAG.fullmatch(vocabulary.words_of(candidate.name)) and group.casefold() in vocabulary.NO:
        return True
    if candidate.basis == "sex" and group.casefold() == "m":
        return True
    return _CONVENTIONAL.fullmatch(vocabulary.words_of(group)) is not None
