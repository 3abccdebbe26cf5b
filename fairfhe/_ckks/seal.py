"""What every binding of Microsoft SEAL needs: exact scales, and a check of bytes before SEAL parses them."""

import struct
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Complexes, Floats
from .backend import Backend, Plain, Prepared, Raw, refusing
from .parameters import Parameters

_HEADER = struct.Struct("<HBBBBHQ")  # magic, header size, major, minor, compression, reserved, total size
_SHAPE = struct.Struct("<?QQQdQ")  # NTT form, polynomials, ring, primes, scale, correction factor
_COUNT = struct.Struct("<Q")
_BODY = 48  # a header and the id of the parameters come first in every object
_OVERHEAD = 113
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
        if np.linalg.norm(values) * self.scales[level] < self.parameters.slots:
            values = np.full(len(values), 1 / self.scales[level])
        return self.encode(values, level, self.scales[level])

    def _encode_imaginary_unit(self, level: int) -> Any:
        # These slots are the monomial X^(ring/2), which is exact at scale 1.
        return self.encode(np.tile([1j, -1j], self.parameters.slots // 2), level, 1.0)

    def multiply_plain(self, a: Raw, level: int, plain: Plain) -> Raw:
        return self.multiply_prepared(a, self.plaintext(plain, level))

    def times_i(self, a: Raw, level: int) -> Raw:
        return self.multiply_prepared(a, self._imaginary_unit(level))

    def lower(self, a: Raw, level: int, target: int) -> Raw:
        for _ in range(level - target - 1):
            a = self._drop_prime(a)
        if self.scales[target] == self.scales[level]:
            return self._drop_prime(a)
        a = self.finish(self.multiply_prepared(a, self._rescaling_one(level, target)))
        a.scale = self.scales[target]  # it may be off in the last bit
        return a

    def _encode_rescaling_one(self, level: int, target: int) -> Any:
        scale = self.scales[target] * self.primes[target + 1] / self.scales[level]
        return self.encode(np.ones(self.parameters.slots), target + 1, scale)

    def load(self, data: bytes) -> tuple[Raw, int]:
        level = (len(data) - _OVERHEAD) // (16 * self.parameters.ring) - 1
        with refusing("ciphertext"):
            _require(0 <= level <= self.parameters.levels)
            _require(self._skip_polynomials(data, 0, level + 1, self.scales[level]) == len(data))
            return self._parse(data), level

    def load_key(self, name: str, pieces: Iterable[bytes]) -> None:
        data = b"".join(pieces)
        with refusing("key"):
            if name == "public":
                _require(self._skip_polynomials(data, 0, len(self.primes), 1.0) == len(data))
            else:
                self._check_switching_key(name, data)
            self._parse_key(name, data)
        self._keys.add(name)

    def _check_switching_key(self, name: str, data: bytes) -> None:
        _require(name in ("relinearisation", "rotation"))
        _check_header(data, 0, len(data))
        (entries,) = _COUNT.unpack_from(data, _BODY)
        # SEAL reads a relinearisation key's one entry unchecked. A rotation key has a place for every rotation.
        _require(entries == (1 if name == "relinearisation" else self.parameters.ring))
        offset, primes = _BODY + _COUNT.size, len(self.parameters.prime_bits)
        filled = 0
        for _ in range(entries):
            (digits,) = _COUNT.unpack_from(data, offset)
            _require(digits in (0, primes - 1))
            filled += bool(digits)
            offset += _COUNT.size
            for _ in range(digits):
                offset = self._skip_polynomials(data, offset, primes, 1.0)
        _require(filled > 0 and offset == len(data))

    def _skip_polynomials(self, data: bytes, start: int, primes: int, scale: float) -> int:
        """Checks every size that SEAL's loader trusts in a pair of polynomials; returns where it ends."""
        ring = self.parameters.ring
        words = 2 * ring * primes
        size = _OVERHEAD + 8 * words
        array = start + _BODY + _SHAPE.size
        _check_header(data, start, size)
        _require(_SHAPE.unpack_from(data, start + _BODY) == (True, 2, ring, primes, scale, 1))
        _check_header(data, array, start + size - array)
        _require(_COUNT.unpack_from(data, array + _HEADER.size) == (words,))
        return start + size


def _check_header(data: bytes, start: int, size: int) -> None:
    magic, header, major, _, compression, _, total = _HEADER.unpack_from(data, start)
    _require((magic, header, major, compression, total) == (0xA15E, _HEADER.size, 4, 0, size))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
