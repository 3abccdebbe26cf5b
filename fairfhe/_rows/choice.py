"""The rows of a job. The holder names its own, Comp lays its groups out on them, and sums say what became of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._errors import InputError, PeerError
from .._notes import ON_PURPOSE, Code, Note
from .._protocol.questions import CountFacts, CountsQuestion, Fate, indicators
from .._protocol.source import CompColumns, Holdings, NamedRows, SumSource
from .._protocol.vectors import ColumnSet, VectorName
from .._records.report import LeftOut, Loss, Repeats, RowCounts, uneven_losses
from .._scenario.data import Data
from .._scenario.settings import Parity, Scenario
from .._stats.labels import is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._tables.columns import MISSING, Column, Levels, match_key
from .._tables.table import Table
from .._types import Floats
from .bisg import describe
from .groups import GroupColumns, Grouping, Membership, Memberships, hosts_of, joining_of, memberships_of
from .roles import read_segments
from .sample import is_constant
from .selection import NothingToCompare, RowSelection, release_cells
from .sensitive import read_sensitive, unrecognised

_LARGE_LOSS = 0.1  # of the eligible rows
_LOW_SHARE = 0.9  # of the shorter list of ids, that private matching should find
_USED = [Fate.TRAINING, Fate.TEST]

Grouper = Callable[[Mapping[str, Column], Mapping[str, Column], Parity], Memberships]


@dataclass(frozen=True)
class ChosenRows:
    """All that a job knows of its rows before it asks for any figure."""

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
    data, (trained, rates) = scenario.data, read_sensitive(tables[0], scenario)
    read = [trained]
    for test_table in tables[1:]:
        tested, rates = read_sensitive(test_table, scenario, trained)
        read.append(tested)
    sensitive = [{name: columns[name] for name in data.sensitive} for columns in read]
    filters = source.comps_own(data.filtered_columns, tables[0])
    own = [
        _own_rows(table, each, data, filters, testing=table is not tables[0])
        for table, each in zip(tables, sensitive, strict=True)
    ]
    memberships = [grouper(each, sensitive[0], scenario.parity) for each in sensitive]
    repeats = _repeats(tables, scenario)
    holdings = source.open(tables)
    if len(holdings.files) != len(tables):
        raise PeerError("ML's description of its rows does not fit the job.")
    accounts: list[_Account] = []
    for rows, groups, named in zip(own, memberships, holdings.files, strict=True):
        groups = {name: replace(each, unrecognised=unrecognised(each, scenario)) for name, each in groups.items()}
        groups |= {
            name: each.with_rare_joined(holdings.floor) for name, each in groups.items() if name not in data.crossed
        }
        layout = GroupColumns(groups, named.positions, rows.passing, rows.used, has_filter=bool(data.filtered_columns))
        accounts.append(_Account(source, scenario, rows, named, layout, holdings.floor, testing=bool(accounts)))
    main, last = accounts[0], accounts[-1]
    training = main.grouping(Fate.TRAINING)
    _require_varying(training)
    has_tests = last is not main or bool(data.holdout)
    examined = last.grouping(Fate.TEST) if has_tests else training
    grouped = last.layout.positions[last.layout.grouped]
    names = source.comps_own(scenario.segment_columns, tables[0])
    segments = {name: read_segments(tables[-1], name, data, grouped) for name in names}
    left_out, digests = main.left_out(), {}
    if last is not main:
        warnings = [*left_out.warnings, *(f"Among the test rows: {each}" for each in last.match_warnings())]
        left_out = left_out.model_copy(update={"warnings": warnings})
    further = {"bisg": rates, "repeats": repeats}
    left_out = left_out.model_copy(update={key: value for key, value in further.items() if value})
    for prefix, table, named in zip(("", "test_"), tables, holdings.files, strict=False):
        digests[f"{prefix}sha256"] = table.digest
        digests |= {f"ml_{prefix}sha256": named.digest} if named.digest else {}
        release_cells(table, scenario)
    notes = [*map(str, tables[0].notes), *holdings.notes, *main.notes(), *_joined(training, examined)]
    notes += [*(describe(name, each) for name, each in rates.items()), *_unrecognised(examined)]
    test_counts = last.counts() if last is not main else RowCounts(read=examined.rows, used=examined.rows, dropped=0)
    return ChosenRows(
        sensitive=sensitive[0],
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
    table: Table, sensitive: Mapping[str, Column], data: Data, filters: Sequence[str], *, testing: bool
) -> RowSelection:
    """Comp's own selection. It uses the rows that pass its filters and have every sensitive value."""
    selection = RowSelection(table)
    selection.filter(data, filters, check=not testing)
    selection.keep_complete([column.take(selection.eligible) for column in sensitive.values()])
    for name, column in sensitive.items():
        if not testing and is_constant(column.take(selection.used)):
            raise NothingToCompare(f"Column {name!r} has one value in all {selection.used.sum():,} complete rows.")
    return selection


