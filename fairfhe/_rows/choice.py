"""The rows of a job. Comp offers those that pass its filters, and the holder says which of them it can use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._design.releasing import release_cells
from .._design.sample import is_constant
from .._design.segments import read_segments
from .._design.selection import RowSelection
from .._errors import InputError, PeerError
from .._evidence.comp.membership import Membership, membership_of
from .._report.record import LeftOut, RowCounts
from .._scenario.settings import Scenario
from .._sums.comp import RowOffer, RowReply, SumSource
from .._tables.columns import Column, Levels
from .._tables.table import Table
from .._types import Bools, Ints
from .bisg import describe
from .losses import left_out_of, row_counts
from .sensitive import SensitiveColumns, read_sensitive


@dataclass(frozen=True)
class ChosenRows:
    scenario: Scenario
    training: dict[str, Column]  # the sensitive columns, in the holder's order
    examined: dict[str, Column]  # the same in the test rows, if there are any
    controlled: Bools  # the examined rows that have every control
    segments: dict[str, Levels]  # of the examined rows, for the columns that Comp holds
    noise: float  # the variance that ML's randomised copy adds to each row's score
    features: int  # how many the holder has
    counts: RowCounts
    test_counts: RowCounts | None
    left_out: LeftOut
    notes: list[str]
    digests: dict[str, str]
    offered: Bools  # the rows of Comp's main table that pass its filters and have every sensitive value
    positions: Ints  # of the training rows in that table

    def memberships(self, columns: Mapping[str, Column]) -> dict[str, Membership]:
        settings = self.scenario.parity
        return {name: membership_of(column, self.training[name], settings) for name, column in columns.items()}


def choose_rows(
    source: SumSource, scenario: Scenario, table: Table, test_table: Table | None = None, *, fewest_missing: int = 0
) -> ChosenRows:
    """A sensitive value that fewer than `fewest_missing` rows lack drops them, even where that is a level."""
    sensitive = read_sensitive(table, scenario, fewest_missing)
    chosen, _ = _choose(source, scenario, table, sensitive, tests_follow=test_table is not None)
    if test_table is None:
        return _with_match_notes(chosen)
    sensitive = read_sensitive(test_table, scenario, fewest_missing, replace(sensitive, features=chosen.training))
    test, reply = _choose(source, scenario, test_table, sensitive, trained=chosen.training)
    warnings = [*chosen.left_out.warnings, *(f"Among the test rows: {each}" for each in reply.warnings)]
    both = replace(
        chosen,
        examined=test.training,
        controlled=test.controlled,
        segments=test.segments,
        test_counts=test.counts,
        left_out=chosen.left_out.model_copy(update={"warnings": warnings, "bisg": test.left_out.bisg}),
        digests=chosen.digests | {key.replace("sha256", "test_sha256"): each for key, each in test.digests.items()},
    )
    return _with_match_notes(both)


def _with_match_notes(chosen: ChosenRows) -> ChosenRows:
    notes = [describe(name, rates) for name, rates in chosen.left_out.bisg.items()]
    return replace(chosen, notes=[*chosen.notes, *notes])


def _choose(
    source: SumSource,
    scenario: Scenario,
    table: Table,
    sensitive: SensitiveColumns,
    *,
    tests_follow: bool = False,
    trained: dict[str, Column] | None = None,
) -> tuple[ChosenRows, RowReply]:
    """The rows of one file. For a test file, `trained` has the sensitive columns of the training rows."""
    testing = trained is not None
    everyone = sensitive.features

    def take(rows: Ints, *, must_vary: bool) -> dict[str, Column]:
        taken = {name: column.take(rows) for name, column in everyone.items()}
        source.require_private(taken)
        for name, column in taken.items():
            if must_vary and is_constant(column):
                raise InputError(f"Column {name!r} has one value in all {len(rows):,} complete rows.")
        return taken

    selection = RowSelection(table)
    filters = {name: labels for name, labels in scenario.data.only.items() if name in table or not scenario.split}
    selection.keep_only(filters, check=not testing)
    complete = np.logical_and.reduce([column.present for column in everyone.values()])
    if not (complete & selection.eligible).any():
        selection.keep_complete([column.take(selection.eligible) for column in everyone.values()])  # says why
    take(np.flatnonzero(complete & selection.eligible), must_vary=not testing)  # refuses before any id goes out
    own_segments = [name for name in scenario.segment_columns if name in table or not scenario.split]
    offer = RowOffer(table, everyone, list(filters), selection.eligible, complete, tests_follow, own_segments)
    reply = source.offer(offer, testing=testing)
    used, held_out = reply.marked(reply.facts.used), reply.marked(reply.facts.held_out)
    if not (used & ~held_out).any() or (held_out & ~used).any() or not complete[reply.positions[used]].all():
        raise PeerError("ML's description of its rows does not fit the job.")
    _add_holders_losses(selection, reply, everyone)
    training = take(reply.positions[used & ~held_out], must_vary=not testing)
    aside = int(held_out.sum())
    examined = reply.positions[held_out if aside else used]
    left_out = left_out_of(selection, reply, everyone, trained or training, scenario.parity)
    if rates := sensitive.match_rates(examined):
        left_out = left_out.model_copy(update={"bisg": rates})
    chosen = ChosenRows(
        scenario=scenario,
        training=training,
        examined=take(examined, must_vary=False) if aside else training,
        controlled=reply.marked(reply.facts.controlled)[held_out if aside else used],
        segments={name: read_segments(table, name, scenario.data, examined) for name in own_segments},
        noise=reply.facts.noise,
        features=reply.facts.features,
        counts=row_counts(selection, aside).model_copy(update=reply.counts),
        test_counts=RowCounts(read=aside, used=aside, dropped=0) if aside else None,
        left_out=left_out,
        notes=[*table.notes, *reply.notes],
        digests={"sha256": table.digest} | ({"ml_sha256": reply.digest} if reply.digest else {}),
        offered=offer.eligible & complete,
        positions=reply.positions[used & ~held_out],
    )
    release_cells(table, scenario)
    return chosen, reply


def _add_holders_losses(selection: RowSelection, reply: RowReply, everyone: Mapping[str, Column]) -> None:
    def among_all(bits: bytes) -> Bools:
        return np.isin(np.arange(len(selection.used)), reply.positions[reply.marked(bits)], kind="table")

    selection.passing = selection.eligible = selection.used = selection.eligible & ~among_all(reply.facts.filtered)
    selection.keep_complete([column.take(selection.eligible) for column in everyone.values()])
    selection.used = among_all(reply.facts.used)
    for reason, count in reply.facts.reasons.items():
        selection.reasons[reason] = selection.reasons.get(reason, 0) + count
    selection.missing |= reply.facts.missing
