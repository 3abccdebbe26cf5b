"""The secret key and what needs it. Keys are made for one audit and live only in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from ..._types import Complexes, Floats
from ..backend import Backend, Parameters, Raw, import_for

Key = tuple[str, BinaryIO]  # a stream, as bootstrapping keys run to gigabytes

_STOCK = 128
_KEY_CLASSES = {"clear": "ClearKeys", "openfhe": "OpenFheKeys", "pyfhel": "PyfhelKeys", "tenseal": "TenSealKeys"}


class KeyHolder(ABC):
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._zeros: list[Raw] = []

    @abstractmethod
    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
        """The public keys that ML needs to multiply, and to rotate by these steps. Each is read before the next."""

    def public_key(self) -> BinaryIO:
        """The key with which ML hides how it came by a result."""
        raise NotImplementedError

    @abstractmethod
    def _encrypt(self, values: Floats | Complexes | None, level: int) -> Raw:
        """Encrypts the values, or zeros if they are None."""

    @abstractmethod
    def _decrypt(self, cipher: Raw) -> Complexes: ...

    def encrypt(self, values: Floats | Complexes, level: int | None = None) -> bytes:
        """Encrypts the values, by default at the top level. A lower one is quicker, and shorter."""
        top = self.backend.parameters.levels
        if values.shape != (self.backend.parameters.slots,) or not np.isfinite(values).all():
            raise ValueError("a ciphertext takes one finite number for each slot")
        if level is not None or not self._zeros:
            return self.backend.dump(self._encrypt(values, top if level is None else level))
        # CKKS encrypts by adding the message to a fresh encryption of zero. Each is used once.
        return self.backend.dump(self.backend.add_prepared(self._zeros.pop(), self.backend.prepare(values, top)))

    def work_ahead(self) -> bool:
        """Does the costly part of one later encryption now; False once enough are in stock."""
        if len(self._zeros) < _STOCK:
            self._zeros.append(self._encrypt(None, self.backend.parameters.levels))
        return len(self._zeros) < _STOCK

    def decrypt(self, data: bytes) -> Floats:
        """The real part of each slot."""
        return self.decrypt_complex(data).real.copy()

    def decrypt_complex(self, data: bytes) -> Complexes:
        return self._decrypt(self.backend.load(data)[0])


def generate(parameters: Parameters) -> KeyHolder:
    module = import_for("fairfhe._ckks.keys", parameters)
    keys: KeyHolder = getattr(module, _KEY_CLASSES[parameters.backend])(parameters)
    return keys
