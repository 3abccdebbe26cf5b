"""Comp's side of matching rows by their keys."""

from dataclasses import dataclass

import numpy as np

from ..._comp.session import Session
from ..._comp.study import Task
from ..._data.columns import Column
from ..._data.sample import check_merges, complete_rows, is_constant, merged
from ..._errors import InputError, PeerError
from ..._limits import MAX_ROWS
from ..._protocol import messages as m
from ..._protocol.frames import MOST_ITEMS
from ..._report.record import RowCounts
from ...parity._result import SMALL_GROUP


@dataclass(frozen=True)
class Match:
    sensitive: dict[str, Column]  # in the rows that both sides use
    counts: RowCounts
    notes: list[str]
    at_ml: m.Matched


def match_rows(task: Task, session: Session) -> Match:
    scenario, table, data = task.scenario, task.table, task.scenario.data
    assert scenario.split is not None
    left_to_ml = data.without(data.sensitive).merge
    check_merges(table, {name: new for name, new in data.merge.items() if name not in left_to_ml}, data.missing)
    columns = merged(table.columns(data.sensitive, data.missing, data.declared_categorical), data.merge)
    # Sorted by key, since the order of Comp's file could follow a sensitive value.
    positions = table.positions_by_key(scenario.split.key, data.missing).sort_index()
    positions = positions[complete_rows(columns, table.origin)[positions.to_numpy()]]
    if not 0 < len(positions) <= MAX_ROWS:
        raise InputError(f"{table.origin} has {len(positions):,} complete rows; the limit is {MAX_ROWS:,}.")
    at_ml = _ask(task, session, tuple(positions.index))
    used = np.unpackbits(np.frombuffer(at_ml.used, np.uint8), count=len(positions)).astype(bool)
    rows = int(used.sum())
    if not rows or (at_ml.own is not None) != task.trains:
        raise PeerError("ML's description of its rows does not fit the job.")
    if rows < SMALL_GROUP:
        raise InputError(f"Only {rows} rows match. Sums over fewer than {SMALL_GROUP} would give them away.")
    sensitive = {column.name: column.take(positions.to_numpy()[used]) for column in columns}
    for name, column in sensitive.items():
        if is_constant(column):
            raise InputError(f"Column {name!r} has one value in all {rows:,} matched rows.")
    notes = [*table.notes, *at_ml.notes]
    if unsent := table.rows - len(positions):
        notes.append(
            f"{unsent:,} of Comp's rows lack a key or a sensitive value. ML's rows for them count as unmatched."
        )
    counts = RowCounts(
        read=table.rows,
        used=rows,
        dropped=table.rows - rows,
        read_by_ml=at_ml.rows,
        unmatched_at_comp=len(positions) - at_ml.matched,
        unmatched_at_ml=at_ml.rows - at_ml.matched,
    )
    return Match(sensitive, counts, notes, at_ml)


def _ask(task: Task, session: Session, ids: tuple[str, ...]) -> m.Matched:
    session.progress.step("Matching rows")
    session.offer_job()
    link = session.link
    link.send(m.Inquiry(scenario=task.scenario.for_ml().model_dump_json().encode(), ids=len(ids), trains=task.trains))
    for start in range(0, len(ids), MOST_ITEMS):
        link.send(m.Ids(keys=ids[start : start + MOST_ITEMS]))
    return link.receive(m.Matched)
