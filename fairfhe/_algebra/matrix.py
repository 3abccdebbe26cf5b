"""An encrypted symmetric matrix, inverted by the sweep operator.

Once a set S of columns is swept, a matrix A holds −A_SS⁻¹ in that block, the coefficients of every other
column on S beside it, and the residual cross-products in the rest. Swept rows and columns are scaled by
√pivot_floor, which keeps every entry within the parameters' gain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from .._ckks.cipher import Cipher, dot
from .._protocol.messages import Job
from .._types import Floats
from .functions import inverse_sqrt
from .slots import fill, total

_PIVOT_SCALE = 4.0  # keeps 1/√pivot within the room that the last level has
_ABOVE_NOISE = 64.0


class Matrix:
    """Immutable. A *vector* below is a Cipher of the same layout with one value all along each row."""

    def __init__(self, cipher: Cipher, job: Job, swept: frozenset[int] = frozenset()) -> None:
        self._cipher, self._job, self._layout, self.swept = cipher, job, job.layout, swept

    def sweep(self, column: int) -> Matrix:
        """Adds a column to the regression, or takes it out if it is in."""
        layout, parameters, matrix = self._layout, self._job.parameters, self._cipher
        matrix.engine.ensure([matrix], 2)
        sign = -1.0 if column in self.swept else 1.0  # a swept column's pivot is negative
        here = np.eye(layout.columns)[column]
        others = 1 - here
        part = int(layout.cells[column, 0] // layout.slots)
        corner = -sign * parameters.gain * parameters.pivot_floor**0.5
        # Pivots going in are mostly near the gain and those coming out near the floor; either is best near 1.
        largest = _PIVOT_SCALE if sign > 0 else parameters.gain
        shrink = largest / parameters.gain

        def mask(rows: Floats, columns: Floats) -> Floats:
            return layout.pack_matrix(np.outer(rows, columns))

        root: Cipher | float = largest**-0.5
        if not self._pivot_is_gain(column):
            # Summing over slots also sums their noise, so the pivot is enlarged for that.
            pivot = total(matrix[part] * (_ABOVE_NOISE * mask(here, here)[part]), 1, layout.slots)
            root = inverse_sqrt(pivot * (sign * shrink / _ABOVE_NOISE), largest * parameters.pivot_floor, largest)
        # With v the pivot's column, and `corner` in the pivot's place, the update is −v vᵀ / pivot.
        across = (matrix[part] * (shrink * mask(here, others)[part]) + shrink * corner * mask(here, here)[part]) * root
        across = total(across, layout.width, layout.slots) * root
        down = fill(matrix * mask(others, here) + corner * mask(here, here), column, 1, layout.width)
        updated = dot([(down, -across if sign > 0 else across), (matrix, mask(others, others))])
        return Matrix(updated, self._job, self.swept ^ {column})

    def regress_on(self, columns: Iterable[int]) -> Matrix:
        """Sweeps until exactly these columns are in."""
        matrix, wanted = self, set(columns)
        sources = self._job.sources
        most_levels_first = sorted(wanted - self.swept, key=lambda j: (-sources.count(sources[j]), j))
        for column in [*sorted(self.swept - wanted), *most_levels_first]:
            matrix = matrix.sweep(column)
        return matrix

    def _pivot_is_gain(self, column: int) -> bool:
        """Levels of one feature are orthogonal and of one length, so their first pivots need no reciprocal."""
        job = self._job
        only_siblings = all(j != column and job.sources[j] == job.sources[column] for j in self.swept)
        return job.kind == "linear" and only_siblings

    def _plus_diagonal(self, vector: Cipher, factor: float) -> Matrix:
        diagonal = self._layout.pack_matrix(factor * np.eye(self._layout.columns))
        self._cipher.engine.ensure([self._cipher])
        return Matrix(self._cipher + vector * diagonal, self._job)

    def _solve(self, vector: Cipher, factor: float) -> Cipher:
        """factor · A_SS⁻¹ v, for a vector that is zero outside the swept columns S."""
        layout, parameters = self._layout, self._job.parameters
        across = total((self._cipher * vector).sum(), layout.width, layout.slots)
        chosen = np.isin(np.arange(layout.columns), list(self.swept))
        diagonal = layout.pack_matrix(np.diag(chosen * (-factor / (parameters.gain**2 * parameters.pivot_floor))))
        first = layout.pack_matrix(np.outer(chosen, np.eye(1, layout.columns)))
        return fill(total(across * diagonal, 1, layout.width) * first, 0, 1, layout.width)


class DeferredMatrix(Matrix):
    """Formed at its first use, so that a learner may ask for it at a time when Comp answers no refresh."""

    def __init__(self, form: Callable[[], Cipher], job: Job) -> None:
        self._form, self._job, self._layout, self.swept = form, job, job.layout, frozenset()

    @cached_property
    def _cipher(self) -> Cipher:  # type: ignore[override]
        return self._form()
