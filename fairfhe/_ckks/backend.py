"""What a CKKS library must provide. Only `Cipher` and the key holders call it."""

import importlib
from abc import ABC, abstractmethod
from typing import Any

from .._errors import InputError
from .._types import Floats
from .parameters import Parameters

Raw = Any  # the library's own ciphertext
Plain = float | Floats


class Backend(ABC):
    """Operands of one call are at the same level. Only `accumulate` changes an argument.

    A product is unfinished: it can only be accumulated, and `finish` takes it one level down.
    That lets a long sum of products pay for one key switch.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters

    @abstractmethod
    def load_key(self, name: str, data: bytes) -> None: ...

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
    def multiply(self, a: Raw, b: Raw) -> Raw: ...

    @abstractmethod
    def multiply_plain(self, a: Raw, level: int, plain: Plain) -> Raw: ...

    @abstractmethod
    def accumulate(self, total: Raw, product: Raw) -> Raw: ...

    @abstractmethod
    def finish(self, product: Raw) -> Raw: ...

    @abstractmethod
    def lower(self, a: Raw, level: int) -> Raw:
        """The same values, one level below `level`."""

    @abstractmethod
    def rotate(self, a: Raw, step: int) -> Raw:
        """Rotates left by a step that has a key."""

    @abstractmethod
    def times_i(self, a: Raw, level: int) -> Raw:
        """Multiplies even slots by i and odd ones by −i, at no cost in levels."""


def import_for(package: str, parameters: Parameters) -> Any:
    """The module of `package` that is named after the back end."""
    try:
        return importlib.import_module(f"{package}.{parameters.backend}")
    except ImportError as error:
        raise InputError(
            f"The {parameters.backend} back end cannot be loaded ({error}). ./run in a checkout installs it."
        ) from error


def open_backend(parameters: Parameters) -> Backend:
    backend: Backend = import_for("fairfhe._ckks", parameters).Library(parameters)
    return backend
