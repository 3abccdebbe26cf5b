"""The learners that train wholly under encryption."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._algebra.functions import REACH, WIDE_REACH, Sigmoid
from .._algebra.gather import gather_vector, scatter_vector
from .._algebra.matrix import Matrix
from .._algebra.table import EncryptedTable
from .._ckks.cipher import Cipher


@dataclass(frozen=True)
class Result:
    """A trained model. For a linear one, the cross-products with the model's columns swept say it all."""

    matrix: Matrix
    _coef: Cipher | None = None  # logistic: the matrix is the swept Hessian at these coefficients,
    _step: Cipher | None = None  # and this is Newton's next step


class Learner:
    """ML's choice of `Learn`. Subclasses override either method."""

    def __init__(self, table: EncryptedTable) -> None:
        self.table = table
        self._built_in = (_Logistic if table._job.kind == "logistic" else _Linear)(table)

    def select(self, permitted: Sequence[int]) -> Sequence[int]:
        """The columns to train on in this round. The intercept always stays."""
        return permitted

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        """With solve = "ml": ever better results, of which Comp takes the first that has converged."""
        return self._built_in.fit(columns)


class _Linear:
    def __init__(self, table: EncryptedTable) -> None:
        self._table = table
        self._finished: list[Matrix] = []

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        starts = [self._table.cross_products(), *self._finished]
        nearest = min(starts, key=lambda matrix: len(matrix.swept ^ set(columns)))
        self._finished.append(nearest.regress_on(columns))
        yield Result(self._finished[-1])


class _Logistic:
    """Newton's method. A Hessian costs far more than a gradient, so each one serves several steps."""

    STEPS_PER_HESSIAN = 7

    def __init__(self, table: EncryptedTable) -> None:
        self._table, self._sigmoid = table, Sigmoid(REACH if table._job.refresh == "bootstrap" else WIDE_REACH)
        self._steepest: Matrix | None = None
        self._finished: dict[frozenset[int], tuple[Cipher, Matrix]] = {}

    def fit(self, columns: Sequence[int]) -> Iterator[Result]:
        layout, wanted = self._table._layout, frozenset(columns)
        # No Hessian exceeds the one at zero, so steps on that one are safe from any start.
        self._steepest = hessian = (self._steepest or self._hessian(None)).regress_on(columns)
        coef = self._penalty * 0.0
        if self._finished:
            nearest = min(self._finished, key=lambda done: len(done ^ wanted))
            coef, known = self._finished[nearest]
            coef = coef * layout.pack_vector(np.isin(np.arange(layout.columns), columns) * 1.0)
            if nearest < wanted:
                coef = self._descend(coef, hessian, 2)
                hessian = known.regress_on(columns)
        while True:
            coef = self._descend(coef, hessian, self.STEPS_PER_HESSIAN)
            tanh = self._tanh(coef)
            hessian = self._hessian(1.0 - tanh * tanh).regress_on(columns)
            step = self._step(coef, tanh, hessian)
            self._finished[wanted] = coef, hessian
            yield Result(hessian, coef, step)
            coef = coef + step

    @property
    def _penalty(self) -> Cipher:
        assert self._table._penalty is not None
        return self._table._penalty

    def _tanh(self, coef: Cipher) -> Cipher:
        return self._table._tanh(scatter_vector(coef, self._table._layout), self._sigmoid)

    def _hessian(self, weights: Cipher | None) -> Matrix:
        """Four times the Hessian, as the weights 1 − tanh² are 4σ(1 − σ)."""
        return self._table._weighted_matrix(weights)._plus_diagonal(self._penalty, 4.0)

    def _step(self, coef: Cipher, tanh: Cipher, hessian: Matrix) -> Cipher:
        score = gather_vector(self._table._score_sums(tanh), sorted(hessian.swept), self._table._layout)
        return hessian._solve(score - self._penalty * coef, 4.0)

    def _descend(self, coef: Cipher, hessian: Matrix, steps: int) -> Cipher:
        for _ in range(steps):
            coef = coef + self._step(coef, self._tanh(coef), hessian)
        return coef
