"""ML's side of matching rows: it learns which rows of its file Comp has, and puts them in Comp's order."""

from dataclasses import dataclass

import numpy as np

from ..._errors import InputError, Refusal
from ..._holder.rows import OfferedTable
from ..._protocol import messages as m
from ..._protocol.link import Link
from ..._scenario.settings import Scenario
from ..._tables.cells.id_lists import IdList
from ..._tables.cells.ids import could_be_rewritten, refuse_respelt
from ..._tables.cells.texts import Texts, as_texts
from ..._tables.table import Table
from ..._types import Bools, Ints
from .intersection import shared_ids
from .pieces import joined

_KINDS: tuple[m.IdKind, ...] = ("usable", "incomplete", "filtered")


@dataclass(frozen=True)
class MatchedTable:
    offered: OfferedTable
    ids: Texts  # of Comp's usable rows and then its incomplete ones; with private matching, only those that ML has

    def ids_at(self, positions: Ints) -> Texts:
        """The ids of these rows of the offered table."""
        return self.ids.filter(np.isin(self.offered.offered, positions, kind="table"))


def match_table(link: Link, inquiry: m.Inquiry, table: Table, scenario: Scenario) -> MatchedTable:
    assert scenario.split is not None
    own, own_rows = table.ids(scenario.split.key, scenario.data.missing)
    if not len(own):
        raise Refusal("no row of its file has a key.")
    by_kind = _private_ids(link, own) if scenario.split.match == "private" else _plain_ids(link, inquiry)
    usable, incomplete, filtered = (by_kind.get(kind, as_texts([])) for kind in _KINDS)
    theirs = IdList(joined([usable, incomplete, filtered]))
    if theirs.has_repeats():
        raise Refusal("Comp sent an id twice.")  # one row, thirty times over, would pass for thirty
    places, filtered_places = np.split(own.positions_of(theirs), [len(usable) + len(incomplete)])
    found = places >= 0
    if not found[: len(usable)].all():
        _refuse_respelt(own.texts, usable, places[: len(usable)], table.origin)
    if not (usable_count := int(found[: len(usable)].sum())):
        raise Refusal("no key in its file matches one of Comp's.")
    positions = own_rows[places[found]]
    order = np.concatenate([positions, np.flatnonzero(~_marked(positions, table.rows))])
    is_filtered = _marked(own_rows[filtered_places[filtered_places >= 0]], table.rows)[order]
    offered = np.where(found, np.cumsum(found) - 1, -1)
    is_usable = np.arange(table.rows) < usable_count
    return MatchedTable(OfferedTable(table.take(order), offered, is_usable, is_filtered), theirs.texts[: len(places)])


def _marked(positions: Ints, count: int) -> Bools:
    marks = np.zeros(count, dtype=bool)
    marks[positions] = True
    return marks


def _private_ids(link: Link, own: IdList) -> dict[m.IdKind, Texts]:
    return {kind: as_texts(ids) for kind, ids in shared_ids(link, own.texts.to_pylist()).items()}


def _plain_ids(link: Link, inquiry: m.Inquiry) -> dict[m.IdKind, Texts]:
    by_kind = {}
    for kind, announced in inquiry.ids.items():
        pieces, received = [], 0
        while received < announced:
            pieces.append(as_texts(link.receive(m.Ids).keys))
            received += len(pieces[-1])
        by_kind[kind] = joined(pieces)
    return by_kind


def _refuse_respelt(own: Texts, theirs: Texts, places: Ints, origin: str) -> None:
    """`places` has the position of each of Comp's ids among ML's own, or −1."""
    found = places >= 0
    own_suspects = own.filter(~_marked(places[found], len(own)) | could_be_rewritten(own))
    their_suspects = theirs.filter(~found | could_be_rewritten(theirs))
    try:
        refuse_respelt(set(own_suspects.to_pylist()), set(their_suspects.to_pylist()), origin)
    except InputError as error:
        raise Refusal("the two files seem to write their keys differently.", f"In detail, {error}") from error
