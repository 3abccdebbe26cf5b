"""Comp's side of matching rows by their keys."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._design.encoding import Encoding
from ..._design.sample import check_merges, is_constant, without_new_gaps
from ..._design.selection import RowSelection
from ..._errors import InputError, PeerError
from ..._limits import MAX_ROWS
from ..._protocol import messages as m
from ..._protocol.frames import MOST_ITEMS
from ..._protocol.link import expect
from ..._report.record import LeftOut, RowCounts
from ..._rows.losses import account_of, row_counts
from ..._rows.study import Task
from ..._scenario.settings import Data
from ..._session.session import Session
from ..._stats.parity_result import SMALL_GROUP
from ..._tables.columns import MISSING, Column, Levels, Numbers
from ..._tables.names import match_key
from ..._tables.table import Table
from ..._types import Bools, Ints
from .intersection import library, offer_ids

_LOW_SHARE = 0.9  # of the shorter list of ids
_FEW = "Private matching found only"


@dataclass(frozen=True)
class Match:
    training: dict[str, Column]  # the sensitive columns
    examined: dict[str, Column]  # the same in the test rows, if there are any
    counts: RowCounts
    test_rows: RowCounts | None
    account: LeftOut
    at_ml: m.Matched
    digests: dict[str, str]


def match_rows(task: Task, session: Session) -> Match:
    check_merges(task.table, _own_merges(task), Encoding.of(task.scenario.data))
    match = _match(task, session, task.table, None)
    if task.test_table is None:
        return match
    test = _match(task, session, task.test_table, match.training)
    digests = match.digests | {"test_sha256": task.test_table.digest, "ml_test_sha256": test.at_ml.digest}
    warnings = [
        *match.account.warnings,
        *(f"Among the test rows: {each}" for each in test.account.warnings if each.startswith(_FEW)),
    ]
    account = match.account.model_copy(update={"warnings": warnings})
    return replace(match, account=account, examined=test.examined, test_rows=test.counts, digests=digests)


def _match(task: Task, session: Session, table: Table, trained: dict[str, Column] | None) -> Match:
    """Of one of Comp's files. For its test file, `trained` are the columns that came of the other."""
    scenario, data = task.scenario, task.scenario.data
    assert scenario.split is not None
    selection = RowSelection(table)
    own_filters = {name: labels for name, labels in data.only.items() if name in table}
    selection.keep_only(own_filters)
    everyone = _sensitive_columns(table, data, trained)
    # Sorted by key, since the order of Comp's file could follow a sensitive value.
    by_key = table.positions_by_key(scenario.split.key, data.missing).sort_index()
    by_key = by_key.iloc[np.argsort(by_key.index.str.len(), kind="stable")]  # 9 before 10
    has_key = np.isin(np.arange(table.rows), by_key.to_numpy())
    keys = Numbers(scenario.split.key, np.where(has_key, 0.0, np.nan))
    selection.keep_complete([column.take(selection.eligible) for column in (keys, *everyone.values())])
    by_key = by_key[selection.used[by_key.to_numpy()]]
    if len(by_key) > MAX_ROWS:
        raise InputError(f"{table.origin} has {len(by_key):,} complete rows; the limit is {MAX_ROWS:,}.")
    _take(everyone, selection.positions)  # refuses before the ids go out: those of one group would name its members
    inquiry = m.Inquiry(
        scenario=scenario.for_ml(list(own_filters)).model_dump_json().encode(),
        ids=len(by_key),
        trains=task.trains and not trained,
        tests=bool(task.test_table and not trained),
    )
    offered = len(by_key)
    session.progress.step("Matching rows")
    if scenario.split.match == "private":
        at_ml, by_key = _ask_privately(session, inquiry, by_key)
    else:
        at_ml = _ask(session, inquiry, tuple(by_key.index))
    sent = np.asarray(by_key, np.int64)
    used, filtered, held_out = (_bits(each, len(sent)) for each in (at_ml.used, at_ml.filtered, at_ml.held_out))
    if not used.any() or (at_ml.own is not None) != inquiry.trains:
        raise PeerError("ML's description of its rows does not fit the job.")
    training = _take(everyone, sent[used & ~held_out])
    examined = _take(everyone, sent[held_out]) if held_out.any() else training
    if unsent := table.rows - offered - int((~selection.eligible).sum()):
        table.notes.append(
            f"{unsent:,} of Comp's rows lack a key or a sensitive value. ML's rows for them count as unmatched."
        )
    if offered > at_ml.matched:
        selection.reasons["ML has no row with the key"] = offered - at_ml.matched
    _add_ml_losses(selection, at_ml, sent, used, filtered)
    unmatched = {"unmatched_at_comp": offered - at_ml.matched, "unmatched_at_ml": at_ml.rows - at_ml.matched}
    aside = int(held_out.sum())
    counts = row_counts(selection, aside).model_copy(update={"read_by_ml": at_ml.rows, **unmatched})
    test_rows = RowCounts(read=aside, used=aside, dropped=0) if aside else None
    account = account_of(selection, everyone, training, at_ml.outcomes, scenario.parity)
    if scenario.split.match == "private":
        counts = counts.model_copy(update={"matched_share": round(at_ml.matched / offered, 4)})
        account = account.model_copy(update={"warnings": [*_few_matched(offered, at_ml), *account.warnings]})
    digests = {"sha256": table.digest, "ml_sha256": at_ml.digest}
    return Match(training, examined, counts, test_rows, account, at_ml, digests)


