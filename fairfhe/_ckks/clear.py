"""A back end that encrypts nothing, yet keeps CKKS's rules on levels, slots, keys and magnitudes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import PeerError
from .._types import Complexes, Floats
from .backend import Backend, Parameters
from .embedding import embedding


@dataclass(frozen=True)
class Slots:
    values: NDArray[Any]
    level: int
    finished: bool = True


class ClearBackend(Backend):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__(parameters)
        self._steps: set[int] = set()
        self._i = np.tile([1j, -1j], parameters.slots // 2)
        self._monomial = cache(lambda power: embedding(parameters.ring).monomial(power))

    def load_key(self, name: str, pieces: Iterable[bytes]) -> None:
        data = b"".join(pieces)
        self._steps.update(np.frombuffer(data, np.int64, len(data) // 8).tolist())

    def load(self, data: bytes) -> tuple[Slots, int]:
        if len(data) != 1 + 16 * self.parameters.slots or data[0] > self.parameters.levels:
            raise PeerError("The other party sent a malformed ciphertext.")
        return Slots(np.frombuffer(data, np.complex128, offset=1), data[0]), data[0]

    def dump(self, a: Slots) -> bytes:
        return bytes([_level(a)]) + a.values.astype(np.complex128).tobytes()

    def add(self, a: Slots, b: Slots) -> Slots:
        return Slots(a.values + b.values, _level(a, b))

    def negate(self, a: Slots) -> Slots:
        return Slots(-a.values, _level(a))

    def multiply(self, a: Slots, b: Slots) -> Slots:
        return Slots(a.values * b.values, _level(a, b), finished=False)

    def prepare(self, values: Floats | Complexes, level: int) -> Slots:
        return Slots(values, level)

    def encrypt_publicly(self, values: Complexes, level: int) -> Slots:
        return Slots(values, level)

    def accumulate(self, total: Slots, product: Slots) -> Slots:
        return Slots(total.values + product.values, _level(total, product, finished=False), finished=False)

    def finish(self, product: Slots) -> Slots:
        return self._down(product.values, _level(product, finished=False))

    def lower(self, a: Slots, level: int, target: int) -> Slots:
        return self._down(a.values, min(_level(a), target + 1))

    def _down(self, values: NDArray[Any], level: int) -> Slots:
        if level == 0:
            raise ValueError("no level left")
        base, *scales = self.parameters.prime_bits[: level + 1]
        room = 2.0 ** (base + sum(scales[:-1]) - scales[-1] - 1)
        # As in CKKS, too large a value wraps around without a word. No coefficient passes the slots' root mean square.
        if np.vdot(values, values).real > room**2 * len(values):
            values = (values.real + room) % (2 * room) - room
        return Slots(values, level - 1)

    def rotate(self, a: Slots, step: int) -> Slots:
        if step not in self._steps:
            raise PeerError(f"The key for a rotation by {step} never arrived.")
        return Slots(np.roll(a.values, -step), _level(a))

    def bootstrap(self, a: Slots) -> Slots:
        """Nothing is encrypted, so this only keeps a bootstrap's rules on the level and the period."""
        parameters = self.parameters
        if _level(a) + parameters.reserved_levels < 1:
            raise ValueError("no level left")
        period = a.values.real.reshape(-1, parameters.bootstrap_slots).mean(axis=0)
        return Slots(np.resize(period, parameters.slots), parameters.levels)

    def conjugate(self, a: Slots) -> Slots:
        return Slots(self.rotate(a, 0).values.conj(), _level(a))

    def times_monomial(self, a: Slots, level: int, power: int) -> Slots:
        return Slots(a.values * self._monomial(power), _level(a))

    def times_i(self, a: Slots, level: int) -> Slots:
        return Slots(a.values * self._i, _level(a))


def _level(*operands: Slots, finished: bool = True) -> int:
    if any(a.level != operands[0].level or a.finished != finished for a in operands):
        raise ValueError("operands differ in level or scale")
    return operands[0].level
