"""Keys on Pyfhel."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np

from ..._types import Complexes, Floats
from ..backend import Parameters, Raw
from ..pyfhel import PyfhelBackend
from . import Key, KeyHolder


class PyfhelKeys(KeyHolder):
    backend: PyfhelBackend

    def __init__(self, parameters: Parameters) -> None:
        super().__init__(PyfhelBackend(parameters))
        self._context = self.backend.context
        self._context.keyGen()

    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
        self._context.relinKeyGen()
        yield "relinearisation", BytesIO(self._context.to_bytes_relin_key(compr_mode="none"))
        self._context.rotateKeyGen(list(steps) or [1])  # no steps would mean all of them
        yield "rotation", BytesIO(self._context.to_bytes_rotate_key(compr_mode="none"))

    def public_key(self) -> BytesIO:
        return BytesIO(self._context.to_bytes_public_key(compr_mode="none"))

    def _encrypt(self, values: Floats | Complexes | None, level: int) -> Raw:
        backend = self.backend
        encoded = backend.plaintext(0.0, level) if values is None else backend.prepare(values, level)
        return self._context.encryptPtxt(encoded)

    def _decrypt(self, cipher: Raw) -> Complexes:
        return np.asarray(self._context.decryptComplex(cipher))
