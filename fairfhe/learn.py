"""What a learner is written against, and the built-in learners. docs/reference/learners.md has an example.

A learner sees encrypted tables, matrices and vectors, with no library, level or refresh. Those classes are one unit:
each reads the others' private members. The built-in learners use only what is offered to everyone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ._ckks.cipher import Cipher
from ._ckks.functions import REACH, WIDE_REACH, Sigmoid
from ._ckks.layout import Layout
from ._ckks.matrix import SweptMatrix, gather_vector, scatter_vector
from ._ckks.table import ShardedTable
from ._errors import InputError
from ._types import Kind

__all__ = ["EncryptedTable", "Learner", "Matrix", "Predictions", "Result", "Vector"]

_HESSIAN_FACTOR = 4.0  # a Hessian is held at four times its size, as its weights 1 − tanh² are 4σ(1 − σ)


def only_in_fit() -> InputError:
    return InputError(
        'its learner computes on ciphertexts outside `fit`. Only `fit` may do that, with solve = "ml". '
        "`select` could not read the result anyway."
    )


class Vector:
    """One encrypted number for each column of the table."""

    def __init__(self, cipher: Cipher, layout: Layout) -> None:
        self._cipher, self._layout = cipher, layout

    def __add__(self, other: Vector) -> Vector:
        return Vector(self._cipher + other._cipher, self._layout)

    def __sub__(self, other: Vector) -> Vector:
        return Vector(self._cipher - other._cipher, self._layout)

    def __mul__(self, factor: float) -> Vector:
        return Vector(self._cipher * factor, self._layout)

    def __rmul__(self, factor: float) -> Vector:
        return self * factor

    def only(self, columns: Iterable[int]) -> Vector:
        """This vector with zero in every other column."""
        kept = np.isin(np.arange(self._layout.columns), list(columns)).astype(float)
        return Vector(self._cipher * self._layout.pack_vector(kept), self._layout)


class Matrix:
    """An encrypted symmetric matrix over all columns, inverted on those that are `swept`. It never changes."""

    def __init__(self, form: Callable[[], SweptMatrix], swept: frozenset[int], factor: float) -> None:
        self._form, self._factor = form, factor
        self.swept = swept

    @cached_property
    def _inner(self) -> SweptMatrix:
        """The swept matrix.

        It is formed at its first use, so that a learner may ask for a matrix when Comp answers no refresh.
        """
        return self._form()

    def _with(self, inner: SweptMatrix) -> Matrix:
        return Matrix(lambda: inner, inner.swept, self._factor)

    def sweep(self, column: int) -> Matrix:
        """Adds a column to the regression, or takes it out if it is in."""
        return self._with(self._inner.sweep(column))

    def regress_on(self, columns: Iterable[int]) -> Matrix:
        """Sweeps until exactly these columns are in."""
        return self._with(self._inner.regress_on(columns))

    def solve(self, vector: Vector) -> Vector:
        """The inverse on the swept columns, times a vector that is zero in all others."""
        return Vector(self._inner.solve(vector._cipher, self._factor), vector._layout)


@dataclass(frozen=True)
class Predictions:
    """A logistic model's encrypted chance for every row."""

    coef: Vector
    _tanh: Cipher  # of half the linear predictor


@dataclass(frozen=True)
class Result:
    """A trained model. For a linear one, the cross-products with the model's columns swept say it all.

    A logistic one has its coefficients, the Hessian there with its columns swept, and Newton's next step.
    """

    matrix: Matrix
    coef: Vector | None = None
    step: Vector | None = None


def ciphertexts_of(result: Result) -> list[Cipher]:
    vectors = (vector._cipher for vector in (result.coef, result.step) if vector is not None)
    return [result.matrix._inner.cipher, *vectors]


