"""CKKS parameters. Each party derives them from the job, so none are taken from the peer."""

import os
from dataclasses import dataclass, replace

from .._types import BackendName, Refresh, Solve

_TOY_RING = 1024  # insecure, and quick enough for tests
_REDUCTION_DEPTH = 10  # of a bootstrap, between its two linear transforms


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
    transform_levels: int = 2  # of each of a bootstrap's transforms. With fewer, it needs more keys and rotations
    reserved_levels: int = 1  # a bootstrap needs one to start with. If it is not reserved, the caller must leave it

    @property
    def depth(self) -> int:
        return len(self.prime_bits) - 2

    @property
    def levels(self) -> int:
        """How many multiplications in a row a fresh or refreshed ciphertext allows."""
        if not self.bootstrap_passes:
            return self.depth
        bootstrap = _REDUCTION_DEPTH + 2 * self.transform_levels + self.bootstrap_passes - 1
        return self.depth - bootstrap - self.reserved_levels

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


def derive(backend: BackendName, refresh: Refresh, solve: Solve = "ml") -> Parameters:
    """Every set keeps to docs/method/architecture.md's limits for 128-bit security. The libraries' are looser."""
    bits = 0 if backend == "clear" else 128
    if refresh == "bootstrap":
        # 1,532 bits of the 1,553 that a sparse secret may have. Six digits need four key-switching primes.
        secure = Parameters(
            backend,
            ring=65536,
            slots=128,
            prime_bits=(59, *[56] * 22, 60),
            gain=1.0,
            security_bits=bits,
            pivot_floor=2.0**-12,
            bootstrap_passes=2,
            digits=6,
        )
        if solve == "comp":  # each step corrects the last one's error, so one pass will do, and a step gets ten levels
            secure = replace(secure, slots=32768, bootstrap_passes=1, transform_levels=1, reserved_levels=0)
        if os.environ.get("FAIRFHE_TESTS_ONLY") == "insecure-toy-ring":
            return replace(secure, ring=_TOY_RING, slots=min(secure.slots, _TOY_RING // 2), security_bits=0)
        return secure
    ring = 16384 if backend == "openfhe" else 8192
    if refresh == "none":
        return Parameters(backend, ring, slots=4096, prime_bits=(60, 58, 60), gain=1.0, security_bits=bits, digits=2)
    if backend == "openfhe":  # its larger ring has bits to spare
        return Parameters(backend, ring, slots=4096, prime_bits=(60, 49, 49, 60), gain=256.0, security_bits=bits)
    # All 214 bits that ring 8,192 may have. A rotation's noise grows with the base prime over the last one, so the
    # base gives way, down to room for twice the gain. (59, 48, 48, 59) fails Comp's check on nearly collinear terms.
    return Parameters(backend, ring, slots=4096, prime_bits=(58, 48, 48, 60), gain=256.0, security_bits=bits)
