"""Comp's side of matching rows by their ids."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..._errors import InputError, PeerError
from ..._limits import MAX_ROWS
from ..._protocol import messages as m
from ..._protocol.link import expect
from ..._scenario.settings import Scenario
from ..._session.session import Session
from ..._sums.comp import RowOffer, RowReply
from ..._tables.cells.id_lists import IdList
from ..._tables.cells.texts import Texts, as_texts
from ..._types import Ints
from .intersection import library, offer_ids
from .pieces import in_pieces, joined

_LOW_SHARE = 0.9  # of the shorter list of ids


@dataclass(frozen=True)
class _RowsOfKind:
    ids: Texts
    positions: Ints  # in Comp's table

    def __len__(self) -> int:
        return len(self.positions)


RowsById = Mapping[m.IdKind, _RowsOfKind]


def match_rows(session: Session, scenario: Scenario, rows: RowOffer) -> tuple[m.Matched, RowReply]:
    """Offers Comp's ids. ML needs the kind of each, to tell the rows that were lost from those that were filtered."""
    assert scenario.split is not None
    table, private = rows.table, scenario.split.match == "private"
    by_id = _by_kind(rows, *table.ids(scenario.split.key, scenario.data.missing))
    if not 0 < (offered := len(by_id["usable"])) <= MAX_ROWS:
        raise InputError(f"{table.origin} has {offered:,} complete rows with a key; there must be 1 to {MAX_ROWS:,}.")
    inquiry = m.Inquiry(
        scenario=scenario.for_ml(rows.filters, rows.segments).model_dump_json().encode(),
        ids={kind: len(each) for kind, each in by_id.items() if len(each)},
        tests=rows.tests_follow,
    )
    session.progress.step("Matching rows")
    matched, positions = (_ask_privately if private else _ask)(session, inquiry, by_id)
    keyless = int((rows.eligible & rows.complete).sum()) - offered
    reasons = {"a value is missing": keyless, "ML has no row with the key": offered - matched.matched}
    reasons |= {f"at ML, {reason}": count for reason, count in matched.facts.reasons.items()}
    at_comp = {
        "reasons": {reason: count for reason, count in reasons.items() if count},
        "missing": matched.facts.missing | ({scenario.split.key: keyless} if keyless else {}),
        "unoffered": max(0, matched.facts.unoffered - keyless),  # those are among Comp's lost rows already
    }
    notes = list(matched.notes)
    if unusable := int(rows.eligible.sum()) - offered:
        notes.append(
            f"{unusable:,} of Comp's rows lack a key or a sensitive value. ML's rows for them count as unmatched."
        )
    counts: dict[str, int | float] = {
        "read_by_ml": matched.rows,
        "unmatched_at_comp": offered - matched.matched,
        "unmatched_at_ml": matched.rows - matched.matched,
    }
    if private:
        counts["matched_share"] = round(matched.matched / offered, 4)
    warnings = _few_matched(offered, matched) if private else []
    return matched, RowReply(
        positions, matched.facts.model_copy(update=at_comp), notes, matched.digest, counts, warnings
    )


def _by_kind(rows: RowOffer, ids: IdList, positions: Ints) -> RowsById:
    """Each kind is sorted by id, since the order of Comp's file could follow a sensitive value."""
    order = ids.order()
    eligible, complete = rows.eligible[positions[order]], rows.complete[positions[order]]
    places: dict[m.IdKind, Ints] = {
        "usable": order[eligible & complete],
        "incomplete": order[eligible & ~complete],
        "filtered": order[~eligible],
    }
    return {kind: _RowsOfKind(ids.texts.take(each), positions[each]) for kind, each in places.items()}


def _ask(session: Session, inquiry: m.Inquiry, by_id: RowsById) -> tuple[m.Matched, Ints]:
    """ML's answer, and the rows of Comp's table that it speaks of."""
    session.offer_job()
    session.link.send(inquiry)
    for kind in inquiry.ids:
        for piece in in_pieces(by_id[kind].ids):
            session.link.send(m.Ids(keys=piece))
    return session.link.receive(m.Matched), _offered_positions(by_id)


def _offered_positions(by_id: RowsById) -> Ints:
    return np.concatenate([by_id["usable"].positions, by_id["incomplete"].positions])


def _ask_privately(session: Session, inquiry: m.Inquiry, by_id: RowsById) -> tuple[m.Matched, Ints]:
    """The same by private set intersection, where ML speaks only of the rows that both have."""
    library()
    session.offer_job()
    link, shared = session.link, list[Texts]()
    link.send(inquiry)
    with session.timing("matching"):
        ids = {kind: by_id[kind].ids.to_pylist() for kind in inquiry.ids}
        offer_ids(link, ids, session.progress.step, session.progress.advance)
        while isinstance(answer := link.next_message(), m.SharedIds):
            shared.append(as_texts(answer.keys))
    named = IdList(joined(shared))
    places = IdList(joined([by_id["usable"].ids, by_id["incomplete"].ids])).positions_of(named)
    if (places < 0).any() or named.has_repeats():
        raise PeerError("ML named ids that Comp did not offer.")
    return expect(answer, m.Matched), _offered_positions(by_id)[places]


def _few_matched(offered: int, matched: m.Matched) -> list[str]:
    if matched.matched >= _LOW_SHARE * min(offered, matched.rows):
        return []
    return [
        f"Private matching found only {matched.matched / offered:.0%} of Comp's ids and "
        f"{matched.matched / matched.rows:.0%} of ML's. "
        "It cannot tell ids that the two files write differently from people that one file lacks."
    ]