class EncryptedTable:
    """The encrypted table that a learner computes on.

    Columns are known by their number, and `names` has their terms. A linear table's last column is the target.
    """

    def __init__(self, names: tuple[str, ...], rows: int, kind: Kind, sharded: ShardedTable | None) -> None:
        """`sharded` is None where ML solves nothing itself."""
        self.names, self.rows, self.kind = names, rows, kind
        self._sharded = sharded
        self._cross_products = Matrix(lambda: self._table.weighted_matrix(None), frozenset(), 1.0)

    @property
    def _table(self) -> ShardedTable:
        if self._sharded is None:
            raise only_in_fit()
        return self._sharded

    @property
    def _penalty(self) -> Cipher:
        if self._table.penalty is None:
            raise InputError('its learner fits a logistic model, and the scenario has kind = "linear".')
        return self._table.penalty

    @cached_property
    def _sigmoid(self) -> Sigmoid:
        """The longer range takes four more folds, and each would cost a bootstrap."""
        return Sigmoid(REACH if self._table.shape.parameters.bootstrap_passes else WIDE_REACH)

    def cross_products(self) -> Matrix:
        """The matrix XᵀX/n. It is formed once, when it is first computed on, so asking for it is free."""
        return self._cross_products

    def zeros(self) -> Vector:
        """The coefficients to start a logistic fit from."""
        return Vector(self._penalty * 0.0, self._table.shape.layout)

    def predict(self, coef: Vector) -> Predictions:
        return Predictions(coef, self._table.tanh(scatter_vector(coef._cipher, coef._layout), self._sigmoid))

    def gradient(self, at: Predictions, columns: Sequence[int]) -> Vector:
        """The gradient of the log-likelihood less the ridge penalty, over n, in these columns."""
        layout = self._table.shape.layout
        score = gather_vector(self._table.score_sums(at._tanh), sorted(columns), layout)
        return Vector(score - self._penalty * at.coef._cipher, layout)

    def hessian(self, at: Predictions | None = None) -> Matrix:
        """The Hessian of the penalised log-likelihood over n, with its sign turned, over all columns.

        By default it is taken at coefficients of zero.
        """
        weights = None if at is None else 1.0 - at._tanh * at._tanh
        inner = self._table.weighted_matrix(weights).plus_diagonal(self._penalty, _HESSIAN_FACTOR)
        return Matrix(lambda: inner, frozenset(), _HESSIAN_FACTOR)


class LeastSquares:
    def __init__(self, table: EncryptedTable) -> None:
        self._table = table
        self._finished: list[Matrix] = []

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        starts = [self._table.cross_products(), *self._finished]
        nearest = min(starts, key=lambda matrix: len(matrix.swept ^ set(columns)))
        self._finished.append(nearest.regress_on(columns))
        yield Result(self._finished[-1])


class Logistic:
    """A logistic fit by Newton's method.

    A Hessian costs as much as a dozen gradients, so each one serves several steps.
    """

    STEPS_PER_HESSIAN = 7
    STEPS_AFTER_RESULT = 4  # its Hessian is new, so each gains about a digit
    STEPS_FROM_AFAR = 12

    def __init__(self, table: EncryptedTable) -> None:
        self._table = table
        self._steepest: Matrix | None = None
        self._finished: dict[frozenset[int], tuple[Vector, Matrix]] = {}

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        table = self._table
        coef = self._approach(columns)
        while True:
            predictions = table.predict(coef)
            hessian = table.hessian(predictions).regress_on(columns)
            step = hessian.solve(table.gradient(predictions, columns))
            self._finished[frozenset(columns)] = coef, hessian
            yield Result(hessian, coef, step)
            coef = self._descend(coef + step, hessian, self.STEPS_AFTER_RESULT)

    def _approach(self, columns: Sequence[int]) -> Vector:
        """Steps towards the optimum with no new Hessian, from the nearest finished model if there is one."""
        # No Hessian exceeds the one at zero, so steps on that one are safe from any start.
        steepest = self._steepest = (self._steepest or self._table.hessian()).regress_on(columns)
        if not self._finished:
            return self._accelerate(self._table.zeros(), steepest)
        wanted = frozenset(columns)
        # Of two equally near, one that only lacks columns is the better start: its Hessian serves again.
        nearest = min(self._finished, key=lambda done: (len(done ^ wanted), len(done - wanted)))
        coef, hessian = self._finished[nearest]
        coef = coef.only(columns)
        if nearest < wanted:
            return self._descend(self._descend(coef, steepest, 2), hessian.regress_on(columns), self.STEPS_PER_HESSIAN)
        # A model that lost a strong term has a larger Hessian, so steps on its old one could diverge.
        return self._accelerate(coef, steepest)

    def _step(self, coef: Vector, hessian: Matrix) -> Vector:
        return coef + hessian.solve(self._table.gradient(self._table.predict(coef), list(hessian.swept)))

    def _descend(self, coef: Vector, hessian: Matrix, steps: int) -> Vector:
        for _ in range(steps):
            coef = self._step(coef, hessian)
        return coef

    def _accelerate(self, coef: Vector, steepest: Matrix) -> Vector:
        """Steps with Nesterov's momentum."""
        coef = ahead = self._step(coef, steepest)
        for taken in range(1, self.STEPS_FROM_AFAR):
            previous, coef = coef, self._step(ahead, steepest)
            ahead = coef + (coef - previous) * (taken / (taken + 3))
        return coef


class Learner:
    """ML's choice of `Learn`. Subclasses override either method."""

    def __init__(self, table: EncryptedTable) -> None:
        self.table = table
        self._built_in = Logistic(table) if table.kind == "logistic" else LeastSquares(table)

    def select(self, permitted: Sequence[int]) -> Sequence[int]:
        """The columns to train on in this round. The intercept always stays."""
        return permitted

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        """Yields ever better results for solve = "ml", of which Comp takes the first that has converged."""
        return self._built_in.fit(columns)
