"""CKKS parameters. Each party derives them from the job, so none are taken from the peer."""

from dataclasses import dataclass

from .._types import BackendName, Refresh


@dataclass(frozen=True)
class Parameters:
    backend: BackendName
    ring: int
    slots: int
    prime_bits: tuple[int, ...]  # the base prime, one prime for each level, the key-switching prime
    gain: float  # squared length of a column: as large as the base prime allows, to stay above the noise
    security_bits: int
    pivot_floor: float = 2.0**-20  # ML can invert a matrix whose variance inflation stays below 1 / this

    @property
    def levels(self) -> int:
        """How many multiplications in a row a fresh ciphertext allows."""
        return len(self.prime_bits) - 2


def derive(backend: BackendName, refresh: Refresh) -> Parameters:
    # 218 bits is the most that ring 8,192 carries at 128-bit security; SEAL enforces it.
    bits = 0 if backend == "clear" else 128
    if refresh == "none":
        return Parameters(backend, 8192, 4096, (60, 58, 60), 1.0, bits)
    return Parameters(backend, 8192, 4096, (60, 49, 49, 60), 256.0, bits)
