"""The functions that training needs beyond + and ×, built from polynomials.

Those with a long range rest on the cubic x(a − x²). Tuned to an interval [low, 1], it lifts `low` as far as a
cubic can, by folding the interval over, and costs two levels.
"""

import numpy as np
from numpy.polynomial import chebyshev

from .._ckks.cipher import Cipher, dot
from .._types import Floats

# The sigmoid is right for linear predictors up to these sizes. The longer range takes four more folds.
REACH, WIDE_REACH = 128.0, 5000.0
_SATURATED = 19.0  # beyond it, the sigmoid is within 1e-8 of 0 or 1
_DEGREE = 31
_SERIES_LEVELS = 6  # one more than that degree needs, which spares two products
_LONGEST_LEAF = 8  # terms


def _folds(low: float, goal: float) -> tuple[float, list[float]]:
    """Finds s and a₁, a₂, ... such that x ← sx, then x ← x(aᵢ − x²) in turn, maps [low, 1] into [goal, 1]."""
    cubics = []
    while low < goal:
        a = 1 + low + low * low
        peak = 2 * (a / 3) ** 1.5
        cubics.append((a, peak))
        low = low * (a - low * low) / peak
    scale = 1.0
    constants: list[float] = []
    for a, peak in reversed(cubics):  # rescaling x spares the level that dividing by the peak would take
        scale = (scale / peak) ** (1 / 3)
        constants.insert(0, a * scale * scale)
    return scale, constants


def inverse_sqrt(x: Cipher, low: float, high: float) -> Cipher:
    """Computes 1/√x for x in [low, high] by Newton's method, which folds y√x towards 1."""
    high *= 1.05  # noise must not push x past the end
    scale, (first, *constants) = _folds((low / high) ** 0.5, 1 - 1e-11)
    start = scale / high**0.5
    y: Cipher = start * first - x * start**3
    for a in constants:
        y.engine.ensure([x, y], 2)  # y² is too large for the last level
        y = dot([(x * y, -(y * y)), (y, a)])
    return y


class Sigmoid:
    """An approximation of tanh(η/2) = 2σ(η) − 1, within 2e-7 for |η| up to `reach`."""

    def __init__(self, reach: float) -> None:
        # Folding moves large |η| about, but only within the range where the sigmoid is flat.
        scale, self._constants = _folds(_SATURATED / reach, 0.99999)
        self.input_scale = scale / reach
        eta = np.concatenate([np.linspace(0, 40, 2000), np.geomspace(40, reach, 2000)])
        x = eta * self.input_scale
        for a in self._constants:
            x = x * (a - x * x)
        weight = np.where(eta > 40, 300.0, 1.0)  # an outlier's error is multiplied by its large values
        odd = chebyshev.chebvander(x, _DEGREE)[:, 1::2]
        self._series = np.zeros(_DEGREE + 1)
        self._series[1::2] = np.linalg.lstsq(odd * weight[:, None], np.tanh(eta / 2) * weight)[0]

    def __call__(self, x: Cipher) -> Cipher:
        """Evaluates the approximation at `x`, which is η times `input_scale`."""
        for a in self._constants:
            x = x * (a - x * x)
        return _odd_series(self._series, _ChebyshevBasis(x), _SERIES_LEVELS)


def tanh_of_half(x: Cipher, reach: float, levels: int, factor: float) -> Cipher:
    """The factor times tanh(η/2), where x = η / reach lies within ±1, by the longest series that the levels allow."""
    nodes = chebyshev.chebpts1(2**levels)
    series = chebyshev.chebfit(nodes, factor * np.tanh(reach * nodes / 2), len(nodes) - 1)
    return _odd_series(np.asarray(series), _ChebyshevBasis(x), levels)


class _ChebyshevBasis:
    """The Chebyshev polynomials of x, by their degree. Each is made once."""

    def __init__(self, x: Cipher) -> None:
        self._made = {1: x}

    def __call__(self, degree: int) -> Cipher:
        if degree not in self._made:
            power = 1 << (degree - 1).bit_length() - 1
            product = self(power) * self(degree - power)
            self._made[degree] = product + product - (self(2 * power - degree) if degree < 2 * power else 1.0)
        return self._made[degree]


def _odd_series(series: Floats, basis: _ChebyshevBasis, levels: int) -> Cipher:
    """A Chebyshev series by baby steps and giant steps. It is split further only where the levels demand it."""
    if len(series) <= _LONGEST_LEAF and (len(series) - 2).bit_length() < levels:
        return dot([(basis(n), series[n]) for n in range(1, len(series), 2)])
    half = len(series) // 2
    quotient, remainder = (np.asarray(part) for part in chebyshev.chebdiv(series, np.eye(half + 1)[half]))
    return _odd_series(quotient, basis, levels - 1) * basis(half) + _odd_series(remainder, basis, levels)
