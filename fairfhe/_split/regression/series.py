"""Functions of each row's encrypted shift, as Chebyshev series whose coefficients ML knows in plain."""

import numpy as np
from numpy.polynomial import chebyshev

from ..._ckks.cipher import Cipher
from ..._types import Floats
from ..sums.totals import RunningSum
from .layout import WITNESS_POWER, Series

_LEAF = 4  # terms. Longer leaves spare products, and need more powers


def coefficients(values: Floats) -> Floats:
    """The Chebyshev coefficients of each column of `values`, which has a row for each node."""
    size = len(values)
    return np.asarray(np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(size), size - 1)) @ values)


def _by_slot(values: Floats, like: Cipher) -> Floats:
    return np.pad(values, [(0, 0), (0, like.engine.parameters.slots - values.shape[1])])


class Unshifted:
    """The first point is ML's own fit, where it knows every row's values."""

    nodes = np.zeros(1)

    def __init__(self, zero: Cipher) -> None:
        self._zero = zero

    def function(self, values: Floats, level: int) -> Cipher:
        return self._zero.lowered(level) + _by_slot(values, self._zero)

    def root_of_witness(self) -> Cipher:
        return self._zero.lowered(1)


class Shifted:
    """Chebyshev polynomials of x = u / reach, each made once at each level."""

    def __init__(self, x: Cipher, series: Series) -> None:
        self.nodes = series.reach * chebyshev.chebpts1(series.size)
        self._engine, self._top = x.engine, x.level
        self._square = x * x
        self._made = {(1, x.level): x, (2, x.level - 1): self._square + self._square - 1.0}

    def _highest_level(self, degree: int) -> int:
        return self._top - (degree - 1).bit_length()

    def _at(self, degree: int, level: int) -> Cipher:
        if (degree, level) not in self._made:
            highest = self._highest_level(degree)
            power = self._multiplied(degree) if level == highest else self._at(degree, highest).lowered(level)
            self._made[degree, level] = power
        return self._made[degree, level]

    def _multiplied(self, degree: int) -> Cipher:
        level, half = self._highest_level(degree), 1 << (degree - 1).bit_length() - 1
        product = self._at(half, level + 1) * self._at(degree - half, level + 1)
        return product + product - (self._at(2 * half - degree, level) if degree < 2 * half else 1.0)

    def function(self, values: Floats, level: int) -> Cipher:
        """Each row's own function, given by its values at the nodes."""
        return self._series(_by_slot(coefficients(values), self._square), level)

    def _series(self, coef: Floats, level: int) -> Cipher:
        """Splits the series only as far as `level` demands, so that 2ᵈ terms take d levels."""
        size = len(coef)
        if size <= _LEAF and self._highest_level(size - 1) > level:
            leaf = RunningSum(self._engine, level + 1)
            factors = [self._engine.backend.prepare(each, level + 1) for each in coef[1:]]
            leaf.add_prepared([self._at(degree, level + 1) for degree in range(1, size)], factors)
            return leaf.finish() + np.asarray(coef[0])
        half = size // 2
        quotient, remainder = 2 * coef[half:], coef[:half].copy()  # since T(h + j) = 2 T(h) T(j) − T(h − j)
        quotient[0] = coef[half]
        remainder[1:] -= coef[:half:-1]
        return self._series(quotient, level + 1) * self._at(half, level + 1) + self._series(remainder, level)

    def root_of_witness(self) -> Cipher:
        """The root of the witness, at the first level. If its squares add up to under 1, every |x| is under 1."""
        squarings = WITNESS_POWER.bit_length() - 3
        power = self._square.lowered(1 + squarings)
        for _ in range(squarings):
            power = power * power
        return power
