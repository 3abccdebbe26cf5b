"""An additive stand-in for a score whose model is not at hand."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from ..._tables.columns import Column, Numbers, fill_of
from ..._types import Floats
from .bins import bins_of

_MOST_ITERATIONS = 5000
_ROWS_AT_ONCE = 20_000
_MOST_DENSE_TERMS = 400  # beyond them, sparse products are quicker


def additive_parts(score: Floats, features: Mapping[str, Column], weights: Floats) -> dict[str, Floats]:
    """Least squares on each column's bins, and on a number itself. Columns that repeat each other share the credit."""
    from scipy.sparse.linalg import cg

    if not features:
        return {}
    blocks = {name: _Block(column, weights) for name, column in features.items()}
    centred = score - np.average(score, weights=weights)
    scale = np.abs(centred).max() or 1.0
    ends = np.cumsum([block.size for block in blocks.values()])
    square, with_score = np.zeros((ends[-1],) * 2), np.zeros(ends[-1])
    for start in range(0, len(score), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        roots = np.sqrt(weights[rows])
        design = sparse.hstack([block.rows(rows, roots) for block in blocks.values()], format="csr")
        with_score += design.T @ (roots * centred[rows] / scale)
        if len(square) <= _MOST_DENSE_TERMS:
            dense = design.toarray()
            square += dense.T @ dense
        else:
            square += (design.T @ design).toarray()
    # From zero, conjugate gradients reach the shortest of the solutions.
    coef = scale * cg(square, with_score, rtol=1e-11, maxiter=_MOST_ITERATIONS)[0]
    return {
        name: block.times(own) for (name, block), own in zip(blocks.items(), np.split(coef, ends[:-1]), strict=True)
    }


class _Block:
    """One column's terms, each of length 1, on which the solver converges soonest."""

    def __init__(self, column: Column, weights: Floats) -> None:
        self._bins = bins_of(column).astype(np.int32)
        self._heights = np.bincount(self._bins, weights).clip(1e-300) ** -0.5
        self._values: Floats | None = None
        if isinstance(column, Numbers):
            values = np.nan_to_num(column.values - fill_of(column))
            values /= np.abs(values).max() or 1.0
            self._values = values / (np.sqrt(weights @ values**2) or 1.0)
        self.size = len(self._heights) + (self._values is not None)

    def rows(self, rows: slice, factors: Floats) -> sparse.csr_array:
        bins = self._bins[rows]
        places, entries = [bins], [self._heights[bins]]
        if self._values is not None:
            places.append(np.full_like(bins, self.size - 1))
            entries.append(self._values[rows])
        starts = np.arange(len(bins) + 1) * len(places)
        data = (np.column_stack(entries) * factors[:, None]).ravel()
        return sparse.csr_array((data, np.column_stack(places).ravel(), starts), (len(bins), self.size))

    def times(self, coef: Floats) -> Floats:
        part = (self._heights * coef[: len(self._heights)])[self._bins]
        return np.asarray(part if self._values is None else part + coef[-1] * self._values)