def _own_merges(task: Task) -> list[str]:
    data = task.scenario.data
    return [name for name in data.merge if name not in data.without(data.sensitive).merge]


def _sensitive_columns(table: Table, data: Data, trained: dict[str, Column] | None) -> dict[str, Column]:
    """Sums over a few gaps would give ML's rows away, so those rows are dropped even where gaps are a level."""
    encoding = Encoding.of(data)
    columns = {}
    for name in data.sensitive:
        column = encoding.read(table, name, categorical=isinstance(trained[name], Levels) if trained else None)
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
    selection.reasons |= {f"at ML, {reason}": count for reason, count in at_ml.reasons.items()}
    selection.missing |= at_ml.missing


def _ask(session: Session, inquiry: m.Inquiry, ids: tuple[str, ...]) -> m.Matched:
    session.offer_job()
    session.link.send(inquiry)
    for start in range(0, len(ids), MOST_ITEMS):
        session.link.send(m.Ids(keys=ids[start : start + MOST_ITEMS]))
    return session.link.receive(m.Matched)


def _ask_privately(
    session: Session, inquiry: m.Inquiry, by_key: "pd.Series[int]"
) -> tuple[m.Matched, "pd.Series[int]"]:
    """With those of Comp's rows that ML has too."""
    library()
    session.offer_job()
    link, shared = session.link, list[str]()
    link.send(inquiry)
    with session.timing("matching"):
        offer_ids(link, by_key.index.tolist(), session.progress.step, session.progress.advance)
        while isinstance(answer := link.next_message(), m.SharedIds):
            shared += answer.keys
    places = by_key.index.get_indexer(pd.Index(shared))
    if (places < 0).any() or len(set(shared)) < len(shared):
        raise PeerError("ML named ids that Comp did not offer.")
    return expect(answer, m.Matched), by_key.iloc[places]


def _few_matched(offered: int, at_ml: m.Matched) -> list[str]:
    if at_ml.matched >= _LOW_SHARE * min(offered, at_ml.rows):
        return []
    return [
        f"{_FEW} {at_ml.matched / offered:.0%} of Comp's ids and {at_ml.matched / at_ml.rows:.0%} of ML's. "
        "It cannot tell ids that the two files write differently from people that one file lacks."
    ]
