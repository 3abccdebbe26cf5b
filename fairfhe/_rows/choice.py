"""The rows of a job. The holder names its own, Comp lays its groups out on them, and sums say what became of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._design.releasing import release_cells
from .._design.sample import is_constant
from .._design.segments import read_segments
from .._design.selection import RowSelection
from .._errors import InputError, PeerError
from .._evidence.comp.groups import GroupColumns, Grouping
from .._evidence.comp.membership import Memberships, memberships_of
from .._protocol.questions import Fate
from .._report.record import LeftOut, RowCounts
from .._scenario.settings import Parity, Scenario
from .._stats.parity_result import SMALL_GROUP
from .._sums.comp import Holdings, SumSource
from .._tables.columns import Column, Levels
from .._tables.names import setting_for
from .._tables.table import Table
from .bisg import describe
from .losses import Account, CompRows
from .recognition import unrecognised
from .repeats import repeats_in
from .sensitive import SensitiveColumns, read_sensitive

Grouper = Callable[[Mapping[str, Column], Mapping[str, Column], Parity], Memberships]


@dataclass(frozen=True)
class ChosenRows:
    sensitive: dict[str, Column]  # in all of Comp's main file
    training: Grouping
    examined: Grouping  # the same, unless there are test rows
    segments: dict[str, Levels]  # that Comp holds, in its grouped rows of the examined file
    holdings: Holdings
    counts: RowCounts
    test_counts: RowCounts | None
    left_out: LeftOut
    rest_has_both_outcomes: bool
    notes: list[str]
    digests: dict[str, str]

    @property
    def floor(self) -> int:
        return self.holdings.floor


def choose_rows(
    source: SumSource, scenario: Scenario, tables: Sequence[Table], grouper: Grouper = memberships_of
) -> ChosenRows:
    """`tables` has Comp's main table, and any test file. A fault of theirs alone is refused before ML is asked."""
    sensitive = [read_sensitive(tables[0], scenario)]
    sensitive += [read_sensitive(table, scenario, sensitive[0]) for table in tables[1:]]
    filters = {name: scenario.data.only[name] for name in source.comps_own(list(scenario.data.only), tables[0])}
    own = [
        _own_rows(table, each, filters, scenario.data.merge, testing=table is not tables[0])
        for table, each in zip(tables, sensitive, strict=True)
    ]
    memberships = [grouper(each.features, sensitive[0].features, scenario.parity) for each in sensitive]
    repeats = repeats_in(tables, scenario)
    holdings = source.open(tables)
    if len(holdings.files) != len(tables):
        raise PeerError("ML's description of its rows does not fit the job.")
    crossed = [name for name in memberships[0] if setting_for(name, scenario.data.crossed)]
    accounts: list[Account] = []
    for rows, groups, named in zip(own, memberships, holdings.files, strict=True):
        groups = {name: replace(each, unrecognised=unrecognised(each, scenario)) for name, each in groups.items()}
        groups = {
            name: each if name in crossed else each.with_rare_joined(holdings.floor) for name, each in groups.items()
        }
        layout = GroupColumns(groups, named.positions, rows.passing, rows.complete)
        accounts.append(Account(source, scenario, rows, named, layout, holdings.floor, testing=bool(accounts)))
    main, last = accounts[0], accounts[-1]

    def grouping(account: Account, fate: Fate) -> Grouping:
        return Grouping.of(account.layout, account.fates[fate], account.undecided(), holdings.floor, crossed)

    training = grouping(main, Fate.TRAINING)
    _require_varying(training)
    has_tests = last is not main or bool(scenario.data.holdout)
    examined = grouping(last, Fate.TEST) if has_tests else training
    grouped = last.layout.positions[last.layout.grouped]
    names = source.comps_own(scenario.segment_columns, tables[0])
    segments = {name: read_segments(tables[-1], name, scenario.data, grouped) for name in names}
    left_out, digests = main.left_out(), {}
    if last is not main:
        warnings = [*left_out.warnings, *(f"Among the test rows: {each}" for each in last.match_warnings())]
        left_out = left_out.model_copy(update={"warnings": warnings})
    if rates := sensitive[-1].match_rates(np.arange(tables[-1].rows)):
        left_out = left_out.model_copy(update={"bisg": rates})
    if repeats:
        left_out = left_out.model_copy(update={"repeats": repeats})
    for prefix, table, named in zip(("", "test_"), tables, holdings.files, strict=False):
        digests[f"{prefix}sha256"] = table.digest
        digests |= {f"ml_{prefix}sha256": named.digest} if named.digest else {}
        release_cells(table, scenario)
    notes = [*map(str, tables[0].notes), *holdings.notes, *main.notes(), *_joined(training, examined)]
    notes += [describe(name, each) for name, each in rates.items()]
    notes += _unrecognised(examined)
    test_counts = last.counts() if last is not main else RowCounts(read=examined.rows, used=examined.rows, dropped=0)
    return ChosenRows(
        sensitive=sensitive[0].features,
        training=training,
        examined=examined,
        segments=segments,
        holdings=holdings,
        counts=main.counts(),
        test_counts=test_counts if has_tests else None,
        left_out=left_out,
        rest_has_both_outcomes=main.rest_has_both_outcomes(),
        notes=notes,
        digests=digests,
    )


def _own_rows(
    table: Table,
    sensitive: SensitiveColumns,
    filters: Mapping[str, Sequence[str]],
    merge: Mapping[str, Mapping[str, Sequence[str]]],
    *,
    testing: bool,
) -> CompRows:
    selection = RowSelection(table)
    selection.keep_only(filters, merge, check=not testing)
    reasons = {str(reason): int(rows.sum()) for reason, rows in selection.reasons.items()}
    selection.keep_complete([column.take(selection.eligible) for column in sensitive.features.values()])
    for name, column in sensitive.features.items():
        if not testing and is_constant(column.take(selection.used)):
            raise InputError(f"Column {name!r} has one value in all {selection.used.sum():,} complete rows.")
    complete = np.logical_and.reduce([column.present for column in sensitive.features.values()])
    return CompRows(selection.passing, complete, list(filters), reasons)


def _require_varying(training: Grouping) -> None:
    """Refuses a feature that the holder's filters or losses have left with one group. A number may still vary."""
    for name, groups in training.features.items():
        if (
            len(groups.names) + len(groups.hosts) < 2 <= len(groups.membership.names)
            and groups.membership.number is None
        ):
            raise InputError(f"Column {name!r} has one value in all {training.rows:,} complete rows.")


def _unrecognised(grouping: Grouping) -> list[str]:
    return [
        f"{name} “{label}” is not recognised as a group of people. It is judged, but is not the reference, and counts "
        f"as unknown for coverage. If it is a group, list it in data.groups.{name} or join it to one with data.merge."
        for name, groups in grouping.features.items()
        for label, size in zip(groups.names, groups.sizes, strict=True)
        if label in groups.unrecognised and size >= max(SMALL_GROUP, groups.floor)
    ]


def _joined(*groupings: Grouping) -> list[str]:
    """A note on each group that others have joined. It names neither them nor their number."""
    return [
        f"Groups of {name} with under {groups.floor} people count as “{host}”, so that no figure describes them."
        for grouping in groupings
        for name, groups in grouping.features.items()
        for host in set(groups.joined.values()) & set(groups.names)
    ]
