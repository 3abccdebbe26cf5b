"""ML's side of matching rows: it learns which rows of its file Comp has, and puts them in Comp's order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..._errors import InputError, Refusal
from ..._holder.rows import OfferedTable
from ..._protocol import messages as m
from ..._protocol.link import Link
from ..._scenario.settings import Scenario
from ..._tables.cells.ids import refuse_respelt
from ..._tables.table import Table
from ..._types import Ints
from .intersection import shared_ids


@dataclass(frozen=True)
class MatchedTable:
    offered: OfferedTable
    ids: list[str]  # of Comp's usable rows and then its incomplete ones; with private matching, only those that ML has

    def ids_at(self, positions: Ints) -> list[str]:
        """The ids of these rows of the offered table."""
        places = np.flatnonzero(np.isin(self.offered.offered, positions, kind="table"))
        return [self.ids[place] for place in places.tolist()]


def match_table(link: Link, inquiry: m.Inquiry, table: Table, scenario: Scenario) -> MatchedTable:
    assert scenario.split is not None
    by_id = table.positions_by_key(scenario.split.key, scenario.data.missing)
    if not len(by_id):
        raise Refusal("no row of its file has a key.")
    private = scenario.split.match == "private"
    theirs = shared_ids(link, by_id.index.tolist()) if private else _plain_ids(link, inquiry)
    if len(set().union(*theirs.values())) < sum(map(len, theirs.values())):
        raise Refusal("Comp sent an id twice.")  # one row, thirty times over, would pass for thirty
    usable = theirs.get("usable", [])
    ids = [*usable, *theirs.get("incomplete", [])]
    positions = by_id.reindex(ids).fillna(-1).to_numpy(np.int64)
    found = positions >= 0
    if not found[: len(usable)].all():
        _refuse_respelt(by_id.index.tolist(), usable, table.origin)
    if not (usable_count := int(found[: len(usable)].sum())):
        raise Refusal("no key in its file matches one of Comp's.")
    rows = np.arange(table.rows)
    order = np.concatenate([positions[found], np.setdiff1d(rows, positions[found], assume_unique=True)])
    filtered = np.isin(order, by_id.reindex(theirs.get("filtered", [])).dropna())
    offered = np.where(found, np.cumsum(found) - 1, -1)
    return MatchedTable(OfferedTable(table.take(order), offered, rows < usable_count, filtered), ids)


def _plain_ids(link: Link, inquiry: m.Inquiry) -> Mapping[m.IdKind, list[str]]:
    by_kind: dict[m.IdKind, list[str]] = {kind: [] for kind in inquiry.ids}
    for kind, ids in by_kind.items():
        while len(ids) < inquiry.ids[kind]:
            ids += link.receive(m.Ids).keys
    return by_kind


def _refuse_respelt(own: Sequence[str], theirs: Sequence[str], origin: str) -> None:
    try:
        refuse_respelt(set(own), set(theirs), origin)
    except InputError as error:
        raise Refusal("the two files seem to write their keys differently.", f"In detail, {error}") from error
