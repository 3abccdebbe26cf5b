"""The sums of split data: Comp encrypts its own columns, and ML multiplies them by its plain vectors."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np

from .._design.sample import is_constant
from .._errors import AuditError, InputError, RunStatus
from .._limits import MAX_TERMS_WHITENED
from .._protocol import messages as m
from .._protocol.questions import Question, ScoreQuestion
from .._report.record import MlPolicy, Protections
from .._scenario.settings import Scenario
from .._session.session import Session
from .._stats.parity_result import SMALL_GROUP
from .._sums.comp import CompColumns, GroupFit, Reply, RowOffer, RowReply, SumSource
from .._tables.columns import Column
from .._types import Bools, Floats, Ints
from .matching.comp import match_rows
from .privacy.concealing import flood_bits
from .regression.base_fit import BaseFit, receive_base_fit
from .regression.comp import Regressions
from .regression.derivatives import OutOfReach
from .regression.newton import Objective
from .sandwich.comp import EncryptedSandwich
from .spot_check.comp import SpotChecker
from .sums.comp import Exchange
from .sums.packing import rotation_steps

_DAMPING = 1e-5  # of the shift from ML's fit. It holds still what has no optimum, and moves an error by 0.005 %
_GROUP_DAMPING = 1e-6  # a group that is seldom approved has little curvature, and more would bias its ratio


class EncryptedSums(SumSource):
    smallest_group = SMALL_GROUP
    reliable_digits = 4
    matched: m.Matched  # what ML said of its main file

    def __init__(self, scenario: Scenario, session: Session) -> None:
        self._scenario, self._session = scenario, session
        self.exchange, self.regressions = Exchange(session), Regressions(session)
        self._base_fit: tuple[ScoreQuestion, BaseFit] | None = None
        self._announced: Sequence[CompColumns] = ()
        self.spot_checker: SpotChecker | None = None

    def offer(self, rows: RowOffer, *, testing: bool) -> RowReply:
        matched, reply = match_rows(self._session, self._scenario, rows)
        if not testing:
            self.matched = matched
        return reply

    def require_private(self, sensitive: Mapping[str, Column]) -> None:
        for name, column in sensitive.items():
            if (rows := len(column.present)) < SMALL_GROUP:
                raise InputError(
                    f"Only {rows} rows can be used. Sums over fewer than {SMALL_GROUP} would give them away."
                )
            if is_constant(column):  # the ids of one group would name its members
                raise InputError(f"Column {name!r} has one value in all {rows:,} usable rows.")

    def require_room(self, columns: Sequence[CompColumns]) -> None:
        self.exchange.require_room(columns)
        self._announced = columns

    def has_room_for(self, columns: CompColumns) -> bool:
        return self.exchange.has_room([*self._announced, columns])

    def start(self) -> None:
        session = self._session
        with session.timing("upload"):
            session.send_keys(rotation_steps(session.parameters))
            session.send_key("public", session.keys.public_key())

    def ask(self, question: Question, columns: Mapping[str, CompColumns]) -> Reply:
        if self.spot_checker and question == ScoreQuestion() and "groups" in columns:
            return self.spot_checker.ask(self.exchange, columns)
        return self.exchange.ask(question, columns)

    def ask_each(self, question: Question, features: Sequence[Mapping[str, CompColumns]]) -> list[Reply]:
        if not features or (self.spot_checker and question == ScoreQuestion()):
            return super().ask_each(question, features)
        return self.exchange.ask_each(question, features)

    def regress_approvals(self, score: ScoreQuestion, groups: Floats, weights: Floats, kept: Bools) -> GroupFit:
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
        pairs = combinations_with_replacement(range(len(lengths)), 2)
        meeting = [(j, k) for j, k in pairs if j == k or groups[:, j] @ groups[:, k]]
        damping = np.repeat([_DAMPING, _GROUP_DAMPING], [terms, len(lengths)])
        objective = Objective(np.zeros(size), damping, np.pad(1 / lengths, (terms, 0)))
        try:
            fit = self.regressions.add_groups(base, groups / lengths, meeting, objective, kept)
        except OutOfReach as error:  # its advice is for an audit's model
            raise AuditError(f"{error.finding}. A pooled table has no such limit.", error.status) from None
        units = np.append(np.ones(terms), lengths)
        inverse = fit.inverse / np.outer(units, lengths)
        return GroupFit(True, groups, kept, fit.coef / units, inverse, fit.variances / weights)

    def sandwich_variances(self, score: ScoreQuestion, fit: GroupFit, chosen: Ints, clusters: int | None) -> Floats:
        self.regressions.send_keys()
        return EncryptedSandwich(self._session, score, fit, chosen, clusters).variances()

    def protections(self) -> Protections:
        assert self._scenario.split is not None
        encrypted, policy = self._session.job.backend != "clear", self.matched.policy
        return Protections(
            matching=self._scenario.split.match,
            rerandomised=encrypted,
            flooding_bits=flood_bits(self._session.parameters) if encrypted else None,
            policy=MlPolicy(**dict(policy)) if policy else None,
            spot_check=self.spot_checker.record if self.spot_checker else None,
            epsilon=self.matched.epsilon,
            protected_columns=list(self.matched.protected_columns),
        )
