"""What both halves must agree on: the series, the levels, the blocks of rows and the order of the totals."""

from dataclasses import dataclass

import numpy as np

from ..._ckks.parameters import Parameters
from ..._protocol.messages import Hessians
from ..._types import Complexes, Floats
from ..sums.packing import Packing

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


def first_hessian(*, masked: bool, whitened: bool) -> Hessians:
    """What is summed at ML's own fit. ML's plain part of the Hessian holds only where no row is left out.

    That of whitened columns serves only as a guess, so it is never summed.
    """
    return "whole" if masked and not whitened else "sensitive"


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