def _repeats(tables: Sequence[Table], scenario: Scenario) -> Repeats | None:
    """The ids that several rows of one of Comp's files have, among those that its columns do not filter out."""
    data = scenario.data
    column = data.id or (scenario.files.id if scenario.files else None)
    if column is None:
        return None
    absent, counts = {"", *map(match_key, data.missing)}, []
    for table in tables:
        if scenario.split and column not in table:
            raise InputError(f"data.id: {table.origin} has no column {column!r}. On split data, Comp must hold it.")
        selection = RowSelection(table)
        selection.filter(data, [name for name in data.filtered_columns if name in table], check=False)
        ids = table.raw(column)[selection.passing].dropna()
        ids = ids if ids.dtype.kind in "iuf" else ids.astype("string").str.strip()
        repeated = ids[ids.duplicated(keep=False)].value_counts()
        counts += [rows for key, rows in repeated.items() if not (match_key(key) in absent or is_non_answer(str(key)))]
    return Repeats(column=column, ids=len(counts), rows=sum(counts)) if counts else None


class _Account:
    """What became of the rows of one file. It comes from sums, so neither side learns the fate of any one row."""

    def __init__(
        self,
        source: SumSource,
        scenario: Scenario,
        own: RowSelection,
        named: NamedRows,
        layout: GroupColumns,
        floor: int,
        *,
        testing: bool,
    ) -> None:
        self._scenario, self._own, self._named, self.layout, self._floor = scenario, own, named, layout, floor
        self._labelled = {name: _with_missing(each, len(own.passing)) for name, each in layout.memberships.items()}
        incomplete = layout.marked(own.passing & ~own.used)
        self._incomplete_at_holder = int(incomplete.sum())
        self._filters = source.comps_own(scenario.data.filtered_columns, own.source)
        question = CountsQuestion(testing=testing)
        source.require_room([layout.columns])
        reply = source.ask(question, {ColumnSet.GROUPS: layout.columns})
        self._facts, self._by_set = reply.facts_of(CountFacts), dict(reply.sums)
        # A row that lacks a value is lost, unless the holder leaves it out on purpose. Its own file says if it does.
        is_filtered_there = len(self._filters) < len(scenario.data.filtered_columns)
        if is_filtered_there or any(note.code in ON_PURPOSE for note in self._facts.reasons):
            placing = layout.placing(np.arange(len(own.passing)), incomplete)
            columns = CompColumns(placing @ sparse.hstack(list(self._labelled.values()), "csr"))
            self._by_set |= source.ask(question, {ColumnSet.INCOMPLETE: columns}).sums
        self._fates = self._sums(VectorName.FATES, len(Fate))
        self._filtered_incomplete = self._of_incomplete(VectorName.FATES, len(Fate))[Fate.FILTERED]
        self._keyless = 0 if named.keyed is None else int(np.sum(own.used & ~named.keyed))
        self._matched = int(layout.grouped.sum())
        self._offered = int(own.used.sum()) - self._keyless

    def _sums(self, name: VectorName, count: int, of: ColumnSet = ColumnSet.GROUPS) -> Floats:
        sums = self._by_set[of][name] if count else np.zeros((0, self.layout.columns.count))
        if len(sums) != count:
            raise PeerError("ML's description of its rows does not fit the job.")
        return sums

    def _of_incomplete(self, name: VectorName, count: int) -> list[dict[str, Floats]]:
        """Each feature's sums of these vectors by its labels, over the incomplete rows."""
        ends = np.cumsum([each.shape[1] for each in self._labelled.values()])
        was_asked = count and ColumnSet.INCOMPLETE in self._by_set
        sums = self._sums(name, count, ColumnSet.INCOMPLETE) if was_asked else np.zeros((count, ends[-1]))
        return [dict(zip(self._labelled, np.split(row, ends[:-1]), strict=True)) for row in sums]

    def _grouped(self, *fates: Fate) -> int:
        return round(float(self._fates[list(fates)].sum(axis=0) @ self.layout.of_grouped))

    def counts(self) -> RowCounts:
        read, used, split = len(self._own.passing), self._grouped(*_USED), self._scenario.split
        held_out = self._grouped(Fate.TEST) if self._scenario.data.holdout else 0
        more: dict[str, int | float] = {"held_out": held_out} if held_out else {}
        if split and (read_by_ml := self._named.read) is not None:
            more["read_by_ml"], more["unmatched_at_ml"] = read_by_ml, read_by_ml - self._matched
            more["unmatched_at_comp"] = self._offered - self._matched
            more |= {"matched_share": round(self._matched / self._offered, 4)} if split.match == "private" else {}
        return RowCounts(read=read, used=used - held_out, dropped=read - used).model_copy(update=more)

    def notes(self) -> list[str]:
        notes = []
        if self._scenario.split and (unusable := int(self._own.passing.sum()) - self._offered):
            notes.append(
                f"{unusable:,} of Comp's rows lack a key or a sensitive value. ML's rows for them count as unmatched."
            )
        if self._filters:
            notes.append(
                "ML is not told which rows Comp filters out. So the controls' slopes, the bins, any model, the score's "
                "quality and the cut-off of an approval rate come from all its rows."
            )
        return notes

    def grouping(self, fate: Fate) -> Grouping:
        """The groups in the training rows or the test rows, and their applications that were never decided."""
        reasons = self._facts.reasons
        undecided = [each.code is Code.UNDECIDED for each in reasons] @ self._sums(VectorName.REASONS, len(reasons))
        return Grouping.of(self.layout, self._fates[fate], undecided, self._floor, self._scenario.data.crossed)

    def rest_has_both_outcomes(self) -> bool:
        by_fate = self._by_fate(VectorName.BY_OUTCOME, self._facts.outcomes)
        return bool(np.sum(by_fate[:, Fate.TRAINING] @ self.layout.of_rest > 0.5) > 1)

    def left_out(self) -> LeftOut:
        by_group = {name: self._by_group(membership) for name, membership in self.layout.memberships.items()}
        by_outcome = self._by_label(VectorName.BY_OUTCOME, self._facts.outcomes)
        by_decision = [
            Loss(label=each.label, rows=each.eligible, filtered=0, lost=each.lost)
            for each in self._by_label(VectorName.BY_DECISION, self._facts.decisions)
            if each.eligible
        ]
        by_decision = by_decision if any(each.lost for each in by_decision) else []
        filtered_incomplete = _total(self._filtered_incomplete)
        ungrouped = round(np.delete(self._fates, Fate.FILTERED, axis=0).sum(axis=0) @ self.layout.of_ungrouped)
        # Comp's rows that have no id are among the lost ones already.
        only_at_ml = max(0, ungrouped - (self._incomplete_at_holder - filtered_incomplete) - self._keyless)
        eligible = int(self._own.passing.sum()) - self._grouped(Fate.FILTERED) - filtered_incomplete + only_at_ml
        lost, warnings = eligible - self._grouped(*_USED), self.match_warnings()
        if lost > _LARGE_LOSS * eligible:
            warnings.append(
                f"{lost / eligible:.0%} of the eligible rows were lost, and the rest may not stand for them."
            )
            if only_at_ml:
                warnings[-1] += f" {only_at_ml:,} of them are only in ML's file, and so have no group."
        left_out = LeftOut(
            reasons=self._reasons(),
            missing=self._missing(),
            by_group=by_group,
            by_outcome=by_outcome,
            by_decision=by_decision,
            only_at_ml=only_at_ml,
            warnings=[],
        )
        return left_out.model_copy(update={"warnings": [*warnings, *map(str, uneven_losses(left_out))]})

    def match_warnings(self) -> list[str]:
        split, read = self._scenario.split, self._named.read or 0
        if not split or split.match != "private" or self._matched >= _LOW_SHARE * min(self._offered, read):
            return []
        return [
            f"Private matching found only {self._matched / self._offered:.0%} of Comp's ids and "
            f"{self._matched / read:.0%} of ML's. "
            "It cannot tell ids that the two files write differently from people that one file lacks."
        ]

    def _reasons(self) -> dict[str, int]:
        """Each of Comp's rows that is left out counts once, under the first reason that applies."""
        own, notes, where = self._own, self._facts.reasons, "at ML, " if self._scenario.split else ""
        of_grouped = self._sums(VectorName.REASONS, len(notes)) @ self.layout.of_grouped
        of_incomplete = map(_total, self._of_incomplete(VectorName.REASONS, len(notes)))
        filtered = Counter(
            {str(note): int(rows.sum()) for note, rows in own.reasons.items() if note.code in ON_PURPOSE}
        )
        lost = Counter[str]()
        incomplete = int(np.sum(own.passing & ~own.used)) - _total(self._filtered_incomplete)
        lost[str(Note(code=Code.INCOMPLETE))] = incomplete + self._keyless
        lost["ML has no row with the key"] = self._offered - self._matched
        for note, grouped, others in zip(notes, of_grouped, of_incomplete, strict=True):
            if note.code in ON_PURPOSE:
                filtered[f"{where}{note}"] += round(grouped) + others
            else:
                lost[f"{where}{note}"] += round(grouped)
        return dict(filtered + lost)

    def _missing(self) -> dict[str, int]:
        """The eligible rows that lack each column."""
        missing, names = Counter[str](), self._facts.lacking
        for name, labelled in self._labelled.items():
            missing[name] = round((self._own.passing @ labelled - self._filtered_incomplete[name])[-1])
        if self._scenario.split:
            missing[self._scenario.split.key] = self._keyless
        lacking = self._sums(VectorName.LACKING, len(names)) @ (self.layout.of_grouped + self.layout.of_ungrouped)
        return dict(missing + Counter(dict(zip(names, map(round, lacking), strict=True))))

    def _by_group(self, membership: Membership) -> list[Loss]:
        name = membership.feature
        labelled, by_fate = self._labelled[name], np.pad(self._fates @ self.layout.mixings[name], [(0, 0), (0, 1)])
        rows, labels = np.asarray(labelled.sum(axis=0)), [*membership.names, MISSING]
        filtered = ~self._own.passing @ labelled + by_fate[Fate.FILTERED] + self._filtered_incomplete[name]
        lost = rows - filtered - by_fate[_USED].sum(axis=0)
        hosts = {} if name in self._scenario.data.crossed else hosts_of(labels, rows, self._floor)
        labels, joining = joining_of(labels, rows, hosts)
        return _losses(labels, rows @ joining, filtered @ joining, lost @ joining)

    def _by_fate(self, name: VectorName, labels: Sequence[str]) -> Floats:
        """The sums for each label and fate, by each of the groups' columns."""
        return self._sums(name, len(labels) * len(Fate)).reshape(len(labels), len(Fate), self.layout.columns.count)

    def _by_label(self, name: VectorName, labels: Sequence[str]) -> list[Loss]:
        layout, by_fate = self.layout, self._by_fate(name, labels)
        rows = by_fate.sum(axis=1) @ (layout.of_grouped + layout.of_rest)
        eligible = np.delete(by_fate, Fate.FILTERED, axis=1).sum(axis=1) @ (layout.of_grouped + layout.of_ungrouped)
        return _losses(labels, rows, rows - eligible, eligible - by_fate[:, _USED].sum(axis=1) @ layout.of_grouped)


