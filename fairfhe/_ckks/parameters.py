"""CKKS parameters. Each party derives them from the job, so none are taken from the peer."""

import os
from dataclasses import dataclass, replace

from .._types import BackendName, Refresh

_TOY_RING = 1024  # insecure, and quick enough for tests
_BOOTSTRAP_DEPTH = 14  # each pass takes one more level, which a ciphertext must still have when it starts


@dataclass(frozen=True)
class Parameters:
    backend: BackendName
    ring: int
    slots: int
    prime_bits: tuple[int, ...]  # the base prime, one prime for each level, the key-switching prime (OpenFHE: several)
    gain: float  # squared length of a column: as large as the base prime allows, to stay above the noise
    security_bits: int
    pivot_floor: float = 2.0**-20  # ML can invert a matrix whose variance inflation stays below 1 / this
    bootstrap_passes: int = 0  # a second pass removes the first one's error
    bootstrap_slots: int = 128  # a bootstrapped ciphertext repeats with this period
    digits: int = 3  # OpenFHE splits a key switch into this many

    @property
    def depth(self) -> int:
        return len(self.prime_bits) - 2

    @property
    def levels(self) -> int:
        """How many multiplications in a row a fresh or refreshed ciphertext allows."""
        return self.depth - (_BOOTSTRAP_DEPTH + self.bootstrap_passes if self.bootstrap_passes else 0)

    @property
    def complex_slots(self) -> bool:
        return self.backend != "openfhe"


def deep(backend: BackendName) -> Parameters:
    """The parameters for a logistic fit on split data, which is never refreshed.

    They take all 430 bits that ring 16,384 may have.

    The levels go to the predictor (1), a series of degree 31 (5), a sensitive column (1) and the totals (1).
    """
    bits = 0 if backend == "clear" else 128
    return Parameters(backend, 16384, slots=8192, prime_bits=(53, *[40] * 8, 57), gain=1024.0, security_bits=bits)


def derive(backend: BackendName, refresh: Refresh) -> Parameters:
    """Every set keeps to the limits for 128-bit security in docs/trust.md. The libraries' own checks allow more."""
    if refresh == "bootstrap":
        # 1,532 bits of the 1,553 that a sparse secret may have. Six digits need four key-switching primes.
        secure = Parameters(
            backend,
            ring=65536,
            slots=128,
            prime_bits=(59, *[56] * 22, 60),
            gain=1.0,
            security_bits=128,
            pivot_floor=2.0**-12,
            bootstrap_passes=2,
            digits=6,
        )
        toy = os.environ.get("FAIRFHE_TESTS_ONLY") == "insecure-toy-ring"
        return replace(secure, ring=_TOY_RING, security_bits=0) if toy else secure
    bits = 0 if backend == "clear" else 128
    ring = 16384 if backend == "openfhe" else 8192
    if refresh == "none":
        return Parameters(backend, ring, slots=4096, prime_bits=(60, 58, 60), gain=1.0, security_bits=bits, digits=2)
    if backend == "openfhe":  # its larger ring has bits to spare
        return Parameters(backend, ring, slots=4096, prime_bits=(60, 49, 49, 60), gain=256.0, security_bits=bits)
    # All 214 bits that ring 8,192 may have. A rotation's noise grows with the base prime over the last one, so the
    # base gives way, down to room for twice the gain. (59, 48, 48, 59) fails Comp's check on nearly collinear terms.
    return Parameters(backend, ring, slots=4096, prime_bits=(58, 48, 48, 60), gain=256.0, security_bits=bits)
