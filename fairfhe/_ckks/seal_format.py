"""SEAL's uncompressed bytes. Its loader trusts the sizes in them, so each is checked here first.

Bytes that do not fit raise ValueError or struct.error.
"""

import struct
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from .parameters import Parameters

_HEADER = struct.Struct("<HBBBBHQ")  # magic, header size, major, minor, compression, reserved, total size
_SHAPE = struct.Struct("<?QQQdQ")  # NTT form, polynomials, ring, primes, scale, correction factor
_COUNT = struct.Struct("<Q")
_BODY = 48  # a header and the id of the parameters come first in every object
_OVERHEAD = 113
_MAGIC, _MAJOR = 0xA15E, 4


def primes_in(data: bytes, ring: int) -> int:
    return (len(data) - _OVERHEAD) // (16 * ring)


def check_ciphertext(data: bytes, ring: int, primes: int, scale: float) -> None:
    require(_skip_polynomials(data, 0, ring, primes, scale) == len(data))


def key_entries(data: bytes, name: str, parameters: Parameters) -> dict[int, list[int]]:
    """The offset at which each digit of a switching key starts, for each entry that the key has."""
    require(name in ("relinearisation", "rotation"))
    _check_header(data, 0, len(data))
    (entries,) = _COUNT.unpack_from(data, _BODY)
    # SEAL reads a relinearisation key's one entry unchecked. A rotation key has a place for every rotation.
    require(entries == (1 if name == "relinearisation" else parameters.ring))
    offset, primes = _BODY + _COUNT.size, len(parameters.prime_bits)
    starts: dict[int, list[int]] = {}
    for entry in range(entries):
        (digits,) = _COUNT.unpack_from(data, offset)
        require(digits in (0, primes - 1))
        offset += _COUNT.size
        for _ in range(digits):
            starts.setdefault(entry, []).append(offset)
            offset = _skip_polynomials(data, offset, parameters.ring, primes, 1.0)
    require(bool(starts) and offset == len(data))
    return starts


def minor_version(data: bytes) -> int:
    return int(_HEADER.unpack_from(data)[3])


def as_version(data: bytes, minor: int, starts: Iterable[int] = (0,)) -> bytes:
    """The bytes, marked as those of another minor version, whose layout is the same. SEAL reads only its own.

    `starts` says where each pair of polynomials begins.
    """
    marked = bytearray(data)
    for header in (0, *(start + offset for start in starts for offset in (0, _BODY + _SHAPE.size))):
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
    require(_SHAPE.unpack_from(data, start + _BODY) == (True, 2, ring, primes, scale, 1))
    _check_header(data, array, start + size - array)
    require(_COUNT.unpack_from(data, array + _HEADER.size) == (words,))
    return start + size


def _check_header(data: bytes, start: int, size: int) -> None:
    magic, header, major, _, compression, _, total = _HEADER.unpack_from(data, start)
    require((magic, header, major, compression, total) == (_MAGIC, _HEADER.size, _MAJOR, 0, size))


def require(condition: bool) -> None:
    if not condition:
        raise ValueError
