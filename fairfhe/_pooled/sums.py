"""The sums of a pooled table. Comp is its own holder there, so they are plain arithmetic."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from .._evidence.holder.absorbed import Absorbed
from .._holder.holder import Holder, filtered
from .._holder.rows import Holding
from .._ml.trainer import Trainer
from .._protocol.questions import Question, ScoreQuestion
from .._protocol.vectors import ColumnSet
from .._scenario.settings import Scenario
from .._stats.blocks import side_by_side
from .._stats.logistic import Likelihood, fit_logistic, start_from_sample
from .._stats.logistic_levels import LevelLikelihood, fit_with_levels
from .._sums.comp import CompColumns, GroupFit, Holdings, NamedRows, Regressors, Reply, Summed, Sums, SumSource
from .._tables.table import Table
from .._types import Bools, Floats, Ints, JobKind

_NEXT_TO_NO_PENALTY = 1e-9  # a group that has no optimum then gets a huge standard error


class PlainSums(SumSource):
    reliable_digits = 17
    holder: Holder

    def __init__(self, job: JobKind, scenario: Scenario, trainer: Trainer | None = None) -> None:
        self._job, self._scenario, self._trainer = job, scenario, trainer

    def comps_own(self, names: Sequence[str], table: Table) -> list[str]:
        return []

    def open(self, tables: Sequence[Table]) -> Holdings:
        scenario, holding = self._scenario, Holding(self._scenario.report.min_cell)
        files = [filtered(table, scenario, testing=table is not tables[0]) for table in tables]
        self.holder = Holder(self._job, files, scenario, holding, self._trainer)
        return Holdings(
            [NamedRows(np.arange(table.rows)) for table in tables], holding.floor, len(self.holder.rows.features)
        )

    def ask(self, question: Question, columns: Mapping[ColumnSet, CompColumns]) -> Reply:
        held, matrices = self.holder.rows, {}
        for name, each in columns.items():
            rows = held.training if name is ColumnSet.TRAINING_GROUPS else self.holder.rows_for(question)
            matrices[name] = each.matrix if rows.all() else each.matrix[np.flatnonzero(rows)]
        answer, sums = self.holder.answer(question, matrices.get(ColumnSet.TRAINING_GROUPS)), {}
        for name, matrix in matrices.items():
            plain = [(each.shape, each.sums(matrix)) for each in answer.vectors if name in each.name.meets]
            sums[name] = Sums([Summed(shape, values, np.zeros_like(values)) for shape, values in plain])
        return Reply(answer.facts, sums)

    def regress_approvals(self, score: ScoreQuestion, groups: Regressors, weights: Floats, kept: Bools) -> GroupFit:
        vectors, used = self.holder.vectors_of(score), self.holder.rows.examined
        base, columns, count = vectors.approval_likelihood(), groups.columns[used], len(weights)
        terms = len(base.penalty)
        penalty = np.append(base.penalty, np.full(count, _NEXT_TO_NO_PENALTY))
        typical = np.append(base.typical, np.ones(count))
        likelihood = Likelihood(
            lambda rows: side_by_side([base.x(rows), columns[rows]]),
            base.target,
            base.weights * kept[used],
            penalty,
            typical,
        )
        if absorbed := vectors.controls.absorbed:
            return _fit_with_fixed_effects(likelihood, absorbed, groups, used)
        fit = fit_logistic(likelihood, start_from_sample(likelihood))
        inverse = np.linalg.inv(fit.hessian + np.diag(penalty))
        variances = np.abs(np.diag(inverse))
        variances[fit.drifting] = np.inf
        return GroupFit(True, groups, kept, fit.coef, inverse[:, terms:], variances[terms:])

    def sandwich_variances(self, score: ScoreQuestion, fit: GroupFit, chosen: Ints, clusters: int | None) -> Floats:
        vectors = self.holder.vectors_of(score)
        base = vectors.approval_likelihood() if fit.logistic else vectors.residual_likelihood()
        if not len(chosen):
            return np.zeros(0)
        controls, formed, used = vectors.controls, len(base.penalty), self.holder.rows.examined
        coef = np.column_stack([fit.coef, fit.inverse[:, chosen]])  # of the fit, and then of each h
        values = np.vstack([x @ coef[:formed] for _, x in base.blocks()]) + fit.groups.columns[used] @ coef[fit.terms :]
        if controls.absorbed:
            values += controls.absorbed.indicators @ coef[formed : fit.terms]
        fitted = expit(values[:, 0]) if fit.logistic else values[:, 0]
        z = (base.weights * fit.kept[used] * (base.target - fitted))[:, None] * values[:, 1:]
        totals = controls.clusters.totals(z) if controls.clusters else z
        return np.asarray(np.sum(totals**2, axis=0))


def _fit_with_fixed_effects(likelihood: Likelihood, absorbed: Absorbed, groups: Regressors, used: Bools) -> GroupFit:
    """The likelihood's last columns are the groups. As in a linear fit, the factor's indicators come before them."""
    with_levels = LevelLikelihood(likelihood, absorbed.codes).without_one_sided_levels()
    fit, terms = fit_with_levels(with_levels), len(likelihood.penalty) - groups.columns.shape[1]
    vectors = np.column_stack([fit.coef, fit.inverse[:, terms:]])
    of_levels, of_controls, of_groups = np.split(vectors, [absorbed.count, absorbed.count + terms])
    ordered = np.vstack([of_controls, of_levels * np.sqrt(absorbed.level_weights)[:, None], of_groups])
    variances = np.abs(np.diag(fit.inverse[absorbed.count :]))
    variances[fit.drifting] = np.inf
    kept = np.zeros(len(used), bool)
    kept[used] = with_levels.columns.weights > 0
    return GroupFit(True, groups, kept, ordered[:, 0], ordered[:, 1:], variances[terms:])
