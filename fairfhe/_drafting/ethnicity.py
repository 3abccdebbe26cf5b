"""Race and ethnicity as one feature, whose reference is non-Hispanic White.

Apart, each reference would hold the other's minority, and both gaps would look smaller than they are.
"""

from collections.abc import Sequence
from itertools import product

from .._stats.labels import CROSSING, is_joint, is_non_answer
from .._tables.columns import Column, Levels
from .._tables.table import Table
from . import vocabulary
from .plan import CandidateColumn
from .reference import conventional_reference

_NAME = "race and ethnicity"
_REFERENCE, _HISPANIC, _JOINT, _UNKNOWN = "Non-Hispanic White", "Hispanic or Latino", "Joint", "Not available"


def with_race_and_ethnicity_joined(table: Table, sensitive: Sequence[CandidateColumn]) -> list[CandidateColumn]:
    """The sensitive columns, with one in place of a race that has White and an ethnicity that has not Hispanic."""
    references = {c: group for c in sensitive if c.basis == vocabulary.RACE and (group := conventional_reference(c))}
    race = next((c for c, group in references.items() if vocabulary.words_of(group) in ("white", "caucasian")), None)
    ethnicity = next(
        (c for c, group in references.items() if c is not race and _tells_who_is_hispanic(c.name, group)), None
    )
    if race is None or ethnicity is None or _NAME in table:
        return list(sensitive)
    parts = [race, ethnicity]
    joined = CandidateColumn(_NAME, _crossing(parts, [part.column for part in parts]), basis=race.basis, parts=parts)
    # A run crosses the whole file, so rows that the draft has set aside may hold further combinations.
    for cell in _crossing(parts, [table.column(part.name, categorical=True) for part in parts]).levels:
        of_race, _, of_ethnicity = cell.rpartition(CROSSING)
        group = _group(of_race, of_ethnicity, references[race], references[ethnicity])
        joined.merge.setdefault(group, []).append(cell)
    if _REFERENCE not in joined.level_counts():
        return list(sensitive)
    joined.baseline = _REFERENCE
    for part in parts:
        part.left_out, part.cautioned, part.baseline = f"it is part of {_NAME!r}", True, None
    return [joined if column is race else column for column in sensitive if column is not ethnicity]


def _tells_who_is_hispanic(name: str, reference: str) -> bool:
    return vocabulary.mentions(f"{name} {reference}", "hispanic|latino") and not vocabulary.mentions(reference, "white")


def _crossing(parts: Sequence[CandidateColumn], columns: Sequence[Column | None]) -> Levels:
    """The combinations that occur, under the names that a run gives them."""
    one, other = (
        column.with_missing_as_level().merged(part.merge)
        for part, column in zip(parts, columns, strict=True)
        if isinstance(column, Levels)
    )
    cells = list(map(CROSSING.join, product(one.levels, other.levels)))
    return Levels.of(_NAME, one.codes * len(other.levels) + other.codes, cells)


def _group(race: str, ethnicity: str, white: str, not_hispanic: str) -> str:
    """A minority race keeps its Hispanic members. All other Hispanic applicants are one group."""
    if race != white and not (is_non_answer(race) or is_joint(race)):
        return race
    if ethnicity != not_hispanic and vocabulary.is_known_group(ethnicity):
        return _HISPANIC
    if is_joint(race) or is_joint(ethnicity):
        return _JOINT
    return _REFERENCE if (race, ethnicity) == (white, not_hispanic) else _UNKNOWN
