"""Comp's side of matching rows by their keys."""

from dataclasses import dataclass

import numpy as np

from ..._comp.account import account_of, row_counts
from ..._comp.session import Session
from ..._comp.study import Task
from ..._data.columns import MISSING, Column, Levels, Numbers
from ..._data.encoding import Encoding
from ..._data.names import match_key
from ..._data.sample import check_merges, is_constant, without_new_gaps
from ..._data.selection import RowSelection
from ..._errors import InputError, PeerError
from ..._limits import MAX_ROWS
from ..._protocol import messages as m
from ..._protocol.frames import MOST_ITEMS
from ..._report.record import Account, RowCounts
from ..._types import Bools, Ints
from ...parity._result import SMALL_GROUP


@dataclass(frozen=True)
class Match:
    training: dict[str, Column]  # the sensitive columns
    examined: dict[str, Column]  # the same in the held-out rows, if there are any
    counts: RowCounts
    account: Account
    at_ml: m.Matched


def match_rows(task: Task, session: Session) -> Match:
    scenario, table, data = task.scenario, task.table, task.scenario.data
    assert scenario.split is not None
    selection = RowSelection(table)
    own_filters = {name: labels for name, labels in data.only.items() if name in table}
    selection.keep_only(own_filters)
    everyone = _sensitive_columns(task)
    # Sorted by key, since the order of Comp's file could follow a sensitive value.
    by_key = table.positions_by_key(scenario.split.key, data.missing).sort_index()
    has_key = np.isin(np.arange(table.rows), by_key.to_numpy())
    keys = Numbers(scenario.split.key, np.where(has_key, 0.0, np.nan))
    selection.keep_complete([column.take(selection.eligible) for column in (keys, *everyone.values())])
    by_key = by_key[selection.used[by_key.to_numpy()]]
    if len(by_key) > MAX_ROWS:
        raise InputError(f"{table.origin} has {len(by_key):,} complete rows; the limit is {MAX_ROWS:,}.")
    _take(everyone, selection.positions)  # refuses before the ids go out: those of one group would name its members
    at_ml = _ask(task, session, tuple(by_key.index), list(own_filters))
    sent = np.asarray(by_key, np.int64)
    used, filtered, held_out = (_bits(each, len(sent)) for each in (at_ml.used, at_ml.filtered, at_ml.held_out))
    if not used.any() or (at_ml.own is not None) != task.trains:
        raise PeerError("ML's description of its rows does not fit the job.")
    training = _take(everyone, sent[used & ~held_out])
    examined = _take(everyone, sent[held_out]) if held_out.any() else training
    if unsent := table.rows - len(sent) - int((~selection.eligible).sum()):
        table.notes.append(
            f"{unsent:,} of Comp's rows lack a key or a sensitive value. ML's rows for them count as unmatched."
        )
    _add_ml_losses(selection, at_ml, sent, used, filtered)
    unmatched = {"unmatched_at_comp": len(sent) - at_ml.matched, "unmatched_at_ml": at_ml.rows - at_ml.matched}
    counts = row_counts(selection, int(held_out.sum())).model_copy(update={"read_by_ml": at_ml.rows, **unmatched})
    account = account_of(selection, everyone, training, at_ml.outcomes, scenario.parity)
    return Match(training, examined, counts, account, at_ml)


def _sensitive_columns(task: Task) -> dict[str, Column]:
    """Sums over a few gaps would give ML's rows away, so those rows are dropped even where gaps are a level."""
    data, table = task.scenario.data, task.table
    encoding = Encoding.of(data)
    left_to_ml = data.without(data.sensitive).merge
    check_merges(table, [name for name in data.merge if name not in left_to_ml], encoding)
    columns = {}
    for name in data.sensitive:
        column = encoding.read(table, name)
        levels = column if isinstance(column, Levels) else column.states
        if encoding.gaps_as_level and levels and 0 < levels.among([MISSING]).sum() < SMALL_GROUP:
            column = without_new_gaps(column, [level for level in levels.levels if match_key(level) != MISSING])
        columns[name] = column
    return columns


def _bits(packed: bytes, count: int) -> Bools:
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=count).astype(bool)


def _take(columns: dict[str, Column], rows: Ints) -> dict[str, Column]:
    if len(rows) < SMALL_GROUP:
        raise InputError(f"Only {len(rows)} rows can be used. Sums over fewer than {SMALL_GROUP} would give them away.")
    taken = {name: column.take(rows) for name, column in columns.items()}
    for name, column in taken.items():
        if is_constant(column):
            raise InputError(f"Column {name!r} has one value in all {len(rows):,} usable rows.")
    return taken


def _add_ml_losses(selection: RowSelection, at_ml: m.Matched, sent: Ints, used: Bools, filtered: Bools) -> None:
    rows = np.arange(len(selection.used))
    selection.used = np.isin(rows, sent[used])
    selection.eligible = selection.eligible & ~np.isin(rows, sent[filtered])
    if len(sent) > at_ml.matched:
        selection.reasons["ML has no row with the key"] = len(sent) - at_ml.matched
    selection.reasons |= {f"at ML, {reason}": count for reason, count in at_ml.reasons.items()}
    selection.missing |= at_ml.missing


def _ask(task: Task, session: Session, ids: tuple[str, ...], own_filters: list[str]) -> m.Matched:
    session.progress.step("Matching rows")
    session.offer_job()
    link = session.link
    scenario = task.scenario.for_ml(own_filters).model_dump_json().encode()
    link.send(m.Inquiry(scenario=scenario, ids=len(ids), trains=task.trains))
    for start in range(0, len(ids), MOST_ITEMS):
        link.send(m.Ids(keys=ids[start : start + MOST_ITEMS]))
    return link.receive(m.Matched)
