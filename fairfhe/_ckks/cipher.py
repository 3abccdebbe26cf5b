"""The ciphertext interface that learners are written against."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from .._types import Complexes, Floats
from .backend import Backend, Plain, Raw

T = TypeVar("T")


class Engine:
    """A back end, and the way its exhausted ciphertexts are renewed."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.parameters = backend.parameters
        self.bootstraps = 0

    def load(self, parts: Sequence[bytes]) -> Cipher:
        return stack([Cipher(self, [raw], level) for raw, level in map(self.backend.load, parts)])

    def _renew(self, parts: list[Cipher]) -> Cipher:
        raise ValueError("a ciphertext is exhausted, and this job has no way to refresh it")

    def pairing(self) -> AbstractContextManager[None]:
        """A context in which parts may be renewed two to a ciphertext.

        It suits real values that bear thrice the noise.
        """
        return nullcontext()

    def ensure(self, ciphers: Iterable[Cipher], levels: int = 1) -> None:
        """Renews, in one batch, the ciphers that have fewer than `levels` left."""
        spent = list({id(cipher): cipher for cipher in ciphers if cipher.level < levels}.values())
        if spent:
            renewed = self._renew([part for cipher in spent for part in cipher])
            fresh, level = iter(renewed.parts), renewed.level
            for cipher in spent:  # in place, so that every holder gains
                cipher.parts, cipher.level = [next(fresh) for _ in cipher.parts], level


class Cipher:
    """Encrypted numbers: one or more parts, each a vector of `slots` values.

    `+`, `-` and `*` work slot by slot with another Cipher, a number or an array. One part is repeated
    to match many, as in NumPy. Levels are aligned, and exhausted ciphertexts renewed, as needed.
    """

    __array_ufunc__ = None  # so that `array * cipher` reaches __rmul__

    def __init__(self, engine: Engine, parts: list[Raw], level: int) -> None:
        self.engine, self.parts, self.level = engine, parts, level

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int | slice) -> Cipher:
        return self._like(self.parts[index] if isinstance(index, slice) else [self.parts[index]])

    def __iter__(self) -> Iterator[Cipher]:
        return (self._like([raw]) for raw in self.parts)

    def __neg__(self) -> Cipher:
        return self._like([self.engine.backend.negate(a) for a in self.parts])

    def __add__(self, other: Cipher | Plain) -> Cipher:
        backend = self.engine.backend
        if isinstance(other, Cipher):
            level = min(self.level, other.level)
            pairs = _paired(self.parts_at(level), other.parts_at(level))
            return Cipher(self.engine, [backend.add(a, b) for a, b in pairs], level)
        return self._like([backend.add_plain(a, self.level, b) for a, b in _paired(self.parts, _rows(other))])

    def __sub__(self, other: Cipher | Plain) -> Cipher:
        return self * 0.0 if other is self else self + -other  # SEAL refuses an exact zero

    def __rsub__(self, other: Plain) -> Cipher:
        return -self + other

    def __mul__(self, other: Cipher | Plain) -> Cipher:
        return dot([(self, other)])

    def __radd__(self, other: Plain) -> Cipher:
        return self + other

    def __rmul__(self, other: Plain) -> Cipher:
        return self * other

    def rotate(self, step: int) -> Cipher:
        """Moves every value `step` slots to the left, cyclically. The step is ± a power of two, or 0."""
        if step % self.engine.parameters.slots == 0:
            return self
        return self._like([self.engine.backend.rotate(a, step) for a in self.parts])

    def sum(self) -> Cipher:
        """Adds the parts together."""
        first, *rest = self
        return sum(rest, first)

    def dump(self) -> list[bytes]:
        return [self.engine.backend.dump(a) for a in self.parts]

    def lowered(self, level: int) -> Cipher:
        """The same values at a lower level, where they are cheaper to compute on and to send."""
        level = min(level, self.level)
        return Cipher(self.engine, self.parts_at(level), level)

    def bootstrapped(self) -> Cipher:
        """The same values at the top level. They must repeat every `bootstrap_slots`."""
        engine = self.engine
        engine.bootstraps += len(self)
        return Cipher(engine, [engine.backend.bootstrap(a) for a in self.parts], engine.parameters.levels)

    def times_i(self) -> Cipher:
        return self._like([self.engine.backend.times_i(a, self.level) for a in self.parts])

    def times_monomial(self, power: int) -> Cipher:
        return self._like([self.engine.backend.times_monomial(a, self.level, power) for a in self.parts])

    def conjugate(self) -> Cipher:
        return self._like([self.engine.backend.conjugate(a) for a in self.parts])

    def _like(self, parts: list[Raw]) -> Cipher:
        return Cipher(self.engine, parts, self.level)

    def parts_at(self, level: int) -> list[Raw]:
        if level >= self.level:
            return self.parts
        return [self.engine.backend.lower(a, self.level, level) for a in self.parts]


def stack(ciphers: Sequence[Cipher]) -> Cipher:
    """One Cipher with all the parts of these."""
    level = min(cipher.level for cipher in ciphers)
    return Cipher(ciphers[0].engine, [raw for cipher in ciphers for raw in cipher.parts_at(level)], level)


def dot(pairs: Sequence[tuple[Cipher, Cipher | Plain]]) -> Cipher:
    """The sum of the products of the pairs, for little more than the price of one product."""
    engine = pairs[0][0].engine
    backend = engine.backend
    ciphers = [factor for pair in pairs for factor in pair if isinstance(factor, Cipher)]
    engine.ensure(ciphers)
    level = min(cipher.level for cipher in ciphers)
    encrypted = [_paired(a.parts_at(level), b.parts_at(level)) for a, b in pairs if isinstance(b, Cipher)]
    totals = backend.add_products([], list(zip(*encrypted, strict=True))) if encrypted else []
    for left, right in pairs:
        if not isinstance(right, Cipher):
            products = [backend.multiply_plain(a, level, b) for a, b in _paired(left.parts_at(level), _rows(right))]
            totals = [backend.accumulate(*pair) for pair in zip(totals, products, strict=True)] if totals else products
    return Cipher(engine, [backend.finish(total) for total in totals], level - 1)


def _rows(plain: Plain) -> list[Any]:
    values = np.asarray(plain, dtype=np.float64)
    if not np.isfinite(values).all():  # one NaN would spoil every slot
        raise ValueError("only finite numbers can meet a ciphertext")
    return list(values) if values.ndim == 2 else [values]


def _paired(left: list[Raw], right: list[T]) -> Iterable[tuple[Raw, T]]:
    count = max(len(left), len(right))
    return zip(left * count if len(left) == 1 else left, right * count if len(right) == 1 else right, strict=True)


def pack_pair(first: Floats, second: Floats) -> Complexes:
    """Packs two real vectors as first + i · second, with the i of `Cipher.times_i`, whose sign alternates."""
    return np.asarray(first + np.resize([1j, -1j], first.shape[-1]) * second)


def parted(halved: Cipher) -> tuple[Cipher, Cipher]:
    """Recovers a and b from (a + ib) / 2, for a tenth of the price of an encryption."""
    conjugate = halved.conjugate()
    return halved + conjugate, (conjugate - halved).times_i()
