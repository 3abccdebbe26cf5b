"""Keys on TenSEAL."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
from tenseal import sealapi

from ..._types import Complexes, Floats
from ..backend import Parameters, Raw
from ..tenseal import TenSealBackend
from . import Key, KeyHolder


class TenSealKeys(KeyHolder):
    backend: TenSealBackend

    def __init__(self, parameters: Parameters) -> None:
        super().__init__(TenSealBackend(parameters))
        self._generator = sealapi.KeyGenerator(self.backend.context)
        self._encryptor = sealapi.Encryptor(self.backend.context, self._generator.secret_key())
        self._decryptor = sealapi.Decryptor(self.backend.context, self._generator.secret_key())

    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
        relinearisation, rotation = sealapi.RelinKeys(), sealapi.GaloisKeys()
        self._generator.create_relin_keys(relinearisation)
        yield "relinearisation", BytesIO(self.backend.dump(relinearisation))
        # Given positive numbers, this binding takes them for Galois elements, not steps.
        elements = self.backend.context.key_context_data().galois_tool().get_elts_from_steps(list(steps) or [1])
        self._generator.create_galois_keys(elements, rotation)
        yield "rotation", BytesIO(self.backend.dump(rotation))

    def public_key(self) -> BytesIO:
        key = sealapi.PublicKey()
        self._generator.create_public_key(key)
        return BytesIO(self.backend.dump(key))

    def _encrypt(self, values: Floats | Complexes | None, level: int) -> Raw:
        backend, cipher = self.backend, sealapi.Ciphertext()
        encoded = backend.plaintext(0.0, level) if values is None else backend.prepare(values, level)
        self._encryptor.encrypt_symmetric(encoded, cipher)
        return cipher

    def _decrypt(self, cipher: Raw) -> Complexes:
        encoded = sealapi.Plaintext()
        self._decryptor.decrypt(cipher, encoded)
        return np.array(self.backend.encoder.decode_complex(encoded))
