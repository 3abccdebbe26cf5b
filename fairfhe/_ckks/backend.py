"""CKKS parameters, what a CKKS library must provide, and how one is loaded.

Each party derives the parameters from the job, so none are taken from the peer.
"""

import importlib
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from importlib import metadata
from itertools import starmap
from typing import Any

import numpy as np

from .._errors import InputError, PeerError
from .._types import BackendName, Complexes, Floats, Refresh, Solve
from .embedding import embedding

Raw = Any  # the library's own ciphertext
Plain = float | Floats
Prepared = Any  # a plain factor, in the form in which the library multiplies by it
Terms = Sequence[Sequence[tuple[Raw, Raw]]]  # for each of several sums, its pairs of factors

_BACKEND_CLASSES = {
    "clear": "ClearBackend",
    "openfhe": "OpenFheBackend",
    "pyfhel": "PyfhelBackend",
    "tenseal": "TenSealBackend",
}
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


class Backend(ABC):
    """The CKKS operations that a back end provides. A learner reaches them only through `Cipher`.

    Operands of one call are at the same level. Only `accumulate` and `add_products` change an argument.

    A product is unfinished: it can only be accumulated, and `finish` takes it one level down.
    That lets a long sum of products pay for one key switch.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self._keys: set[str] = set()

    def _require_key(self, name: str) -> None:
        if name not in self._keys:
            raise PeerError(f"The {name} key never arrived.")

    @abstractmethod
    def load_key(self, name: str, pieces: Iterable[bytes]) -> None: ...

    @abstractmethod
    def load(self, data: bytes) -> tuple[Raw, int]:
        """The ciphertext and its level. Raises PeerError for bytes that hold none."""

    def expanded(self, data: bytes) -> bytes:
        """The bytes that `load` takes, from those of `KeyHolder.encrypt_seeded`."""
        return data

    @abstractmethod
    def dump(self, a: Raw) -> bytes: ...

    @abstractmethod
    def add(self, a: Raw, b: Raw) -> Raw: ...

    @abstractmethod
    def negate(self, a: Raw) -> Raw: ...

    @abstractmethod
    def multiply(self, a: Raw, b: Raw) -> Raw: ...

    @abstractmethod
    def accumulate(self, total: Raw, product: Raw) -> Raw: ...

    @abstractmethod
    def finish(self, product: Raw) -> Raw: ...

    @abstractmethod
    def lower(self, a: Raw, level: int, target: int) -> Raw:
        """The same values, at a lower level."""

    @abstractmethod
    def rotate(self, a: Raw, step: int) -> Raw:
        """Rotates left by a step that has a key."""

    @abstractmethod
    def prepare(self, values: Floats | Complexes, level: int) -> Prepared:
        """Encodes the values once, for any number of products at that level."""

    def prepare_each(self, rows: Complexes, level: int) -> list[Prepared]:
        """Prepares each row as a factor of its own."""
        return [self.prepare(values, level) for values in rows]

    def prepare_polynomials(self, coefficients: Floats, level: int) -> list[Prepared]:
        """Prepares the polynomial whose first coefficients are in each row. Needs `complex_slots`."""
        return self.prepare_each(embedding(self.parameters.ring).slots(coefficients), level)

    def plaintext(self, plain: Plain, level: int) -> Prepared:
        """Prepares one number for all slots, or one for each."""
        return self.prepare(np.broadcast_to(plain, self.parameters.slots), level)

    def add_prepared(self, a: Raw, term: Prepared) -> Raw:
        return self.add(a, term)

    def multiply_prepared(self, a: Raw, factor: Prepared) -> Raw:
        return self.multiply(a, factor)

    def add_plain(self, a: Raw, level: int, plain: Plain) -> Raw:
        return self.add_prepared(a, self.plaintext(plain, level))

    def multiply_plain(self, a: Raw, level: int, plain: Plain) -> Raw:
        return self.multiply_prepared(a, self.plaintext(plain, level))

    def add_products(self, totals: list[Raw], terms: Terms, *, prepared: bool = False) -> list[Raw]:
        """Adds to each unfinished total, or with none begins them. All have as many terms."""
        multiply = self.multiply_prepared if prepared else self.multiply
        sums = [reduce(self.accumulate, starmap(multiply, pairs)) for pairs in terms]
        return list(map(self.accumulate, totals, sums)) if totals else sums

    def conjugate(self, a: Raw) -> Raw:
        """Conjugates every slot, which needs the key for a rotation by 0."""
        raise NotImplementedError

    def encrypt_publicly(self, values: Complexes, level: int) -> Raw:
        """Encrypts with the public key, for split data."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027 - most libraries keep nothing global
        """Forgets the keys."""

    def times_monomial(self, a: Raw, level: int, power: int) -> Raw:
        """Moves every coefficient up by `power` places, exactly and at no cost in levels. Needs `complex_slots`."""
        raise NotImplementedError

    def times_i(self, a: Raw, level: int) -> Raw:
        """Multiplies even slots by i and odd ones by −i, which are the slots of X^(ring/2)."""
        return self.times_monomial(a, level, self.parameters.ring // 2)

    def bootstrap(self, a: Raw) -> Raw:
        """The same values at the top level. Needs `bootstrap_passes`."""
        raise NotImplementedError


@contextmanager
def refusing(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, MemoryError, struct.error) as error:
        raise PeerError(f"The other party sent a malformed {what}.") from error


def open_library(parameters: Parameters) -> Backend:
    """The back end that calls the library itself. No library is imported before it is needed."""
    try:
        module = importlib.import_module(f"fairfhe._ckks.{parameters.backend}")
    except ImportError as error:
        advice = "In a checkout, ./run installs it."
        if parameters.backend == "openfhe":
            advice += " It runs on Linux x86-64 with Python 3.10 only."
        raise InputError(f"The {parameters.backend} back end cannot be loaded ({error}). {advice}") from error
    backend: Backend = getattr(module, _BACKEND_CLASSES[parameters.backend])(parameters)
    return backend


def open_backend(parameters: Parameters) -> Backend:
    """The back end for ML's arithmetic. On SEAL's ciphertexts, that is the kernel, if it can run."""
    if parameters.backend not in ("pyfhel", "tenseal") or not _allows_machine_code():
        return open_library(parameters)
    backend: Backend = importlib.import_module("fairfhe._ckks.kernel.evaluator").Evaluator(parameters)
    return backend


def _allows_machine_code() -> bool:
    """Whether this process may have executable memory, which systemd and SELinux can forbid."""
    from llvmlite import binding  # slow to load, and only ML needs it

    try:
        binding.check_jit_execution()
    except OSError:
        return False
    return True


def library_version(backend: str) -> str:
    """The library's version, or "" if there is none. Two versions of one library may not read each other's bytes."""
    try:
        version = "" if backend == "clear" else metadata.version(backend)
    except metadata.PackageNotFoundError:
        return ""
    if backend == "openfhe":  # 1.6.1.0.22.4 is OpenFHE 1.6.1, in its first wheel for Ubuntu 22.04
        return ".".join(version.split(".")[:3])
    return version
