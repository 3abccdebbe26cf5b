"""The controls of parity.given, as they enter a regression: numbers as they are, and levels as indicators."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._design.controls import ControlColumns
from ..._protocol.questions import MOST_CONTROLS
from ..._stats.arrays import labels, standardised
from ..._stats.logistic import Likelihood
from ..._types import Floats

_DEPENDENT = 1e-10  # the share of a control's variance below which it only repeats others


@dataclass(frozen=True)
class Controls:
    """The controls in the rows that have them all."""

    basis: Floats  # orthonormal under the weights, with the constant first
    weights: Floats

    def residual(self, values: Floats) -> Floats:
        """What the controls leave unexplained."""
        return np.asarray(values - self.basis @ (self.basis.T @ (self.weights * values)))

    def residual_likelihood(self, values: Floats) -> Likelihood:
        """The rows of a linear regression whose target is that residual, over its weighted root mean square."""
        residual, (rows, terms) = self.residual(values / np.abs(values).max()), self.basis.shape
        target = residual / np.sqrt(np.average(residual**2, weights=self.weights))
        return Likelihood(self.basis.__getitem__, target, self.weights, np.zeros(terms), np.full(terms, rows**-0.5))


def controls_of(read: ControlColumns, weights: Floats) -> Controls | None:
    """The controls of complete rows, or None if there are too many for the rows."""
    given = read.given
    levels = [column for _, column in given.items() if not pd.api.types.is_numeric_dtype(column)]
    if given.shape[1] + sum(column.nunique() for column in levels) >= min(MOST_CONTROLS, len(given)):
        return None
    constant = np.full(len(given), weights.sum() ** -0.5)
    if given.empty:
        return Controls(constant[:, None], weights)
    columns = [given.select_dtypes("number").to_numpy(float)]
    for column in levels:
        codes, names = labels(column, "What is given", MOST_CONTROLS)
        columns.append(np.eye(len(names))[codes])
    values = standardised(np.hstack(columns))
    values -= np.average(values, axis=0, weights=weights)
    squares, axes = np.linalg.eigh(values.T @ (weights[:, None] * values))
    kept = squares > _DEPENDENT * weights.sum()
    return Controls(np.column_stack([constant, values @ (axes[:, kept] / np.sqrt(squares[kept]))]), weights)
