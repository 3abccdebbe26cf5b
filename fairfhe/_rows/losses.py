"""The rows that were left out, and why, by group and by outcome."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .._design.selection import RowSelection, label_counts
from .._evidence.comp.grouping import groups_of
from .._evidence.comp.membership import as_compared
from .._protocol.questions import LabelCount
from .._report.record import LeftOut, Loss, RowCounts
from .._scenario.settings import Parity
from .._stats.parity_result import SMALL_GROUP
from .._sums.comp import RowReply
from .._tables.columns import MISSING, Column, Levels

_LARGE_LOSS = 0.1  # of the eligible rows
_UNEVEN_LOSS = 0.05  # between the shares of two groups
_CLEAR = 3.0  # standard errors, which that difference must reach too


def row_counts(selection: RowSelection, held_out: int = 0) -> RowCounts:
    read, used = len(selection.used), int(selection.used.sum())
    counts = RowCounts(read=read, used=used - held_out, dropped=read - used)
    return counts.model_copy(update={"held_out": held_out}) if held_out else counts


def left_out_of(
    selection: RowSelection,
    reply: RowReply,
    everyone: Mapping[str, Column],
    used: Mapping[str, Column],
    settings: Parity,
) -> LeftOut:
    """`everyone` has the sensitive columns over all rows, and `used` over those that decide the groups."""
    by_group = {}
    for name, column in everyone.items():
        groups = groups_of(as_compared(column, used[name], settings), used[name], settings).astype("category")
        labels = Levels.of(name, np.asarray(groups.cat.codes, np.int64), list(map(str, groups.cat.categories)))
        by_group[name] = _records(label_counts(labels, selection.eligible, selection.used))
    by_outcome, by_decision = _records(reply.facts.outcomes), _records(reply.facts.decisions)
    warnings = list(reply.warnings)
    eligible = int(selection.eligible.sum()) + reply.facts.unoffered
    lost = eligible - int(selection.used.sum())
    if lost > _LARGE_LOSS * eligible:
        warnings.append(f"{lost / eligible:.0%} of the eligible rows were lost, and the rest may not stand for them.")
        if reply.facts.unoffered:
            warnings[-1] += f" {reply.facts.unoffered:,} of them are only in ML's file, and so have no group."
    for name, each in (*by_group.items(), ("the outcome", by_outcome), ("the decision", by_decision)):
        warnings += _uneven(name, each)
    return LeftOut(
        reasons=selection.reasons,
        missing=selection.missing,
        by_group=by_group,
        by_outcome=by_outcome,
        by_decision=by_decision,
        only_at_ml=reply.facts.unoffered,
        warnings=warnings,
    )


def _records(counts: Iterable[LabelCount]) -> list[Loss]:
    return [Loss(**dict(each)) for each in counts]


def _uneven(name: str, each: Sequence[Loss]) -> list[str]:
    comparable = [loss for loss in each if loss.eligible >= SMALL_GROUP and loss.label != MISSING]
    if len(comparable) < 2:
        return []
    largest = max(comparable, key=lambda loss: loss.eligible)
    uneven = [f"{loss.lost_share:.0%} of {loss.label}" for loss in comparable if _differs(loss, largest)]
    if not uneven:
        return []
    return [
        f"Rows were lost unevenly by {name}: {', '.join(uneven)}, against {largest.lost_share:.0%} of {largest.label}."
    ]


def _differs(loss: Loss, other: Loss) -> bool:
    pooled = (loss.lost + other.lost) / (loss.eligible + other.eligible)
    error = np.sqrt(pooled * (1 - pooled) * (1 / loss.eligible + 1 / other.eligible))
    return bool(abs(loss.lost_share - other.lost_share) > max(_UNEVEN_LOSS, _CLEAR * error))
