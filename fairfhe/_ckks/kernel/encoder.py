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
        self._signs = np.column_stack([np.ones(ring // 2), np.where(self._slots % 2, -1.0, 1.0)]).ravel()
        self._twist = np.exp(-1j * np.pi * np.arange(ring // 2) / ring) / (ring // 2)

    def coefficients(self, values: Floats | Complexes, scale: float) -> Floats:
        """The rounded coefficients of the polynomial that encodes each row of `values`.

        A polynomial's coefficients come in two rows: those of the lower powers, and then those of the upper.
        """
        paired = np.asarray(values, np.complex128).take(self._slots, axis=1, mode="clip")  # skips a check
        parts = paired.view(np.float64)
        parts *= self._signs
        np.fft.fft(paired, out=paired)
        paired *= self._twist * scale
        np.rint(parts, out=parts)
        return parts.reshape(len(parts), -1, 2).transpose(0, 2, 1)
