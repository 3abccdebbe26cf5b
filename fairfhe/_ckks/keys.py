"""The secret key and what needs it, on each library. Keys are made for one job and live only in memory."""

from __future__ import annotations

import ctypes
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from .._types import Complexes, Floats
from .backend import Backend, Parameters, Prepared, Raw, open_library, refusing

if TYPE_CHECKING:  # each loads its library, which a job on another back end need not have
    from .openfhe import OpenFheBackend
    from .pyfhel import PyfhelBackend
    from .tenseal import TenSealBackend

Key = tuple[str, BinaryIO]  # a stream, as bootstrapping keys run to gigabytes

_STOCK = 128  # of encryptions of zero


def generate(parameters: Parameters) -> KeyHolder:
    holders: dict[str, Callable[[Any], KeyHolder]]
    holders = {"clear": ClearKeys, "openfhe": OpenFheKeys, "pyfhel": PyfhelKeys, "tenseal": TenSealKeys}
    return holders[parameters.backend](open_library(parameters))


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
    def _encrypt(self, plaintext: Prepared) -> Raw: ...

    @abstractmethod
    def _decrypt(self, cipher: Raw) -> Complexes: ...

    def _plaintext(self, values: Floats | Complexes, level: int | None) -> Prepared:
        parameters = self.backend.parameters
        if values.shape != (parameters.slots,) or not np.isfinite(values).all():
            raise ValueError("a ciphertext takes one finite number for each slot")
        return self.backend.prepare(values, parameters.levels if level is None else level)

    def encrypt(self, values: Floats | Complexes, level: int | None = None) -> bytes:
        """Encrypts the values, by default at the top level. A lower one is quicker, and shorter."""
        backend, plaintext = self.backend, self._plaintext(values, level)
        if level is not None or not self._zeros:
            return backend.dump(self._encrypt(plaintext))
        # CKKS encrypts by adding the message to a fresh encryption of zero. Each is used once.
        return backend.dump(backend.add_prepared(self._zeros.pop(), plaintext))

    def encrypt_seeded(self, values: Complexes) -> bytes:
        """Encrypts at the top level, with a seed in the place of the random half. `Backend.expanded` restores that."""
        raise NotImplementedError

    def work_ahead(self) -> bool:
        """Does the costly part of one later encryption now; False once enough are in stock."""
        if len(self._zeros) < _STOCK:
            self._zeros.append(self._encrypt(self.backend.plaintext(0.0, self.backend.parameters.levels)))
        return len(self._zeros) < _STOCK

    def decrypt(self, data: bytes) -> Floats:
        """The real part of each slot."""
        return self.decrypt_complex(data).real.copy()

    def decrypt_complex(self, data: bytes) -> Complexes:
        return self._decrypt(self.backend.load(data)[0])


class ClearKeys(KeyHolder):
    """The clear back end has no secret. Its "keys" only list the rotations that a real key would allow."""

    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
        yield "relinearisation", BytesIO(b"")
        yield "rotation", BytesIO(np.array(steps, dtype=np.int64).tobytes())

    def public_key(self) -> BytesIO:
        return BytesIO(b"")

    def encrypt_seeded(self, values: Complexes) -> bytes:
        return self.encrypt(values)

    def _encrypt(self, plaintext: Prepared) -> Raw:
        return plaintext

    def _decrypt(self, cipher: Raw) -> Complexes:
        return np.array(cipher.values)


class PyfhelKeys(KeyHolder):
    backend: PyfhelBackend

    def __init__(self, backend: PyfhelBackend) -> None:
        super().__init__(backend)
        self._context = backend.context
        self._context.keyGen()

    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
        self._context.relinKeyGen()
        yield "relinearisation", BytesIO(self._context.to_bytes_relin_key(compr_mode="none"))
        self._context.rotateKeyGen(list(steps) or [1])  # no steps would mean all of them
        yield "rotation", BytesIO(self._context.to_bytes_rotate_key(compr_mode="none"))

    def public_key(self) -> BytesIO:
        return BytesIO(self._context.to_bytes_public_key(compr_mode="none"))

    def _encrypt(self, plaintext: Prepared) -> Raw:
        return self._context.encryptPtxt(plaintext)

    def _decrypt(self, cipher: Raw) -> Complexes:
        return np.asarray(self._context.decryptComplex(cipher))


