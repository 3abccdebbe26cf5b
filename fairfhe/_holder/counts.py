"""What became of each of the holder's rows, as vectors. Their sums by group are all that Comp learns of it."""

from collections.abc import Collection
from functools import partial

import numpy as np

from .._design.rare import common_levels
from .._design.selection import RowSelection
from .._notes import ON_PURPOSE
from .._protocol.questions import CountFacts, Fate
from .._protocol.vectors import VectorName
from .._stats.blocks import LazyColumns
from .._sums.vectors import Answer, Vectors, indicators
from .._tables.columns import Levels
from .._types import Bools, Floats, Ints


def counts_of(
    file: RowSelection, training: Bools, outcomes: Levels | None, decisions: Levels | None, floor: int
) -> Answer:
    """The vectors have an entry for every row of the file. A label that under `floor` rows have gets none."""
    on_purpose = np.logical_or.reduce(
        [~file.passing, *(file.reasons[each] for each in file.reasons if each.code in ON_PURPOSE)]
    )
    fates = np.select([on_purpose, ~file.used, training], [Fate.FILTERED, Fate.LOST, Fate.TRAINING], Fate.TEST)
    outcome_labels, by_outcome = _by_label(VectorName.BY_OUTCOME, outcomes, fates, floor)
    decision_labels, by_decision = _by_label(VectorName.BY_DECISION, decisions, fates, floor)
    vectors = [
        Vectors(VectorName.FATES, indicators(fates, len(Fate))),
        _marks(VectorName.REASONS, file.reasons.values(), len(fates)),
        _marks(VectorName.LACKING, file.lacking.values(), len(fates)),
        by_outcome,
        by_decision,
    ]
    facts = CountFacts(
        reasons=tuple(file.reasons), lacking=tuple(file.lacking), outcomes=outcome_labels, decisions=decision_labels
    )
    return Answer(facts, [each for each in vectors if each.matrix.shape[1]])


def _marks(name: VectorName, sets: Collection[Bools], rows: int) -> Vectors:
    return Vectors(name, LazyColumns(rows, [partial(_as_numbers, marks) for marks in sets]))


def _as_numbers(marks: Bools, rows: slice) -> Floats:
    return marks[rows].astype(float)


def _by_label(name: VectorName, column: Levels | None, fates: Ints, floor: int) -> tuple[tuple[str, ...], Vectors]:
    """The labels, and a vector for each label and fate."""
    if column is None:
        return (), _marks(name, [], len(fates))
    column = column.with_missing_as_level()
    named = Levels.of(
        column.name, np.where(column.among(common_levels(column, floor)), column.codes, -1), column.levels
    )
    codes = np.where(named.present, named.codes * len(Fate) + fates, -1)
    return named.levels, Vectors(name, indicators(codes, len(named.levels) * len(Fate)))