def _with_missing(membership: Membership, rows: int) -> sparse.csr_array:
    """A column for each group in all of Comp's file, and a last one for the rows that have none."""
    places = np.full(rows, -1)
    places[membership.positions] = np.arange(len(membership.positions))
    grouped = indicators(places, len(membership.positions)) @ membership.matrix
    return sparse.csr_array(sparse.hstack([grouped, indicators(np.where(places < 0, 0, -1), 1)]))


def _total(by_feature: Mapping[str, Floats]) -> int:
    """The number of rows, which the labels of any one feature add up to."""
    return round(float(next(iter(by_feature.values())).sum()))


def _losses(labels: Sequence[str], rows: Floats, filtered: Floats, lost: Floats) -> list[Loss]:
    counts = zip(labels, *np.rint([rows, filtered, lost]).clip(0).astype(int).tolist(), strict=True)
    return [Loss(label=label, rows=rows, filtered=filtered, lost=lost) for label, rows, filtered, lost in counts]


def _require_varying(training: Grouping) -> None:
    """Refuses a feature that the holder's filters or losses have left with one group. A number may still vary."""
    for name, groups in training.features.items():
        if (
            len(groups.names) + len(groups.hosts) < 2 <= len(groups.membership.names)
            and groups.membership.number is None
        ):
            raise NothingToCompare(f"Column {name!r} has one value in all {training.rows:,} complete rows.")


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
