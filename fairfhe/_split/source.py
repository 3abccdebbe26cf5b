"""The source of sums for split data: Comp encrypts its own columns, and ML multiplies them by its plain vectors."""

from collections.abc import Mapping, Sequence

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


class EncryptedSums(SumSource):
    """The source of sums on split data. `open` matches the rows, once, and any number of questions may follow."""

    reliable_digits = 4
    matched: m.Matched  # what ML said of its files

    def __init__(self, scenario: Scenario, session: Session) -> None:
        assert scenario.split is not None
        self._scenario, self._split, self._session = scenario, scenario.split, session
        self.exchange, self.regressions = Exchange(session), Regressions(session)
        self._fits = GroupFits(session, self.exchange, self.regressions, weighted=bool(scenario.data.weights))
        self.spot_checker: SpotChecker | None = None

    def comps_own(self, names: Sequence[str], table: Table) -> list[str]:
        return [name for name in names if name in table]

    def open(self, tables: Sequence[Table]) -> Holdings:
        scenario, session = self._scenario, self._session
        own_ids = [table.ids(self._split.key, scenario.data.missing) for table in tables]
        for table, (ids, _) in zip(tables, own_ids, strict=True):
            if not len(ids):
                raise InputError(f"No row of {table.origin} has a key.")
        if self._split.match == "private":
            psi_library()
        own = (self.comps_own(names, tables[0]) for names in (list(scenario.data.only), scenario.segment_columns))
        session.progress.step("Matching rows")
        session.offer_job()
        unstated = {"favourable"} - scenario.parity.model_fields_set  # which ML must know to be a default
        settings = scenario.for_ml(*own).model_dump_json(exclude={"parity": unstated})
        session.link.send(m.Inquiry(scenario=settings.encode(), tests=len(tables) > 1))
        places = [self._find_rows(ids.texts) for ids, _ in own_ids]
        self.matched = matched = session.link.receive(m.Matched)
        if not len(tables) == len(matched.rows) == len(matched.digests):
            raise PeerError("ML's description of its rows does not fit the job.")
        files = []
        for table, (_, keyed), found, read, digest in zip(
            tables, own_ids, places, matched.rows, matched.digests, strict=True
        ):
            if (found < 0).all():
                raise InputError(f"No key in {table.origin} matches one in ML's file.")
            has_key = np.isin(np.arange(table.rows), keyed, kind="table")
            files.append(NamedRows(np.append(keyed, -1)[found], read, digest, has_key))
        floor = max(matched.floor, scenario.report.min_cell)
        return Holdings(files, floor, matched.workload, matched.noise, list(map(str, matched.notes)))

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
