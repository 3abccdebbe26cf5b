"""What SEAL's bindings and the kernel share: exact scales, and SEAL's uncompressed bytes.

SEAL's loader trusts the sizes in those bytes, so each is checked here first. Bytes that do not fit raise ValueError or
struct.error.
"""

import struct
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Complexes, Floats
from .backend import Backend, Parameters, Plain, Prepared, Raw, open_library, refusing
from .embedding import embedding

_HEADER = struct.Struct("<HBBBBHQ")  # magic, header size, major, minor, compression, reserved, total size
_SHAPE = struct.Struct("<?QQQdQ")  # NTT form, polynomials, ring, primes, scale, correction factor
_COUNT = struct.Struct("<Q")
_BODY = 48  # a header and the id of the parameters come first in every object
_OVERHEAD = 113
_MAGIC, _MAJOR = 0xA15E, 4
_SEED_BYTES = _HEADER.size + 1 + 64  # a header, the number of a generator, and its seed
_BLAKE2XB = 1  # the generator that SEAL uses by default
_CACHE_BYTES = 48 << 20  # of plaintexts


class Seal(Backend):
    """A back end on SEAL's ciphertexts, which keeps their scales exact and checks the bytes that it loads."""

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
        self._monomial = cache(self._encode_monomial)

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

    def _encode_monomial(self, power: int, level: int) -> Any:
        # Its coefficients are whole numbers, so it is exact at scale 1.
        return self.encode(embedding(self.parameters.ring).monomial(power), level, 1.0)

    def times_monomial(self, a: Raw, level: int, power: int) -> Raw:
        return self.multiply_prepared(a, self._monomial(power, level))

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
        level = primes_in(data, self.parameters.ring) - 1
        with refusing("ciphertext"):
            _require(0 <= level <= self.parameters.levels)
            _require(_skip_polynomials(data, 0, self.parameters.ring, level + 1, self.scales[level]) == len(data))
            return self._parse(data), level

    def expanded(self, data: bytes) -> bytes:
        return self._tenseal.expanded(data)

    @cached_property
    def _tenseal(self) -> Backend:
        """TenSEAL's copy of SEAL, for what only its binding offers."""
        return open_library(replace(self.parameters, backend="tenseal"))

    def load_key(self, name: str, pieces: Iterable[bytes]) -> None:
        data = b"".join(pieces)
        with refusing("key"):
            if name == "public":
                _require(_skip_polynomials(data, 0, self.parameters.ring, len(self.primes), 1.0) == len(data))
            else:
                key_entries(data, name, self.parameters)
            self._parse_key(name, data)
        self._keys.add(name)


def primes_in(data: bytes, ring: int) -> int:
    return (len(data) - _OVERHEAD) // (16 * ring)


def key_entries(data: bytes, name: str, parameters: Parameters) -> dict[int, list[int]]:
    """The offset at which each digit of a switching key starts, for each entry that the key has."""
    _require(name in ("relinearisation", "rotation"))
    _check_header(data, 0, len(data))
    (entries,) = _COUNT.unpack_from(data, _BODY)
    # SEAL reads a relinearisation key's one entry unchecked. A rotation key has a place for every rotation.
    _require(entries == (1 if name == "relinearisation" else parameters.ring))
    offset, primes = _BODY + _COUNT.size, len(parameters.prime_bits)
    starts: dict[int, list[int]] = {}
    for entry in range(entries):
        (digits,) = _COUNT.unpack_from(data, offset)
        _require(digits in (0, primes - 1))
        offset += _COUNT.size
        for _ in range(digits):
            starts.setdefault(entry, []).append(offset)
            offset = _skip_polynomials(data, offset, parameters.ring, primes, 1.0)
    _require(bool(starts) and offset == len(data))
    return starts


def minor_version(data: bytes) -> int:
    return int(_HEADER.unpack_from(data)[3])


def as_version(data: bytes, minor: int, starts: Iterable[int] = (0,)) -> bytes:
    """The bytes, marked as those of another minor version, whose layout is the same. SEAL reads only its own.

    `starts` says where each pair of polynomials begins.
    """
    return _marked(data, minor, [0, *(start + offset for start in starts for offset in (0, _BODY + _SHAPE.size))])


def key_as_version(data: bytes, minor: int, name: str, parameters: Parameters) -> bytes:
    entries = [[0]] if name == "public" else key_entries(data, name, parameters).values()
    return as_version(data, minor, [start for starts in entries for start in starts])


def checked_seeded(data: bytes, minor: int, ring: int, primes: int, scale: float) -> bytes:
    """A ciphertext that has a seed in the place of its second polynomial, checked and marked as of this version."""
    array, seed = _BODY + _SHAPE.size, _OVERHEAD + 8 * ring * primes
    _require(len(data) == seed + _SEED_BYTES)
    _check_header(data, 0, len(data))
    _require(_SHAPE.unpack_from(data, _BODY) == (True, 2, ring, primes, scale, 1))
    _check_header(data, array, seed - array)
    _require(_COUNT.unpack_from(data, array + _HEADER.size) == (ring * primes,))
    _check_header(data, seed, _SEED_BYTES)
    _require(data[seed + _HEADER.size] == _BLAKE2XB)
    return _marked(data, minor, [0, array, seed])


def _marked(data: bytes, minor: int, headers: Sequence[int]) -> bytes:
    if all(_HEADER.unpack_from(data, header)[3] == minor for header in headers):
        return data
    marked = bytearray(data)
    for header in headers:
        size = _HEADER.unpack_from(data, header)[-1]
        marked[header : header + _HEADER.size] = _header(size, minor)
    return bytes(marked)


def identity_of(data: bytes, start: int) -> bytes:
    return data[start + _HEADER.size : start + _BODY]


def words_of(data: bytes, start: int, primes: int, ring: int) -> NDArray[np.uint64]:
    return np.frombuffer(data, np.uint64, 2 * primes * ring, start + _OVERHEAD).reshape(2, primes, ring)


def ciphertext(words: NDArray[np.uint64], identity: bytes, scale: float, minor: int) -> bytes:
    polynomials, primes, ring = words.shape
    shape = _SHAPE.pack(True, polynomials, ring, primes, scale, 1)
    array = _header(_HEADER.size + _COUNT.size + words.nbytes, minor) + _COUNT.pack(words.size)
    return b"".join([_header(_OVERHEAD + words.nbytes, minor), identity, shape, array, words.data])


def _header(size: int, minor: int) -> bytes:
    return _HEADER.pack(_MAGIC, _HEADER.size, _MAJOR, minor, 0, 0, size)


def _skip_polynomials(data: bytes, start: int, ring: int, primes: int, scale: float) -> int:
    """Checks a pair of polynomials, and returns where it ends."""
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
    _require((magic, header, major, compression, total) == (_MAGIC, _HEADER.size, _MAJOR, 0, size))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
