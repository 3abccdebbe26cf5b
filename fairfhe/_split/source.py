"""The source of sums for split data: Comp encrypts its own columns, and ML multiplies them by its plain vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import InputError, PeerError
from .._protocol import messages as m
from .._protocol.questions import Question, ScoreQuestion
from .._protocol.session import Session
from .._protocol.source import CompColumns, GroupFit, Holdings, NamedRows, Regressors, Reply, SumSource
from .._protocol.vectors import ColumnSet
from .._records.report import Protections, StatedPolicy
from .._scenario.settings import Scenario
from .._tables.table import Table
from .._tables.texts import Texts
from .._types import Bools, Floats, Ints
from .group_fits import GroupFits
from .matching import find_blinded, find_hashed, psi_library
from .regression_comp import Regressions
from .spot_check import SpotChecker
from .sums_comp import Exchange
from .sums_ml import flood_bits

# The sets that follow from Comp's file and the settings. The others depend on a score's figures, or on chance.
_FROM_SETTINGS = (
    ColumnSet.GROUPS,
    ColumnSet.INCOMPLETE,
    ColumnSet.TESTED,
    ColumnSet.PRODUCTS,
    ColumnSet.CELLS,
    ColumnSet.SUBGROUPS,
)


@dataclass(frozen=True)
class _Matching:
    """Where the rows that ML names lie in one of Comp's tables."""

    positions: Ints  # −1 where Comp lacks the row
    has_key: Bools  # in the table


class Connection:
    """What the reviews of one job share: the keys, the matched rows, and the columns that ML holds."""

    def __init__(self, session: Session) -> None:
        self.session, self.exchange, self.regressions = session, Exchange(session), Regressions(session)
        self.matchings: dict[str, list[_Matching]] = {}  # by the settings that made them

    def count_levels(self, column: str, min_cell: int) -> m.LevelCounts:
        """The levels of one of ML's columns. They are asked for before the first review."""
        self.session.offer_job()
        self.session.link.send(m.LevelsWanted(column=column, min_cell=min_cell))
        return self.session.link.receive(m.LevelCounts)


