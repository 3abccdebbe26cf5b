"""The two ways to read a plaintext: as a polynomial's coefficients, and as its slots."""

from functools import cache

import numpy as np

from .._types import Complexes, Floats


class Embedding:
    """The map between a polynomial and the slots that SEAL decodes it to. It is plain arithmetic, with no secret.

    Slot j is the polynomial at ζ^(3^j). With two coefficients to a complex number, that is an FFT.
    """

    def __init__(self, ring: int) -> None:
        self._ring = ring
        self._exponents = np.array([pow(3, slot, 2 * ring) for slot in range(ring // 2)])
        # The conjugate points stand in for the odd slots, so that all exponents are 1 modulo 4.
        self._slots = np.argsort(np.where(self._exponents % 4 == 1, self._exponents, 2 * ring - self._exponents))
        self._places = np.argsort(self._slots)
        self._signs = np.column_stack([np.ones(ring // 2), np.where(self._slots % 2, -1.0, 1.0)]).ravel()
        self._twist = np.exp(1j * np.pi * np.arange(ring // 2) / ring)

    def coefficients(self, values: Floats | Complexes, scale: float = 1.0) -> Floats:
        """The coefficients, times the scale, of the polynomial that has each row of `values` in its slots.

        A polynomial's coefficients come in two rows: those of the lower powers, and then those of the upper.
        """
        paired = np.asarray(values, np.complex128).take(self._slots, axis=1, mode="clip")  # skips a check
        parts = paired.view(np.float64)
        parts *= self._signs
        np.fft.fft(paired, out=paired)
        paired *= self._twist.conj() * (scale / len(self._twist))
        return parts.reshape(len(parts), -1, 2).transpose(0, 2, 1)

    def slots(self, coefficients: Floats) -> Complexes:
        """The slots of the polynomials whose first coefficients are in these rows. The others are zeros."""
        paired = np.zeros((len(coefficients), self._ring // 2), np.complex128)
        lower, upper = np.split(coefficients, [self._ring // 2], axis=1)
        paired.real[:, : lower.shape[1]], paired.imag[:, : upper.shape[1]] = lower, upper
        paired *= self._twist
        np.fft.ifft(paired, norm="forward", out=paired)
        parts = paired.view(np.float64)
        parts *= self._signs
        return paired.take(self._places, axis=1, mode="clip")

    def monomial(self, power: int) -> Complexes:
        """The slots of X to this power."""
        return np.asarray(np.exp(1j * np.pi * (self._exponents * power % (2 * self._ring)) / self._ring))


@cache
def embedding(ring: int) -> Embedding:
    return Embedding(ring)
