"""The regressions behind the adjusted figures with every term, for a validator. Only a pooled table can give them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, stdtr

from .._design.controls import ControlColumns
from .._evidence.comp.groups import Grouping, Groups
from .._evidence.holder.controls import controls_of
from .._evidence.holder.score import ExaminedScore
from .._limits import MIN_CELL
from .._report.evidence_record import Disparity, Evaluation, Regression, Term
from .._scenario.settings import Scenario
from .._stats.logistic import Likelihood, fit_logistic, start_from_sample
from .._sums.vectors import indicators
from .._types import Bools, Floats, Ints

_MOST_TERMS = 300  # with more, nobody would read the table
_DEPENDENT = 1e-9  # the share of a column's squares below which it only repeats earlier ones
_NEXT_TO_NO_PENALTY = 1e-9
_LARGEST_ERROR = 100  # in log-odds, of a term that has an optimum


@dataclass(frozen=True)
class _Column:
    """One term. A number enters as (value − centre) / scale, which keeps the fit well conditioned."""

    name: str | None  # None if the term is not shown
    values: sparse.csr_array
    centre: float = 0.0
    scale: float = 1.0
    degrees: float | None = None  # of freedom, if it has its own


class WholeRegressions:
    """`controls` has the columns that were held equal, and `used` marks their rows among those of the groups."""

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
        columns = [_Column("(constant)", _as_column(np.ones(len(held)))), *_control_columns(held, floor, hidden)]
        sensitive = {
            name: found.model_copy(update={"regressions": list(self._of(found, grouping.features[name], columns))})
            for name, found in review.sensitive.items()
        }
        return review.model_copy(update={"sensitive": sensitive})

    def _of(self, found: Disparity, groups: Groups, controls: list[_Column]) -> Iterator[Regression]:
        members = groups.matrix(np.column_stack([groups.mixing, groups.layout.of_rest]))[self._used]
        feature, records = groups.membership.feature, {group.group: group for group in found.groups}
        own = [
            _Column(
                f"{feature}={label}" if records[label].adjusted_gap else None,
                _as_column(values),
                degrees=records[label].cluster_degrees,
            )
            for label, values in zip(groups.names, members.T, strict=False)
            if not records[label].reference
        ]
        columns = [*controls, *own, _Column(None, _as_column(members[:, -1]))]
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
        x = sparse.csr_array(sparse.hstack([each.values for each in columns]))
        gram = (x.T @ x.multiply(weights[:, None])).toarray()
        kept = _independent(gram)
        x, gram, columns = x[:, kept], gram[np.ix_(kept, kept)], [columns[index] for index in kept]
        rows, terms = int(np.count_nonzero(weights)), len(kept)
        if approved is None:
            inverse, degrees = np.linalg.inv(gram), float(max(1, rows - terms))
            coef = inverse @ (x.T @ (weights * self._examined.score))
            residual = self._examined.score - x @ coef
            covariance, factor = inverse * (weights @ residual**2) / degrees, rows / degrees
            has_optimum = np.ones(terms, bool)
        else:
            penalty = np.full(terms, _NEXT_TO_NO_PENALTY)
            likelihood = Likelihood(lambda block: x[block].toarray(), approved, weights, penalty, np.ones(terms))
            fit = fit_logistic(likelihood, start_from_sample(likelihood))
            coef, inverse, degrees = fit.coef, np.linalg.inv(fit.hessian + np.diag(penalty)), np.inf
            residual, covariance, factor = approved - expit(x @ coef), inverse, 1.0
            has_optimum = np.abs(np.diag(inverse)) < _LARGEST_ERROR**2
        if is_robust:
            scores = sparse.csr_array(x.multiply((weights * residual)[:, None]))
            if self._controls.clusters.shape[1]:
                codes, labels = pd.factorize(self._controls.clusters.iloc[:, 0])
                scores, degrees = indicators(codes, len(labels)).astype(float).T @ scores, len(labels) - 1
                factor = len(labels) / degrees * (rows - 1) / max(1, rows - terms + self._nested)
            covariance = factor * inverse @ (scores.T @ scores).toarray() @ inverse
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
            yield _Column(str(name) if is_shown else None, _as_column((values - centre) / scale), centre, scale)
            continue
        for level, rows in counts[counts > 0].iloc[1:].items():
            label = f"{name}={level}" if is_shown and rows >= floor else None
            yield _Column(label, _as_column(np.asarray(column == level, float)))


def _as_column(values: Floats) -> sparse.csr_array:
    return sparse.csr_array(values[:, None])


def _independent(gram: Floats) -> Ints:
    """The columns that do not repeat earlier ones, from their cross-products."""
    left, kept = gram.copy(), []
    for index in range(len(gram)):
        if left[index, index] > _DEPENDENT * gram[index, index]:
            kept.append(index)
            left -= np.outer(left[index], left[index]) / left[index, index]
    return np.array(kept)


def _term(name: str, coef: float, error: float, degrees: float) -> Term:
    p = float(f"{2 * stdtr(degrees, -abs(coef) / error):.4g}") if error else None
    return Term(term=name, coef=float(f"{coef:.6g}"), se=float(f"{error:.6g}"), p=p)
