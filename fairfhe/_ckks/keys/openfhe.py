"""Keys on OpenFHE."""

import ctypes
import tempfile
from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
import openfhe

from ..._types import Complexes, Floats
from ..backend import Parameters, Raw, refusing
from ..openfhe import OpenFheBackend
from . import Key, KeyHolder


def _return_freed_memory() -> None:
    """Returns freed memory to the system.

    glibc would keep it for this process, while ML needs as much. OpenFHE's wheels run only on glibc.
    """
    ctypes.CDLL(None).malloc_trim(0)


class OpenFheKeys(KeyHolder):
    backend: OpenFheBackend

    def __init__(self, parameters: Parameters) -> None:
        super().__init__(OpenFheBackend(parameters))
        self._context = self.backend.context
        self._pair = self._context.KeyGen()

    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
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
            _return_freed_memory()
            with open(file.name, "rb") as stream:
                yield "rotation", stream

    def _encrypt(self, values: Floats | Complexes | None, level: int) -> Raw:
        encoded = self.backend.encode(0.0 if values is None else values.real, level)
        return self._context.Encrypt(self._pair.publicKey, encoded)

    def _decrypt(self, cipher: Raw) -> Complexes:
        with refusing("ciphertext"):  # OpenFHE refuses a value that is drowned in noise
            return np.array(self._context.Decrypt(cipher, self._pair.secretKey).GetRealPackedValue(), complex)
