"""Ids that a spreadsheet has rewritten. They would leave an audit of the other rows, which are no fair sample."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NoReturn

from ..._errors import InputError
from ..._types import Bools
from .texts import Texts, matching_whole

_KEPT_DIGITS = 15  # a spreadsheet's precision
_LEAST_SHORTENED_EXPONENT = 11  # a spreadsheet shortens numbers of 12 digits or more
_LARGEST_EXACT_FLOAT = 2**53
_TOO_MANY_FOR_CHANCE = 10  # ids that all end in 0: one chance in ten billion
_LONG = re.compile(rf"[1-9][0-9]{{{_KEPT_DIGITS},99}}")
# A decimal mark or a plus tells these from a hexadecimal id such as 1e53.
_SCIENTIFIC = re.compile(r"-?[1-9](?:(?P<fraction>[.,][0-9]+)[eE]\+?|[eE]\+)(?P<exponent>[0-9]{1,3})")
_EXPORT_AGAIN = "Export the table again from its source, with the keys as text."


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


def could_be_rewritten(ids: Texts) -> Bools:
    """Which ids are long or round. Of the ids that both files have, `refuse_respelt` needs only these."""
    return matching_whole(ids, rf"{_LONG.pattern}|-?[1-9]0*")


def refuse_respelt(own: set[str], theirs: set[str], origin: str) -> None:
    """Refuses ids that the two files spell differently.

    `own` is the ids in ML's file, which `origin` names, and `theirs` is Comp's.
    """
    for ids, others, name, other_name in ((own, theirs, origin, "Comp's file"), (theirs, own, "Comp's file", origin)):
        if others - ids:
            _refuse_unmatched_scientific(ids, others, name)
            _refuse_rounded(ids, others, name, other_name)
    unmatched = {_bare(key): key for key in sorted(theirs - own)}
    for key in sorted(own - theirs):
        if _bare(key) in unmatched:
            raise InputError(
                f"key {key!r} in {origin} differs from Comp's {unmatched[_bare(key)]!r} only in leading zeros, "
                "letter case or separators. Write the keys alike in both files."
            )


def _bare(key: str) -> str:
    return re.sub(r"[,.' ]", "", key.casefold()).lstrip("0")


def _refuse_unmatched_scientific(ids: set[str], others: set[str], origin: str) -> None:
    for key in sorted(ids - others):
        if found := _SCIENTIFIC.fullmatch(key):
            # R writes 100000 as 1e+05, losing nothing. That matters only if the other file has it in full.
            exact = not found["fraction"] and int(found["exponent"]) < _LEAST_SHORTENED_EXPONENT
            if not exact or str(int(float(key))) in others:
                _refuse_scientific(key, origin)


def _refuse_scientific(key: str, origin: str) -> NoReturn:
    raise InputError(
        f"key {key!r} in {origin} is in scientific notation, as a spreadsheet writes a long number, "
        f"so its row cannot be matched. {_EXPORT_AGAIN}"
    )


def _refuse_rounded(ids: set[str], others: set[str], origin: str, other_origin: str) -> None:
    long_ids = set(filter(_LONG.fullmatch, ids))
    if not long_ids or _are_consecutive(long_ids):
        return
    sources = {rounded: key for key in sorted(filter(_LONG.fullmatch, others - ids)) for rounded in _roundings(key)}
    suspects = sources.keys() & long_ids
    # A rounded id can be another person's in the other file. It takes many round ids to tell that from a true match.
    if len(long_ids) < _TOO_MANY_FOR_CHANCE or not all(key.endswith("0") for key in long_ids):
        suspects -= others
    if suspects:
        key = min(suspects)
        raise InputError(
            f"key {key!r} in {origin} is {sources[key]!r} in {other_origin}, rounded as by a spreadsheet, "
            f"which keeps {_KEPT_DIGITS} digits. {_EXPORT_AGAIN}"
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
