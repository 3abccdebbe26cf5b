"""The source of sums for split data: Comp encrypts its own columns, and ML multiplies them by its plain vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._errors import AuditError, InputError, PeerError, RunStatus
from .._limits import MAX_TERMS_WHITENED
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
from .matching import find_blinded, find_hashed, psi_library
from .regression_comp import BaseFit, Objective, OutOfReach, Regressions, receive_base_fit
from .sandwich import EncryptedSandwich
from .spot_check import SpotChecker
from .sums_comp import Exchange
from .sums_ml import flood_bits

_DAMPING = 1e-5  # of the shift from ML's fit. It holds still what has no optimum, and moves an error by 0.005 %
_GROUP_DAMPING = 1e-6  # a group that is seldom approved has little curvature, and more would bias its ratio


class EncryptedSums(SumSource):
    """The source of sums on split data. `open` matches the rows, once, and any number of questions may follow."""

    reliable_digits = 4
    matched: m.Matched  # what ML said of its files

    def __init__(self, scenario: Scenario, session: Session) -> None:
        assert scenario.split is not None
        self._scenario, self._split, self._session = scenario, scenario.split, session
        self.exchange, self.regressions = Exchange(session), Regressions(session)
        self._base_fit: tuple[ScoreQuestion, BaseFit] | None = None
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
        return Holdings(files, floor, matched.features, matched.noise, list(map(str, matched.notes)))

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
        self._session.progress.step("Adjusting the odds of approval")
        if self._base_fit is None or self._base_fit[0] != score:
            self._base_fit = score, receive_base_fit(self._session.link, approvals_of=score)
        base, lengths = self._base_fit[1], np.sqrt(weights)
        terms, size = len(base.coef), len(base.coef) + len(lengths)
        if not terms:
            raise AuditError(
                "On split data they need a level of parity.absorb that has both decisions, and allow "
                f"{MAX_TERMS_WHITENED:,} such levels and controls in all. A pooled table allows any number.",
                RunStatus.NOT_CONVERGED,
            )
        damping = np.repeat([_DAMPING, _GROUP_DAMPING], [terms, len(lengths)])
        objective = Objective(np.zeros(size), damping, np.pad(1 / lengths, (terms, 0)))
        try:
            fit = self.regressions.add_groups(base, replace(groups, columns=groups.columns / lengths), objective, kept)
        except OutOfReach as error:  # its advice is for an audit's model
            raise AuditError(f"{error.finding}. A pooled table has no such limit.", error.status) from None
        units = np.append(np.ones(terms), lengths)
        inverse = fit.inverse / np.outer(units, lengths)
        return GroupFit(True, groups, kept, fit.coef / units, inverse, fit.variances / weights)

    def sandwich_variances(self, score: ScoreQuestion, fit: GroupFit, chosen: Ints, clusters: int | None) -> Floats:
        self.regressions.send_keys()
        return EncryptedSandwich(self._session, score, fit, chosen, clusters).variances()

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
