"""What training needs beyond + and ×: sums across slots, a matrix times a vector, and polynomial approximations.

The approximations with a long range rest on the cubic x(a − x²). Tuned to an interval [low, 1], it lifts `low` as far
as a cubic can, by folding the interval over, and costs two levels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from .._types import Floats
from .cipher import Cipher, dot
from .layout import Layout, powers_below

# The sigmoid is right for linear predictors up to these sizes. The longer range takes four more folds.
REACH, WIDE_REACH = 128.0, 5000.0
_SATURATED = 19.0  # beyond it, the sigmoid is within 1e-8 of 0 or 1
_DEGREE = 31
_SERIES_LEVELS = 6  # one more than that degree needs, which spares two products
_LONGEST_LEAF = 8  # terms


def total(x: Cipher, stride: int, span: int) -> Cipher:
    """Adds to each slot those that lie 1, 2, ... strides after it, within `span` slots."""
    while stride < span:
        x = x + x.rotate(stride)
        stride *= 2
    return x


def fill(x: Cipher, offset: int, stride: int, span: int) -> Cipher:
    """Copies the value at `offset` in each run of `span` slots to every `stride`-th slot of that run."""
    while stride < span:
        x = x + x.rotate(stride if offset & stride else -stride)
        stride *= 2
    return x


def lane_mask(lane: int, layout: Layout) -> Floats:
    return np.repeat(np.eye(layout.lanes)[lane % layout.lanes], layout.lane_size)


def spread_block(rows: Cipher, block: int, layout: Layout, factor: float = 1.0) -> Cipher:
    """One block's numbers, from the part that holds them, repeated in every lane."""
    return total(rows * (factor * lane_mask(block, layout)), layout.lane_size, layout.slots)


@dataclass(frozen=True)
class Diagonals:
    """An encrypted matrix times an encrypted vector, by the matrix's diagonals (Halevi and Shoup).

    A *tall* vector has one slot for each row. A *short* one has a slot for each column, and repeats every `width`
    slots.
    """

    slots: int
    width: int  # the number of diagonals: a power of two, and no less than that of the columns

    @property
    def _baby_steps(self) -> int:
        """Rotations of the vector. They cost half as much as the giant steps, which also relinearise."""
        return 1 << self.width.bit_length() // 2

    @property
    def rotation_steps(self) -> set[int]:
        return {1, self._baby_steps, *(step for step in powers_below(self.slots) if step >= self.width)}

    def short(self, values: Floats) -> Floats:
        return np.tile(np.pad(values, (0, self.width - len(values))), self.slots // self.width)

    def from_short(self, slots: Floats) -> Floats:
        return np.asarray(slots.reshape(-1, self.width).mean(axis=0))

    def pack(self, matrix: Floats) -> Iterator[Floats]:
        """The diagonals by which `times` takes a short vector to a tall one."""
        padded, slot = self._padded(matrix), np.arange(self.slots)
        for number in range(self.width):
            yield self._turned_back(padded[slot, (slot + number) % self.width], number)

    def pack_square(self, matrix: Floats) -> Iterator[Floats]:
        """The diagonals by which `times` takes a short vector to another."""
        return self.pack(np.tile(self._padded(matrix)[: self.width], (self.slots // self.width, 1)))

    def pack_transposed(self, matrix: Floats) -> Iterator[Floats]:
        """The diagonals by which `times`, and then `folded`, take a tall vector to a short one."""
        padded, slot = self._padded(matrix), np.arange(self.slots)
        for number in range(self.width):
            yield self._turned_back(padded[(slot + number) % self.slots, slot % self.width], number)

    def times(self, diagonals: Cipher, vector: Cipher) -> Cipher:
        """The sum of each diagonal times the vector, rotated by that diagonal's number. It takes one level."""
        size, rotated = self._baby_steps, [vector]
        while len(rotated) < size:
            rotated.append(rotated[-1].rotate(1))
        sums = [dot(list(zip(diagonals[at : at + size], rotated, strict=True))) for at in range(0, self.width, size)]
        product = sums.pop()
        while sums:
            product = product.rotate(size) + sums.pop()
        return product

    def folded(self, product: Cipher) -> Cipher:
        return total(product, self.width, self.slots)

    def _padded(self, matrix: Floats) -> Floats:
        return np.pad(matrix, [(0, self.slots - matrix.shape[0]), (0, self.width - matrix.shape[1])])

    def _turned_back(self, diagonal: Floats, number: int) -> Floats:
        """A diagonal, rotated against the giant steps that its product will take."""
        return np.roll(diagonal, number - number % self._baby_steps)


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
