"""The sums of a pooled table. Comp is its own holder there, so they are plain arithmetic."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from .._evidence.holder.absorbed import Absorbed
from .._holder.holder import Holder
from .._holder.rows import ColumnGate, OfferedTable
from .._ml.trainer import Trainer
from .._protocol.questions import Question, ScoreQuestion
from .._scenario.settings import Scenario
from .._stats.blocks import side_by_side
from .._stats.logistic import Likelihood, fit_logistic, start_from_sample
from .._stats.logistic_levels import LevelLikelihood, fit_with_levels
from .._sums.comp import CompColumns, GroupFit, Reply, RowOffer, RowReply, SumSource
from .._types import Bools, Floats, Ints, JobKind

_NEXT_TO_NO_PENALTY = 1e-9  # a group that has no optimum then gets a huge standard error


class PlainSums(SumSource):
    smallest_group = 0
    reliable_digits = 17
    holder: Holder

    def __init__(self, job: JobKind, scenario: Scenario, trainer: Trainer | None = None) -> None:
        self._job, self._trainer = job, trainer
        # Comp applies every filter and holds every segment, which leaves the holder none.
        data = scenario.data.model_copy(update={"only": {}})
        segments = scenario.segments and scenario.segments.without(scenario.segment_columns)
        self._scenario = scenario.model_copy(update={"data": data, "segments": segments})

    def offer(self, rows: RowOffer, *, testing: bool) -> RowReply:
        positions = np.flatnonzero(rows.eligible)
        offered = OfferedTable(rows.table, positions, rows.eligible & rows.complete, ~rows.eligible, rows.sensitive)
        if testing:
            self.holder.audit_rows.add_test_file(offered)
        else:
            self.holder = Holder(self._job, offered, self._scenario, ColumnGate(), self._trainer)
        return RowReply(positions, self.holder.rows.facts())

    def ask(self, question: Question, columns: Mapping[str, CompColumns]) -> Reply:
        matrices = {name: each.matrix for name, each in columns.items()}
        answer = self.holder.answer(question, matrices)
        wanted = [each for each in answer.vectors if each.against in columns]
        return Reply.of(answer.facts, [(each.shape, each.sums(matrices[each.against])) for each in wanted])

    def regress_approvals(self, score: ScoreQuestion, groups: Floats, weights: Floats, kept: Bools) -> GroupFit:
        vectors = self.holder.vectors_of(score)
        base, count = vectors.approval_likelihood(), groups.shape[1]
        terms = len(base.penalty)
        penalty = np.append(base.penalty, np.full(count, _NEXT_TO_NO_PENALTY))
        typical = np.append(base.typical, np.ones(count))
        likelihood = Likelihood(
            lambda rows: side_by_side([base.x(rows), groups[rows]]), base.target, base.weights * kept, penalty, typical
        )
        if absorbed := vectors.controls.absorbed:
            return _fit_with_fixed_effects(likelihood, absorbed, groups)
        fit = fit_logistic(likelihood, start_from_sample(likelihood))
        inverse = np.linalg.inv(fit.hessian + np.diag(penalty))
        variances = np.abs(np.diag(inverse))
        variances[fit.drifting] = np.inf
        return GroupFit(True, groups, kept, fit.coef, inverse[:, terms:], variances[terms:])

    def sandwich_variances(self, score: ScoreQuestion, fit: GroupFit, chosen: Ints, clusters: int | None) -> Floats:
        vectors = self.holder.vectors_of(score)
        base = vectors.approval_likelihood() if fit.logistic else vectors.residual_likelihood()
        controls, formed = vectors.controls, len(base.penalty)
        coef = np.column_stack([fit.coef, fit.inverse[:, chosen]])  # of the fit, and then of each h
        values = np.vstack([x @ coef[:formed] for _, x in base.blocks()]) + fit.groups @ coef[fit.terms :]
        if controls.absorbed:
            values += controls.absorbed.indicators @ coef[formed : fit.terms]
        fitted = expit(values[:, 0]) if fit.logistic else values[:, 0]
        z = (base.weights * fit.kept * (base.target - fitted))[:, None] * values[:, 1:]
        totals = controls.clusters.totals(z) if controls.clusters else z
        return np.asarray(np.sum(totals**2, axis=0))


def _fit_with_fixed_effects(likelihood: Likelihood, absorbed: Absorbed, groups: Floats) -> GroupFit:
    """The likelihood's last columns are the groups. As in a linear fit, the factor's indicators come before them."""
    with_levels = LevelLikelihood(likelihood, absorbed.codes).without_one_sided_levels()
    fit, terms = fit_with_levels(with_levels), len(likelihood.penalty) - groups.shape[1]
    vectors = np.column_stack([fit.coef, fit.inverse[:, terms:]])
    of_levels, of_controls, of_groups = np.split(vectors, [absorbed.count, absorbed.count + terms])
    ordered = np.vstack([of_controls, of_levels * np.sqrt(absorbed.level_weights)[:, None], of_groups])
    variances = np.abs(np.diag(fit.inverse[absorbed.count :]))
    variances[fit.drifting] = np.inf
    return GroupFit(True, groups, with_levels.columns.weights > 0, ordered[:, 0], ordered[:, 1:], variances[terms:])
