"""ML's side of matching rows: it reads its file, holds the request to its policy, and only then describes the rows."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from ..._errors import InputError, Refusal
from ..._ml.half import Policy
from ..._protocol import messages as m
from ..._protocol.frames import MOST_ITEMS
from ..._protocol.link import Link
from ..._scenario.settings import Scenario
from ..._tables.cells.ids import refuse_respelt
from ..._tables.readers.files import read_table
from ..holdings import Holdings, hold_rows
from ..privacy.disclosure import named_columns, notes_for_comp, within_policy
from ..privacy.guard import Guard
from .intersection import shared_ids

_MOST_NOTES = 1000


class Reception:
    def __init__(self, link: Link, policy: Policy, inquiry: m.Inquiry, method: str) -> None:
        self._link, self._policy, self._inquiry = link, policy, inquiry
        self.scenario = Scenario.model_validate_json(inquiry.scenario)
        self.named = named_columns(self.scenario)
        self.guard = Guard(policy, method, self.named, inquiry.scenario)

    def receive(self) -> Holdings:
        policy = self._policy
        if policy.data is None:
            raise Refusal(
                "this audit has split data, and ML has no file. Set split.ml_path, or start `fairfhe ml` with --data."
            )
        if self._inquiry.tests and policy.test_data is None:
            raise Refusal(
                "this audit has a test_path, and ML has no test file. Set split.ml_test_path, or start `fairfhe ml` "
                "with --test-data."
            )
        holdings = self._match(policy.data, self._inquiry, None)
        if self._inquiry.tests and policy.test_data:
            return self._match(policy.test_data, self._link.receive(m.Inquiry), holdings)
        return holdings

    def _match(self, path: Path, inquiry: m.Inquiry, trained: Holdings | None) -> Holdings:
        scenario, limits, guard = self.scenario, self._policy.limits, self.guard
        assert scenario.split is not None
        table = within_policy(read_table(path), [scenario.split.key] if trained else self.named, limits)
        by_key = table.positions_by_key(scenario.split.key, scenario.data.missing)
        private = scenario.split.match == "private"
        if not len(by_key):
            raise Refusal("no row of its file has a key.")
        ids = shared_ids(self._link, by_key.index.tolist()) if private else self._plain_ids(inquiry)
        positions = np.asarray(by_key.reindex(ids), np.float64)
        matched = ~np.isnan(positions)
        if not matched.all():
            _refuse_respelt(by_key.index.tolist(), ids, table.origin)
        if not matched.any():
            raise Refusal("no key in its file matches one of Comp's.")
        guard.require_rows(int(matched.sum()), testing=trained is not None)
        held = hold_rows(
            table, positions, scenario, limits.min_cell if limits else None, trains=inquiry.trains, trained=trained
        )
        guard.require_rows(int(held.used.sum()), testing=trained is not None)
        id_sets = [list(compress(ids, each)) for each in (held.used & ~held.held_out, held.held_out) if each.any()]
        for each in id_sets:
            guard.require_rows(len(each), testing=True)
        guard.admit(id_sets, more_rows=trained is not None)
        shared, kept = notes_for_comp(held.notes, table)
        for note in kept:
            self._policy.tell(f"ML's own note: {note}")
        for start in range(0, len(ids), MOST_ITEMS) if private else ():
            self._link.send(m.SharedIds(keys=tuple(ids[start : start + MOST_ITEMS])))
        self._link.send(
            held.description.model_copy(update={"notes": tuple(shared[:_MOST_NOTES]), "policy": guard.terms})
        )
        return held

    def _plain_ids(self, inquiry: m.Inquiry) -> list[str]:
        ids: list[str] = []
        while len(ids) < inquiry.ids:
            ids += self._link.receive(m.Ids).keys
        if len(set(ids)) < len(ids):  # one row, thirty times over, would pass for thirty
            raise Refusal("Comp sent an id twice.")
        return ids


def _refuse_respelt(own: Sequence[str], theirs: Sequence[str], origin: str) -> None:
    try:
        refuse_respelt(set(own), set(theirs), origin)
    except InputError as error:
        raise Refusal("the two files seem to write their keys differently.", f"In detail, {error}") from error
