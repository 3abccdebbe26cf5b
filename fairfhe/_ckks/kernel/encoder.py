"""Numbers in slots, as the coefficients of the polynomial that SEAL decodes to them."""

import numpy as np

from ..._types import Complexes, Floats


class Encoder:
    """The encoder of slots as a polynomial.

    Slot j is the polynomial at ζ^(3^j). With two coefficients to a complex number, that is an FFT.
    """

    def __init__(self, ring: int) -> None:
        exponents = np.array([pow(3, slot, 2 * ring) for slot in range(ring // 2)])
        exponents[1::2] = 2 * ring - exponents[1::2]  # the conjugate points, so that all are 1 modulo 4
        self._slots = np.argsort(exponents)
        self._signs = np.where(self._slots % 2, -1.0, 1.0)
        self._twist = np.exp(-1j * np.pi * np.arange(ring // 2) / ring) / (ring // 2)

    def coefficients(self, values: Floats | Complexes, scale: float) -> Floats:
        ordered = np.asarray(values, np.complex128).take(self._slots)
        ordered.imag *= self._signs
        paired = np.fft.fft(ordered, out=ordered)
        paired *= self._twist
        coefficients = np.empty((2, len(paired)))
        np.multiply(paired.real, scale, out=coefficients[0])
        np.multiply(paired.imag, scale, out=coefficients[1])
        return np.rint(coefficients, out=coefficients).ravel()