class TenSealKeys(KeyHolder):
    backend: TenSealBackend

    def __init__(self, backend: TenSealBackend) -> None:
        from tenseal import sealapi

        super().__init__(backend)
        self._sealapi = sealapi
        self._generator = sealapi.KeyGenerator(backend.context)
        self._encryptor = sealapi.Encryptor(backend.context, self._generator.secret_key())
        self._decryptor = sealapi.Decryptor(backend.context, self._generator.secret_key())

    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
        relinearisation, rotation = self._sealapi.RelinKeys(), self._sealapi.GaloisKeys()
        self._generator.create_relin_keys(relinearisation)
        yield "relinearisation", BytesIO(self.backend.dump(relinearisation))
        # Given positive numbers, this binding takes them for Galois elements, not steps.
        elements = self.backend.context.key_context_data().galois_tool().get_elts_from_steps(list(steps) or [1])
        self._generator.create_galois_keys(elements, rotation)
        yield "rotation", BytesIO(self.backend.dump(rotation))

    def public_key(self) -> BytesIO:
        key = self._sealapi.PublicKey()
        self._generator.create_public_key(key)
        return BytesIO(self.backend.dump(key))

    def encrypt_seeded(self, values: Complexes) -> bytes:
        return self.backend.dump(self._encryptor.encrypt_symmetric(self._plaintext(values, None)))

    def _encrypt(self, plaintext: Prepared) -> Raw:
        cipher = self._sealapi.Ciphertext()
        self._encryptor.encrypt_symmetric(plaintext, cipher)
        return cipher

    def _decrypt(self, cipher: Raw) -> Complexes:
        encoded = self._sealapi.Plaintext()
        self._decryptor.decrypt(cipher, encoded)
        return np.array(self.backend.encoder.decode_complex(encoded))


class OpenFheKeys(KeyHolder):
    backend: OpenFheBackend

    def __init__(self, backend: OpenFheBackend) -> None:
        super().__init__(backend)
        self._context = backend.context
        self._pair = self._context.KeyGen()

    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
        import openfhe

        context, secret, parameters = self._context, self._pair.secretKey, self.backend.parameters
        context.EvalMultKeyGen(secret)
        key = openfhe.SerializeEvalMultKeyString(openfhe.BINARY, secret.GetKeyTag())
        openfhe.ClearEvalMultKeys()
        yield "relinearisation", BytesIO(key)
        if parameters.bootstrap_passes:
            self.backend.set_up_bootstrap(tables=False)
            context.EvalBootstrapKeyGen(secret, parameters.bootstrap_slots)
        context.EvalRotateKeyGen(secret, list(steps) or [1])
        with tempfile.NamedTemporaryFile() as file:
            if not context.SerializeEvalAutomorphismKey(file.name, openfhe.BINARY, secret.GetKeyTag()):
                raise OSError(f"the rotation keys cannot be written to {file.name}")
            context.ClearEvalAutomorphismKeys()  # Comp has no use for these gigabytes
            # glibc would keep the freed memory for this process, while ML needs as much. OpenFHE runs only on glibc.
            ctypes.CDLL(None).malloc_trim(0)
            with open(file.name, "rb") as stream:
                yield "rotation", stream

    def _encrypt(self, plaintext: Prepared) -> Raw:
        return self._context.Encrypt(self._pair.publicKey, plaintext)

    def _decrypt(self, cipher: Raw) -> Complexes:
        with refusing("ciphertext"):  # OpenFHE refuses a value that is drowned in noise
            return np.array(self._context.Decrypt(cipher, self._pair.secretKey).GetRealPackedValue(), complex)
