"""The clear back end has no secret. Its "keys" only list the rotations that a real key would allow."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np

from ..._types import Complexes, Floats
from ..backend import Parameters
from ..clear import ClearBackend, Slots
from . import Key, KeyHolder


class ClearKeys(KeyHolder):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__(ClearBackend(parameters))

    def evaluation_keys(self, steps: Sequence[int]) -> Iterator[Key]:
        yield "relinearisation", BytesIO(b"")
        yield "rotation", BytesIO(np.array(steps, dtype=np.int64).tobytes())

    def public_key(self) -> BytesIO:
        return BytesIO(b"")

    def _encrypt(self, values: Floats | Complexes | None, level: int) -> Slots:
        return Slots(np.zeros(self.backend.parameters.slots) if values is None else values, level)

    def _decrypt(self, cipher: Slots) -> Complexes:
        return np.array(cipher.values)
