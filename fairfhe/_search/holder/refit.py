"""A model's terms as a plain matrix, to be fitted again on some of its rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._design.design import Design
from ..._design.sample import Sample
from ..._design.terms import sparse_matrix, values_of
from ..._scenario.settings import ModelSettings
from ..._stats.logistic import Likelihood, fit_logistic
from ..._types import Floats, Ints

_LEAST_RIDGE = 0.01  # among some of the rows, a level may have one outcome or no row at all


@dataclass(frozen=True)
class Fitting:
    """What a fit minimises, in the design's units."""

    x: sparse.csr_array
    target: Floats
    weights: Floats
    penalty: Floats
    typical: Floats
    logistic: bool
    positions: Ints  # of these rows, among the training rows

    def on(self, columns: Sequence[int]) -> "Fitting":
        chosen = list(columns)
        x = sparse.csr_array(self.x[:, chosen])
        return Fitting(
            x, self.target, self.weights, self.penalty[chosen], self.typical[chosen], self.logistic, self.positions
        )

    def solve(self, start: Floats | None = None) -> Floats:
        if not self.logistic:
            square = (self.x.T @ self.x.multiply(self.weights[:, None])).toarray() + np.diag(self.penalty)
            return np.asarray(np.linalg.lstsq(square, self.x.T @ (self.weights * self.target), rcond=1e-13)[0])
        likelihood = Likelihood(self._rows, self.target, self.weights, self.penalty, self.typical)
        return fit_logistic(likelihood, start).coef

    def _rows(self, rows: slice) -> Floats:
        return np.asarray(self.x[rows].toarray())


def matrix_of(design: Design, columns: Sequence[int], sample: Sample) -> sparse.csr_array:
    values = (values_of(design.terms[j], sample.features, sample.rows) for j in columns)
    unit = ((each - design.centre[j]) / design.scale[j] for j, each in zip(columns, values, strict=True))
    return sparse_matrix(unit, sample.rows)


def spreads_of(x: sparse.csr_array, weights: Floats) -> Floats:
    means, squares = (each.T @ weights / weights.sum() for each in (x, x.power(2)))
    return np.asarray(np.sqrt(np.abs(squares - means**2)))


def fitting_of(
    design: Design, columns: Sequence[int], sample: Sample, weights: Floats, settings: ModelSettings
) -> Fitting:
    """The fitting of these columns on the rows that have a weight."""
    chosen, positions = list(columns), np.flatnonzero(weights)
    terms = [design.terms[j] for j in chosen]
    x = sparse.csr_array(matrix_of(design, chosen, sample)[positions])
    is_number = [term.column is not None and term.levels is None for term in terms]
    spreads = spreads_of(x, weights[positions])
    typical = np.where(np.logical_and(is_number, spreads > 0), spreads, 1 / design.scale[chosen])
    logistic, target = settings.kind == "logistic", sample.target[positions]
    ridge = max(settings.ridge, _LEAST_RIDGE) if logistic and len(positions) < sample.rows else settings.ridge
    if design.target is not None:
        target = (target - design.centre[design.target]) / design.scale[design.target]
    penalty = np.where([term.column is None for term in terms], 0.0, ridge * typical**2)
    return Fitting(x, target, weights[positions], penalty, typical, logistic, positions)
