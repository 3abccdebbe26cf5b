"""The controls as they enter a regression: numbers as they are, levels as indicators, and one factor absorbed."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._design.controls import ControlColumns
from ..._protocol.questions import MOST_CONTROLS
from ..._stats.arrays import labels, standardised
from ..._stats.logistic import Likelihood
from ..._types import Floats, Ints
from .absorbed import Absorbed
from .clusters import Clusters

_DEPENDENT = 1e-10  # the share of a control's variance below which it only repeats others


@dataclass(frozen=True)
class Controls:
    """The controls in the holder's rows."""

    # Orthonormal under the weights, with the constant first. Beside an absorbed factor there is no constant, every
    # column has a mean of 0 in each level, and there may be no column.
    basis: Floats
    weights: Floats
    absorbed: Absorbed | None = None
    clusters: Clusters | None = None
    nested: int = 0  # the terms that are effects within one cluster

    @property
    def terms(self) -> int:
        return int(self.basis.shape[1]) + (self.absorbed.count if self.absorbed else 0)

    def residual(self, values: Floats) -> Floats:
        """What the controls leave unexplained."""
        if self.absorbed:
            values = self.absorbed.demeaned(values)
        return np.asarray(values - self.basis @ (self.basis.T @ (self.weights * values)))

    def residual_likelihood(self, values: Floats) -> Likelihood:
        """The rows of a linear regression whose target is that residual, over its weighted root mean square.

        Its columns are the basis alone. An absorbed factor's follow them in a fit, and are too many to form.
        """
        residual, (rows, terms) = self.residual(values / np.abs(values).max()), self.basis.shape
        target = residual / np.sqrt(np.average(residual**2, weights=self.weights))
        return Likelihood(self.basis.__getitem__, target, self.weights, np.zeros(terms), np.full(terms, rows**-0.5))


def controls_of(read: ControlColumns, weights: Floats) -> Controls | None:
    """The controls, or None if there are too many for the rows."""
    if read.width >= min(MOST_CONTROLS, len(weights)):
        return None
    largest, levels = read.factors()
    absorbed = None if largest is None else Absorbed(_codes(largest), weights)
    clusters = Clusters(_codes(read.clusters.iloc[:, 0])) if read.clusters.shape[1] else None
    columns = [read.given.select_dtypes("number").to_numpy(float)]
    for column in levels:
        codes, names = labels(column, "What is given", MOST_CONTROLS)
        columns.append(np.eye(len(names))[codes])
    values = np.hstack(columns)
    if values.size:
        values = standardised(values)
    if absorbed:
        basis = _orthonormal(absorbed.demeaned(values), weights)
    else:
        centred = values - weights @ values / weights.sum()
        basis = np.column_stack([np.full(len(weights), weights.sum() ** -0.5), _orthonormal(centred, weights)])
    controls = Controls(basis, weights, absorbed, clusters)
    return replace(controls, nested=_nested_terms(read, clusters, controls.terms)) if clusters else controls


def _nested_terms(read: ControlColumns, clusters: Clusters, terms: int) -> int:
    """How many of the terms belong to columns whose every level lies within one cluster. The constant is not one."""
    largest, others = read.factors()
    factors = others if largest is None else [largest, *others]
    crossing = [column for column in factors if not clusters.nests(_codes(column))]
    if len(crossing) == len(factors):
        return 0
    counted = 1 + read.given.select_dtypes("number").shape[1] + sum(column.nunique() - 1 for column in crossing)
    return max(0, terms - counted)


def _codes(factor: "pd.Series[str]") -> Ints:
    """Each row's level, numbered without the levels that no row has."""
    return np.asarray(pd.factorize(factor)[0], np.int64)


def _orthonormal(values: Floats, weights: Floats) -> Floats:
    squares, axes = np.linalg.eigh(values.T @ (weights[:, None] * values))
    kept = squares > _DEPENDENT * weights.sum()
    return np.asarray(values @ (axes[:, kept] / np.sqrt(squares[kept])))
