"""The source of sums for a pooled table, and the whole regressions that only such a table can give."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, stdtr

from ._evidence.controls import Absorbed, controls_of
from ._evidence.score import ExaminedScore
from ._holder import Holder, Holding, filtered
from ._limits import MIN_CELL
from ._protocol.questions import Question, ScoreQuestion
from ._protocol.source import CompColumns, GroupFit, Holdings, NamedRows, Regressors, Reply, Summed, Sums, SumSource
from ._protocol.vectors import ColumnSet
from ._records.evidence import Disparity, Evaluation, Regression, Term
from ._rows.groups import Grouping, Groups
from ._rows.roles import ControlColumns
from ._scenario.settings import Scenario
from ._stats.blocks import ByRows, formed, gram, side_by_side, summed
from ._stats.logistic import LevelLikelihood, Likelihood, fit_logistic, fit_with_levels, start_from_sample
from ._tables.table import Table
from ._trainer import Trainer
from ._types import Bools, Floats, Ints, JobKind

_NEXT_TO_NO_PENALTY = 1e-9  # a group that has no optimum then gets a huge standard error

_MOST_TERMS = 300  # with more, nobody would read the table
_DEPENDENT = 1e-9  # the share of a column's squares below which it only repeats earlier ones
_LARGEST_ERROR = 100  # in log-odds, of a term that has an optimum


class PlainSums(SumSource):
    """The sums of a pooled table. Comp is its own holder there, so they are plain arithmetic."""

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
            [NamedRows(np.arange(table.rows)) for table in tables], holding.floor, self.holder.rows.workload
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
        controls, width, used = vectors.controls, len(base.penalty), self.holder.rows.examined
        coef = np.column_stack([fit.coef, fit.inverse[:, chosen]])  # of the fit, and then of each h
        values = np.vstack([x @ coef[:width] for _, x in base.blocks()]) + fit.groups.columns[used] @ coef[fit.terms :]
        if controls.absorbed:
            values += controls.absorbed.indicators @ coef[width : fit.terms]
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


@dataclass(frozen=True)
class _Column:
    """One term. A number enters as (value − centre) / scale, which keeps the fit well conditioned."""

    name: str | None  # None if the term is not shown
    values: Floats | Bools
    centre: float = 0.0
    scale: float = 1.0
    degrees: float | None = None  # of freedom, if it has its own


class WholeRegressions:
    """The regressions behind the adjusted figures with every term, for a validator.

    `controls` has the columns that were held equal, and `used` marks their rows among those of the groups.
    """

    def __init__(self, examined: ExaminedScore, controls: ControlColumns, used: Bools, scenario: Scenario) -> None:
        self._examined, self._controls, self._used, self._scenario = examined, controls, used, scenario
        self._weights = np.ones(len(examined.score)) if examined.weights is None else examined.weights

    @cached_property
    def _nested(self) -> int:
        """The terms that a clustered error does not count."""
        controls = controls_of(self._controls, self._weights)
        return controls.nested if controls else 0

    def added_to(self, review: Evaluation, grouping: Grouping) -> Evaluation:
        held = pd.concat([self._controls.given, self._controls.absorbed], axis=1)
        count = sum(1 if pd.api.types.is_numeric_dtype(each) else each.nunique() for _, each in held.items())
        if not 0 < count <= _MOST_TERMS:
            return review
        floor = self._scenario.report.min_cell
        # A level's coefficient would give back a segment that the report withholds.
        hidden = self._scenario.segment_columns if floor > 1 else []
        columns = [_Column("(constant)", np.ones(len(held), bool)), *_control_columns(held, floor, hidden)]
        sensitive = {
            name: found.model_copy(update={"regressions": list(self._of(found, grouping.features[name], columns))})
            for name, found in review.sensitive.items()
        }
        return review.model_copy(update={"sensitive": sensitive})

    def _of(self, found: Disparity, groups: Groups, controls: list[_Column]) -> Iterator[Regression]:
        members = groups.matrix(np.column_stack([groups.mixing, groups.layout.of_rest]))[self._used]
        members = np.asfortranarray(members)
        feature, records = groups.membership.feature, {group.group: group for group in found.groups}
        own = [
            _Column(
                f"{feature}={label}" if records[label].adjusted_gap else None,
                values,
                degrees=records[label].cluster_degrees,
            )
            for label, values in zip(groups.names, members.T, strict=False)
            if not records[label].reference
        ]
        columns = [*controls, *own, _Column(None, members[:, -1])]
        if any(group.adjusted_gap for group in found.groups):
            yield self._fit(columns, self._weights, None, is_robust=found.errors != "classical")
        if any(group.adjusted_odds_ratio for group in found.groups):
            # As in the odds ratios, a few rows on their own do not weigh.
            kept = members[:, members.sum(axis=0) < MIN_CELL].sum(axis=1) < 0.5
            is_robust = bool(found.clusters or self._scenario.data.weights or found.probabilistic)
            approved = self._examined.approved(self._scenario.parity.favourable)
            yield self._fit(columns, self._weights * kept, approved, is_robust=is_robust)

    def _fit(self, columns: list[_Column], weights: Floats, approved: Floats | None, *, is_robust: bool) -> Regression:
        """A logistic regression of approval, or else a linear one of the score."""
        count, every, roots = len(weights), _design(columns), np.sqrt(weights)
        products = gram(count, lambda some: every(some) * roots[some, None])
        kept = _independent(products)
        products, columns = products[np.ix_(kept, kept)], [columns[index] for index in kept]
        x, score = _design(columns), self._examined.score
        rows, terms = int(np.count_nonzero(weights)), len(kept)
        covariance: Floats
        if approved is None:
            inverse, degrees = np.linalg.inv(products), float(max(1, rows - terms))
            coef = inverse @ summed(count, lambda some: (weights[some] * score[some]) @ x(some))
            residual = score - formed(count, lambda some: x(some) @ coef)
            covariance, factor = inverse * (weights @ residual**2) / degrees, rows / degrees
            has_optimum = np.ones(terms, bool)
        else:
            penalty = np.full(terms, _NEXT_TO_NO_PENALTY)
            likelihood = Likelihood(x, approved, weights, penalty, np.ones(terms))
            fit = fit_logistic(likelihood, start_from_sample(likelihood))
            coef, inverse, degrees = fit.coef, np.linalg.inv(fit.hessian + np.diag(penalty)), np.inf
            residual = approved - formed(count, lambda some: expit(x(some) @ coef))
            covariance, factor = inverse, 1.0
            has_optimum = np.abs(np.diag(inverse)) < _LARGEST_ERROR**2
        if is_robust:
            weighted = weights * residual
            if self._controls.clusters.shape[1]:
                codes, labels = pd.factorize(self._controls.clusters.iloc[:, 0])
                totals = np.array([np.bincount(codes, each.values * weighted) for each in columns])
                meat, degrees = totals @ totals.T, len(labels) - 1
                factor = len(labels) / degrees * (rows - 1) / max(1, rows - terms + self._nested)
            else:
                meat = gram(count, lambda some: x(some) * weighted[some, None])
            covariance = factor * inverse @ meat @ inverse
        in_units = np.diag([1 / each.scale for each in columns])
        in_units[0] -= [each.centre / each.scale for each in columns]
        coef, errors = in_units @ coef, np.sqrt(np.abs(np.diag(in_units @ covariance @ in_units.T)))
        shown = [
            _term(each.name, value, error, each.degrees or degrees)
            for each, value, error, is_finite in zip(columns, coef, errors, has_optimum, strict=True)
            if each.name and is_finite and np.isfinite([value, error]).all()
        ]
        return Regression(kind="linear" if approved is None else "logistic", terms=shown, left_out=terms - len(shown))


def _control_columns(held: pd.DataFrame, floor: int, hidden: Collection[str]) -> Iterator[_Column]:
    """Each level is against the largest. A term that would describe under `floor` people is not shown."""
    for name, column in held.items():
        is_hidden = any(name == each or str(name).startswith(f"{each} (") for each in hidden)
        counts = column.value_counts()
        is_shown = not is_hidden and len(column) - counts.iloc[0] >= floor
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(float)
            centre, scale = float(values.mean()), float(values.std()) or 1.0
            yield _Column(str(name) if is_shown else None, (values - centre) / scale, centre, scale)
            continue
        for level, rows in counts[counts > 0].iloc[1:].items():
            label = f"{name}={level}" if is_shown and rows >= floor else None
            yield _Column(label, np.asarray(column == level))


def _design(columns: Sequence[_Column]) -> ByRows:
    return lambda rows: np.array([each.values[rows] for each in columns], float).T


def _independent(products: Floats) -> Ints:
    """The columns that do not repeat earlier ones, from their cross-products."""
    left, kept = products.copy(), []
    for index in range(len(products)):
        if left[index, index] > _DEPENDENT * products[index, index]:
            kept.append(index)
            left -= np.outer(left[index], left[index]) / left[index, index]
    return np.array(kept)


def _term(name: str, coef: float, error: float, degrees: float) -> Term:
    p = float(f"{2 * stdtr(degrees, -abs(coef) / error):.4g}") if error else None
    return Term(term=name, coef=float(f"{coef:.6g}"), se=float(f"{error:.6g}"), p=p)
