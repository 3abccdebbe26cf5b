"""Comp's part in one fit, for each kind of model and each setting of `solve`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._data.design import Design
from .._protocol import messages as m
from .._types import Floats
from . import budget
from .check import Estimate, Tolerance, check_linear, check_logistic, invert
from .newton import CONVERGED, Newton, distance, not_converged
from .session import Session

_MOST_CYCLES = 12
LINEAR_DIGITS = 6


def solve_linear(products: Floats, columns: list[int], rows: int) -> Estimate:
    """The normal equations, from cross-products whose last column is the target's."""
    square, with_target = products[np.ix_(columns, columns)], products[columns, -1]
    inverse, coef = invert(square), np.linalg.solve(square, with_target)
    return Estimate(coef, inverse, (products[-1, -1] - coef @ with_target) / (rows - len(columns)))


class Receiver(ABC):
    digits: int  # decimal places of a standard error that are kept, far above this method's noise

    def __init__(self, session: Session, design: Design) -> None:
        self._session, self._design, self._job = session, design, session.job
        if self._job.refresh == "bootstrap":
            self.digits = 3
        self.tolerance = Tolerance(coef=1e-3 if self._job.kind == "linear" else 1e-2, se=1e-3)

    def fit(self, columns: Sequence[int]) -> Estimate:
        """A checked estimate. ML hears that it may go on only after the check."""
        estimate = self._receive(list(columns))
        with self._session.timing("checking"):
            check = check_linear if self._job.kind == "linear" else check_logistic
            check(self._design, columns, estimate, self.tolerance)
        if (self._job.kind, self._job.solve) != ("linear", "comp"):
            self._session.link.send(m.Fitted())
        return estimate

    @abstractmethod
    def _receive(self, columns: list[int]) -> Estimate: ...

    def _matrix(self) -> Floats:
        layout = self._job.layout
        return np.concatenate(list(self._session.decrypted(m.Trained, layout.matrix_parts)))[layout.cells]

    def _swept_inverse(self, matrix: Floats, columns: list[int]) -> Floats:
        block, parameters = matrix[np.ix_(columns, columns)], self._job.parameters
        return (block + block.T) / (-2 * parameters.gain * parameters.pivot_floor)


class _LinearFromSums(Receiver):
    """Solves the normal equations from the decrypted cross-products, which come once."""

    digits = LINEAR_DIGITS

    @cached_property
    def _products(self) -> Floats:
        return self._session.cross_products()

    def _receive(self, columns: list[int]) -> Estimate:
        return solve_linear(self._products, columns, self._job.rows)


class _LinearFromMl(Receiver):
    digits = 5

    def _receive(self, columns: list[int]) -> Estimate:
        self._session.allow(budget.inversion(self._job.layout))
        matrix, parameters = self._matrix(), self._job.parameters
        coef = matrix[columns, -1] / (parameters.gain * parameters.pivot_floor**0.5)
        variance = matrix[-1, -1] / parameters.gain / (self._job.rows - len(columns))
        return Estimate(coef, self._swept_inverse(matrix, columns), variance)


class _LogisticFromSums(Receiver):
    digits = 4

    @cached_property
    def _newton(self) -> Newton:
        return Newton(self._session, self._design)

    def _receive(self, columns: list[int]) -> Estimate:
        return self._newton.solve(columns)


class _LogisticFromMl(Receiver):
    """ML cannot see whether it has converged, so it sends its next step along and Comp looks."""

    digits = 4

    def _receive(self, columns: list[int]) -> Estimate:
        for _ in range(_MOST_CYCLES):
            self._session.allow(budget.newton_cycle(self._job.layout))
            inverse = 4 * self._swept_inverse(self._matrix(), columns)
            coef, step = (self._matrix()[columns, 0] * np.sqrt(self._job.rows) for _ in range(2))
            if np.linalg.eigvalsh(inverse)[0] <= 0:
                raise not_converged('its Hessian became too small to invert under encryption; try solve = "comp"')
            if distance(self._design, columns, step, invert(inverse) @ step) <= CONVERGED:
                return Estimate(coef, inverse)
            self._session.link.send(m.Continue())
            self._session.progress.advance()
        raise not_converged(f'it was still moving after {_MOST_CYCLES} Hessians; try solve = "comp"')


def receiver(session: Session, design: Design) -> Receiver:
    kinds: dict[tuple[str, str], type[Receiver]] = {
        ("linear", "comp"): _LinearFromSums,
        ("linear", "ml"): _LinearFromMl,
        ("logistic", "comp"): _LogisticFromSums,
        ("logistic", "ml"): _LogisticFromMl,
    }
    return kinds[session.job.kind, session.job.solve](session, design)
