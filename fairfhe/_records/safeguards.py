"""The part of report.json for a data protection officer: what each side held and received, and what was kept."""

from collections.abc import Iterable, Sequence
from typing import Literal

from .base import Record

Content = Literal["settings", "public keys", "ciphertexts", "hashed ids", "blinded ids", "summaries", "requests"]
Kept = Literal["report", "models", "matched files"]


class Received(Record):
    """The messages of one type that reached one side."""

    message: str
    content: Content
    count: int
    bytes: int


class Safeguards(Record):
    """The record of what each side held and received.

    Only the columns that the job reads are named. Comp cannot know what else ML's file holds.
    """

    comp_columns: list[str]
    other_comp_columns: int
    ml_columns: list[str]
    to_ml: list[Received]
    to_comp: list[Received]
    kept: list[Kept]  # by Comp


def added_up(received: Iterable[Received]) -> list[Received]:
    """One entry for each type of message, in the order in which they first came."""
    totals: dict[str, Received] = {}
    for each in received:
        if earlier := totals.get(each.message):
            each = each.model_copy(update={"count": earlier.count + each.count, "bytes": earlier.bytes + each.bytes})
        totals[each.message] = each
    return list(totals.values())


def joined_safeguards(parts: Sequence[Safeguards], names_people: bool) -> Safeguards:
    """The record of several jobs on the same files, which make one report. `names_people` if it has files.xlsx."""
    own = list(dict.fromkeys(name for part in parts for name in part.comp_columns))
    kept: list[Kept] = [each for part in parts for each in part.kept]
    if names_people:
        kept.append("matched files")
    return Safeguards(
        comp_columns=own,
        other_comp_columns=len(parts[0].comp_columns) + parts[0].other_comp_columns - len(own),
        ml_columns=list(dict.fromkeys(name for part in parts for name in part.ml_columns)),
        to_ml=added_up(each for part in parts for each in part.to_ml),
        to_comp=added_up(each for part in parts for each in part.to_comp),
        kept=list(dict.fromkeys(kept)),
    )
