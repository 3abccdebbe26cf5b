"""What a CKKS library must provide. Only `Cipher` and the key holders call it."""

import importlib
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import metadata
from itertools import starmap
from typing import Any

from .._errors import InputError, PeerError
from .._types import Complexes, Floats
from .parameters import Parameters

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


class Backend(ABC):
    """The CKKS operations that a back end provides.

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

    @abstractmethod
    def dump(self, a: Raw) -> bytes: ...

    @abstractmethod
    def add(self, a: Raw, b: Raw) -> Raw: ...

    @abstractmethod
    def negate(self, a: Raw) -> Raw: ...

    @abstractmethod
    def add_plain(self, a: Raw, level: int, plain: Plain) -> Raw: ...

    @abstractmethod
    def add_prepared(self, a: Raw, term: Prepared) -> Raw: ...

    @abstractmethod
    def multiply(self, a: Raw, b: Raw) -> Raw: ...

    @abstractmethod
    def multiply_plain(self, a: Raw, level: int, plain: Plain) -> Raw: ...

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

    def multiply_prepared(self, a: Raw, factor: Prepared) -> Raw:
        raise NotImplementedError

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

    def times_i(self, a: Raw, level: int) -> Raw:
        """Multiplies even slots by i and odd ones by −i, at no cost in levels. Needs `complex_slots`."""
        raise NotImplementedError

    def bootstrap(self, a: Raw) -> Raw:
        """The same values at the top level. Needs `bootstrap_passes`."""
        raise NotImplementedError


@contextmanager
def refusing(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, MemoryError, struct.error) as error:
        raise PeerError(f"The other party sent a malformed {what}.") from error


def import_for(package: str, parameters: Parameters) -> Any:
    """The module of `package` that is named after the back end."""
    try:
        return importlib.import_module(f"{package}.{parameters.backend}")
    except ImportError as error:
        advice = "In a checkout, ./run installs it."
        if parameters.backend == "openfhe":
            advice += " It runs on Linux x86-64 with Python 3.10 only."
        raise InputError(f"The {parameters.backend} back end cannot be loaded ({error}). {advice}") from error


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


def open_library(parameters: Parameters) -> Backend:
    module = import_for("fairfhe._ckks", parameters)
    backend: Backend = getattr(module, _BACKEND_CLASSES[parameters.backend])(parameters)
    return backend


def library_version(backend: str) -> str:
    """The library's version, or "" if there is none. Two versions of one library may not read each other's bytes."""
    try:
        version = "" if backend == "clear" else metadata.version(backend)
    except metadata.PackageNotFoundError:
        return ""
    if backend == "openfhe":  # 1.6.1.0.22.4 is OpenFHE 1.6.1, in its first wheel for Ubuntu 22.04
        return ".".join(version.split(".")[:3])
    return version
