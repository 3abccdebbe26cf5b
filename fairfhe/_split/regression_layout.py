"""What both parties to a regression agree on: the series, the levels, the blocks of rows and the order of totals."""

from dataclasses import dataclass

import numpy as np

from .._ckks.backend import Parameters
from .._protocol.messages import Hessians
from .._stats.logistic import Likelihood
from .._types import Complexes, Floats, Ints
from .packing import Packing, Placement

DEEP = "deep "  # before the name of a key
COLUMN_LEVEL = 2  # of Comp's columns: one product with the slope, and one for the totals
WITNESS_POWER = 32
ROTATION_STEPS = (1, 8, 256)  # a key of this ring has 24 MB, so there are few


@dataclass(frozen=True)
class Series:
    """σ(η + u) for |u| up to `reach`, whatever η is. A test holds it to `error`."""

    depth: int
    reach: float
    error: float

    @property
    def size(self) -> int:
        return 1 << self.depth

    def level(self, hessian: Hessians) -> int:
        """The level at which u is needed. The witness takes five squarings."""
        return self.depth + (1 if hessian == "none" else COLUMN_LEVEL)


SERIES = (Series(4, 3.0, 8e-7), Series(5, 6.0, 2e-7), Series(5, 8.0, 7e-6))


def encrypted_pairs(columns: int, *, disjoint: bool) -> list[tuple[int, int]]:
    """The pairs of Comp's columns whose products the Hessian needs. The last is the check, which meets them all."""
    check = columns - 1
    return [(j, k) for j in range(check) for k in range(j, columns) if k in (j, check) or not disjoint]


def deep_packing(parameters: Parameters) -> Packing:
    return Packing(parameters.slots, baby_steps=8, longest_period=256, rotation_steps=ROTATION_STEPS)


@dataclass(frozen=True)
class DeepLayout:
    parameters: Parameters
    rows: int
    terms: int  # of ML's

    @property
    def packing(self) -> Packing:
        return deep_packing(self.parameters)

    @property
    def width(self) -> int:
        """Encrypted coefficients repeat with this period, two to a slot."""
        steps = self.packing.baby_steps
        return -(-self.terms // (2 * steps)) * steps

    @property
    def block_rows(self) -> int:
        """The last slots stay empty, since a rotation breaks the period there."""
        return self.parameters.slots - self.width

    @property
    def damping(self) -> float:
        """A unit column times the residuals adds up to at most √rows. This keeps that total within the gain."""
        return float(self.parameters.gain / np.sqrt(self.rows))

    def periods(self, columns: int, pairs: int, own_pairs: int, hessian: Hessians) -> list[int]:
        """The period of each ciphertext of totals: the witness; the residual with each of Comp's columns; their pairs;
        the residual, and each of those columns, with ML's; and the pairs of ML's.
        """
        packing, curved = self.packing, hessian != "none"
        bundles = packing.bundles(own_pairs) if hessian == "whole" else []
        singles, with_own = 1 + columns + curved * pairs, 1 + curved * columns
        return [1] * singles + [packing.period(self.terms)] * with_own + [packing.period(len(each)) for each in bundles]

    def repeated(self, coef: Floats) -> Complexes:
        """The coefficients in pairs, conjugated so that a product with two columns has their sum as its real part."""
        paired = np.pad(coef, (0, 2 * self.width - self.terms)).view(np.complex128)
        return np.resize(paired.conj(), self.parameters.slots)


# The levels of a sandwich's ciphertexts follow. A coefficient vector is sent one level above its rows.
FACTOR_LEVEL = 2  # of the two factors of z: one product for z, and one for its square
WIDEST_SERIES = SERIES[-1]  # the fit has shown that every row's shift is within its reach


def influence_level(*, masked: bool) -> int:
    """The level of h, which is first multiplied by any mask, and by the check's mix."""
    return FACTOR_LEVEL + 1 + masked


def shift_level(*, logistic: bool) -> int:
    """The level of the fitted shift, which goes through the series, or is multiplied by the weights."""
    return FACTOR_LEVEL + (WIDEST_SERIES.depth if logistic else 1)


@dataclass(frozen=True)
class RegressionPlan:
    """ML's side of a regression, as it goes to the workers."""

    layout: DeepLayout
    own_pairs: Ints  # of ML's columns that meet in some row
    columns: int  # of Comp's, whose last is the check
    disjoint: bool  # whether no two of the others meet in a row
    masked: bool  # whether Comp leaves some rows out, by an encrypted mask
    first_hessian: Hessians

    @property
    def encrypted_pairs(self) -> list[tuple[int, int]]:
        return encrypted_pairs(self.columns, disjoint=self.disjoint)

    def totals(self, hessian: Hessians) -> int:
        """How many numbers one point gives Comp."""
        crossing = len(self.encrypted_pairs) + self.columns * self.layout.terms if hessian != "none" else 0
        return 1 + self.columns + self.layout.terms + crossing + (len(self.own_pairs) if hessian == "whole" else 0)

    def periods(self, hessian: Hessians) -> list[int]:
        return self.layout.periods(self.columns, len(self.encrypted_pairs), len(self.own_pairs), hessian)


@dataclass(frozen=True)
class RowsAtMl:
    """One block of ML's rows."""

    x: Floats
    predictor: Floats  # of the fit without Comp's columns
    target: Floats
    weights: Floats

    @classmethod
    def of(cls, likelihood: Likelihood, coef: Floats, placement: Placement, rows: slice) -> "RowsAtMl":
        """A named row that ML does not use has a weight of 0."""
        own = placement.own(rows)
        x, target, weights = likelihood.x(own), likelihood.target[own], likelihood.weights[own]
        return cls(*(placement.spread(each, rows) for each in (x, x @ coef, target, weights)))
