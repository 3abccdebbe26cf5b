"""The sums of a pooled table. Comp is its own holder there, so they are plain arithmetic."""

from collections.abc import Mapping

import numpy as np

from .._holder.holder import Holder
from .._holder.rows import ColumnGate, OfferedTable
from .._protocol.questions import Question, ScoreQuestion
from .._scenario.settings import Scenario
from .._stats.logistic import Likelihood, fit_logistic
from .._sums.comp import CompColumns, Reply, RowOffer, RowReply, SumSource
from .._types import Floats, JobKind

_NEXT_TO_NO_PENALTY = 1e-9  # a group that has no optimum then gets a huge standard error


class PlainSums(SumSource):
    smallest_group = 0
    reliable_digits = 17
    holder: Holder

    def __init__(self, job: JobKind, scenario: Scenario) -> None:
        self._job = job
        self._scenario = scenario.model_copy(update={"data": scenario.data.model_copy(update={"only": {}})})

    def offer(self, rows: RowOffer, *, testing: bool) -> RowReply:
        positions = np.flatnonzero(rows.eligible)
        offered = OfferedTable(rows.table, positions, rows.eligible & rows.complete, ~rows.eligible, rows.sensitive)
        if testing:
            self.holder.audit_rows.add_test_file(offered)
        else:
            self.holder = Holder(self._job, offered, self._scenario, ColumnGate())
        return RowReply(positions, self.holder.rows.facts())

    def ask(self, question: Question, columns: Mapping[str, CompColumns]) -> Reply:
        matrices = {name: each.matrix for name, each in columns.items()}
        answer = self.holder.answer(question, matrices)
        wanted = [each for each in answer.vectors if each.against in columns]
        return Reply.of(answer.facts, [(each.shape, each.sums(matrices[each.against])) for each in wanted])

    def regress_approvals(self, score: ScoreQuestion, groups: Floats, weights: Floats) -> tuple[Floats, Floats]:
        base, count = self.holder.vectors_of(score).approval_likelihood(), groups.shape[1]
        penalty = np.append(np.full(count, _NEXT_TO_NO_PENALTY), base.penalty)
        typical = np.append(np.ones(count), base.typical)
        fit = fit_logistic(
            Likelihood(
                lambda rows: np.hstack([groups[rows], base.x(rows)]), base.target, base.weights, penalty, typical
            )
        )
        errors = np.sqrt(np.abs(np.diag(np.linalg.inv(fit.hessian + np.diag(penalty)))))
        errors[fit.drifting] = np.inf
        return fit.coef[:count], errors[:count]
