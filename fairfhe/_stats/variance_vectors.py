"""The vectors whose sums give the variances of the parity test. docs/method/split.md has the algebra."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._types import Floats
from .blocks import LazyMatrix, Matrix, dense, formed, gram, summed

_IN_CACHE = 512  # rows of the basis


class _SharedSums:
    """EᵀG for every column of the variances. All of them together take no more passes over Q than one does."""

    def __init__(self, variances: Floats, basis: Floats) -> None:
        self._variances, self._basis = variances, basis
        self._last: tuple[Matrix, Floats] | None = None

    def of(self, sensitive: Matrix) -> Floats:
        """The axes are the columns of Q, of the variances, and of G."""
        if self._last is None or self._last[0] is not sensitive:
            self._last = sensitive, self._computed(sensitive)
        return self._last[1]

    def _computed(self, sensitive: Matrix) -> Floats:
        basis, variances = self._basis, self._variances
        half_coef = dense(sensitive.T @ basis).T / 2

        def in_block(rows: slice) -> Floats:
            left = np.ascontiguousarray((dense(sensitive[rows]) - basis[rows] @ half_coef).T)
            weighted = np.ascontiguousarray(variances[rows].T)[:, None] * left
            return np.asarray(weighted.reshape(-1, left.shape[1]) @ basis[rows])

        return summed(len(basis), in_block).T.reshape(basis.shape[1], variances.shape[1], -1)


@dataclass(frozen=True)
class VarianceVectors(LazyMatrix):
    """E = diag(w)Q − ½Q(Qᵀdiag(w)Q), for one column w of the variances."""

    variance: Floats
    basis: Floats
    number: int  # of that column
    shared: _SharedSums

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.basis), self.basis.shape[1]

    @cached_property
    def _half_products(self) -> Floats:
        return gram(len(self.basis), lambda rows: np.sqrt(self.variance[rows, None]) * self.basis[rows]) / 2

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        rows, columns = part
        variance, basis, half = self.variance[rows, None], self.basis[rows], self._half_products[:, columns]
        return formed(len(basis), lambda some: variance[some] * basis[some, columns] - basis[some] @ half, _IN_CACHE)

    def sums(self, columns: Matrix) -> Floats:
        return self.shared.of(columns)[:, self.number]

    def lengths(self) -> Floats:
        """Since Q is orthonormal, EᵀE = Qᵀdiag(w²)Q − ¾(Qᵀdiag(w)Q)²."""
        squares = summed(len(self.basis), lambda rows: self.variance[rows] ** 2 @ self.basis[rows] ** 2)
        return np.asarray(np.sqrt(squares - 3 * np.sum(self._half_products**2, axis=0)))


def variance_vectors(variances: Floats, basis: Floats) -> list[VarianceVectors]:
    shared = _SharedSums(variances, basis)
    return [VarianceVectors(variance, basis, number, shared) for number, variance in enumerate(variances.T)]