class EncryptedSums(SumSource):
    """The source of sums on split data. `open` matches the rows, once, and any number of questions may follow."""

    reliable_digits = 4
    matched: m.Matched  # what ML said of its files

    def __init__(self, scenario: Scenario, connection: Connection) -> None:
        assert scenario.split is not None
        self._scenario, self._split, self._session = scenario, scenario.split, connection.session
        self.exchange, self.regressions = connection.exchange, connection.regressions
        self._fits = GroupFits(self._session, self.exchange, self.regressions, weighted=bool(scenario.data.weights))
        self._matchings = connection.matchings
        self._seen: dict[ColumnSet, list[CompColumns]] = {name: [] for name in _FROM_SETTINGS}
        self.spot_checker: SpotChecker | None = None
        self.exchange.begin_review()

    def comps_own(self, names: Sequence[str], table: Table) -> list[str]:
        return [name for name in names if name in table]

    def open(self, tables: Sequence[Table]) -> Holdings:
        scenario, data = self._scenario, self._scenario.data
        rows = repr((data.path, data.sheet, data.header_row, data.missing, self._split.key, self._split.match))
        self._matchings[rows] = matchings = self._inquire(tables, self._matchings.get(rows))
        matched = self.matched
        if not len(tables) == len(matched.rows) == len(matched.digests):
            raise PeerError("ML's description of its rows does not fit the job.")
        files = []
        for table, found, read, digest in zip(tables, matchings, matched.rows, matched.digests, strict=True):
            if (found.positions < 0).all():
                raise InputError(f"No key in {table.origin} matches one in ML's file.")
            files.append(NamedRows(found.positions, read, digest, found.has_key))
        floor = max(matched.floor, scenario.report.min_cell)
        self._recipe = rows, floor, _grouping_settings(scenario, tables[0])
        self._own_segments = tuple(self.comps_own(scenario.segment_columns, tables[0]))
        return Holdings(files, floor, matched.workload, matched.noise, list(map(str, matched.notes)))

    def _inquire(self, tables: Sequence[Table], earlier: list[_Matching] | None) -> list[_Matching]:
        """Sends ML its settings, and matches the rows unless an `earlier` review has."""
        scenario, session = self._scenario, self._session
        own_ids = [] if earlier else [table.ids(self._split.key, scenario.data.missing) for table in tables]
        for table, (ids, _) in zip(tables, own_ids, strict=False):
            if not len(ids):
                raise InputError(f"No row of {table.origin} has a key.")
        if self._split.match == "private":
            psi_library()
        own = (self.comps_own(names, tables[0]) for names in (scenario.data.filtered_columns, scenario.segment_columns))
        if not earlier:
            session.progress.step("Matching rows")
        session.offer_job()
        unstated = {"favourable"} - scenario.parity.model_fields_set  # which ML must know to be a default
        settings = scenario.for_ml(*own).model_dump_json(exclude={"parity": unstated})
        session.link.send(m.Inquiry(scenario=settings.encode(), tests=len(tables) > 1, has_rows=bool(earlier)))
        try:
            places = [self._find_rows(ids.texts) for ids, _ in own_ids]
        except InputError:
            if session.job.several and not session.may_inquire:  # the fault is in the ids, and ML has yet to finish
                self._receive_matched()
            raise
        self._receive_matched()
        return earlier or [
            _Matching(np.append(keyed, -1)[found], np.isin(np.arange(table.rows), keyed, kind="table"))
            for table, (_, keyed), found in zip(tables, own_ids, places, strict=True)
        ]

    def _receive_matched(self) -> None:
        session = self._session
        self.matched = session.link.receive(m.Matched)
        if session.job.several:  # ML now waits for the keys, even if this review goes no further
            with session.timing("upload"):
                self.exchange.send_keys()
                session.finish_upload()

    def _find_rows(self, ids: Texts) -> Ints:
        """The place among these ids of each row that ML names next, or −1."""
        session, roster = self._session, self._session.link.receive(m.Roster)
        if self._split.match != "private":
            return find_hashed(session.link, ids, roster)
        with session.timing("matching"):
            return find_blinded(session.link, ids, roster.rows, session.progress)

    def require_room(self, columns: Sequence[CompColumns]) -> None:
        self.exchange.require_room(columns)

    def ask(self, question: Question, columns: Mapping[ColumnSet, CompColumns]) -> Reply:
        for name, each in columns.items():
            if name in self._seen and each not in self._seen[name]:
                self._seen[name].append(each)
                segments = self._own_segments if name is ColumnSet.CELLS else ()
                self.exchange.identify(each, (self._recipe, name, segments, len(self._seen[name])))
        if self.spot_checker and question == ScoreQuestion() and ColumnSet.GROUPS in columns:
            return self.spot_checker.ask(self.exchange, columns)
        return self.exchange.ask(question, columns)

    def regress_approvals(self, score: ScoreQuestion, groups: Regressors, weights: Floats, kept: Bools) -> GroupFit:
        return self._fits.regress_approvals(score, groups, weights, kept)

    def sandwich_variances(self, score: ScoreQuestion, fit: GroupFit, chosen: Ints, clusters: int | None) -> Floats:
        return self._fits.sandwich_variances(score, fit, chosen, clusters)

    def protections(self) -> Protections:
        encrypted, policy = self._session.job.backend != "clear", self.matched.policy
        return Protections(
            matching=self._split.match,
            rerandomised=encrypted,
            flooding_bits=flood_bits(self._session.parameters) if encrypted else None,
            policy=StatedPolicy(**dict(policy)) if policy else None,
            spot_check=self.spot_checker.record if self.spot_checker else None,
            epsilon=self.matched.epsilon,
            protected_columns=list(self.matched.protected_columns),
        )


def _grouping_settings(scenario: Scenario, table: Table) -> str:
    """The settings by which Comp makes groups of its rows. What they say of ML's columns is left out."""
    data, parity = scenario.data, scenario.parity

    def is_own(name: str) -> bool:
        return name in table or name in (*data.sensitive, *data.parts)

    by_column = {
        key: {name: each for name, each in setting.items() if is_own(name)}
        for key, setting in data.model_dump().items()
        if isinstance(setting, dict)
    }
    kinds = [list(filter(is_own, names)) for names in (data.declared_categorical, data.dates)]
    has_filter = bool(data.filtered_columns)
    return repr((data.sensitive, data.on_missing, by_column, kinds, has_filter, parity.cuts, parity.age_at))
