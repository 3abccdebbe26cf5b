"""What SEAL's bindings and the kernel share: exact scales, and a check of bytes before SEAL parses them."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Complexes, Floats
from . import seal_format
from .backend import Backend, Plain, Prepared, Raw, refusing
from .parameters import Parameters

_CACHE_BYTES = 48 << 20  # of plaintexts


class Seal(Backend):
    def __init__(self, parameters: Parameters, primes: Sequence[int]) -> None:
        super().__init__(parameters)
        self.primes = [int(prime) for prime in primes]
        # Every level has one exact scale. Starting at the top prime makes the top two equal.
        self.scales = [float(primes[parameters.levels])]
        for level in range(parameters.levels, 0, -1):
            self.scales.insert(0, self.scales[0] * self.scales[0] / float(primes[level]))
        plaintext_bytes = 8 * parameters.ring * (parameters.levels + 1)
        self._encoded = lru_cache(_CACHE_BYTES // plaintext_bytes)(self._encode_bytes)
        self._rescaling_one = cache(self._encode_rescaling_one)
        self._imaginary_unit = cache(self._encode_imaginary_unit)

    @abstractmethod
    def encode(self, values: NDArray[Any], level: int, scale: float) -> Any: ...

    @abstractmethod
    def _parse(self, data: bytes) -> Raw: ...

    @abstractmethod
    def _parse_key(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def _drop_prime(self, a: Raw) -> Raw: ...

    def plaintext(self, plain: Plain, level: int) -> Any:
        return self._encoded(np.asarray(plain, dtype=np.float64).tobytes(), level)

    def _encode_bytes(self, packed: bytes, level: int) -> Any:
        return self.prepare(np.broadcast_to(np.frombuffer(packed), self.parameters.slots).copy(), level)

    def prepare(self, values: Floats | Complexes, level: int) -> Prepared:
        # SEAL refuses a product with what rounds to zero. One unit in the last place is as good.
        if np.sqrt(np.vdot(values, values).real) * self.scales[level] < self.parameters.slots:
            values = np.full(len(values), 1 / self.scales[level])
        return self.encode(values, level, self.scales[level])

    def _encode_imaginary_unit(self, level: int) -> Any:
        # These slots are the monomial X^(ring/2), which is exact at scale 1.
        return self.encode(np.tile([1j, -1j], self.parameters.slots // 2), level, 1.0)

    def add_plain(self, a: Raw, level: int, plain: Plain) -> Raw:
        return self.add_prepared(a, self.plaintext(plain, level))

    def multiply_plain(self, a: Raw, level: int, plain: Plain) -> Raw:
        return self.multiply_prepared(a, self.plaintext(plain, level))

    def times_i(self, a: Raw, level: int) -> Raw:
        return self.multiply_prepared(a, self._imaginary_unit(level))

    def lower(self, a: Raw, level: int, target: int) -> Raw:
        for _ in range(level - target - 1):
            a = self._drop_prime(a)
        if self.scales[target] == self.scales[level]:
            return self._drop_prime(a)
        return self._relabelled(self.finish(self.multiply_prepared(a, self._rescaling_one(level, target))), target)

    def _relabelled(self, a: Raw, level: int) -> Raw:
        a.scale = self.scales[level]  # it may be off in the last bit
        return a

    def _encode_rescaling_one(self, level: int, target: int) -> Any:
        scale = self.scales[target] * self.primes[target + 1] / self.scales[level]
        return self.encode(np.ones(self.parameters.slots), target + 1, scale)

    def load(self, data: bytes) -> tuple[Raw, int]:
        level = seal_format.primes_in(data, self.parameters.ring) - 1
        with refusing("ciphertext"):
            seal_format.require(0 <= level <= self.parameters.levels)
            seal_format.check_ciphertext(data, self.parameters.ring, level + 1, self.scales[level])
            return self._parse(data), level

    def load_key(self, name: str, pieces: Iterable[bytes]) -> None:
        data = b"".join(pieces)
        with refusing("key"):
            if name == "public":
                seal_format.check_ciphertext(data, self.parameters.ring, len(self.primes), 1.0)
            else:
                seal_format.key_entries(data, name, self.parameters)
            self._parse_key(name, data)
        self._keys.add(name)
