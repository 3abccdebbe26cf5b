"""CKKS's encoding and public operations on residues, step for step as SEAL does them."""

import hashlib
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from ..._errors import PeerError
from ..._types import Complexes, Floats
from ..backend import Backend, Parameters, Terms, open_library
from ..embedding import embedding
from ..seal import Seal, ciphertext, identity_of, key_entries, minor_version, primes_in, words_of
from .ring import Plans, Residues, Ring, bit_reversal

_LARGEST_COEFFICIENT = 2.0**62
_CKKS = 2  # SEAL's number for the scheme


class Evaluator(Seal):
    def __init__(self, parameters: Parameters, features: str | None = None) -> None:
        self._ring = Ring(parameters.ring, parameters.prime_bits, features)
        super().__init__(parameters, self._ring.primes)
        self._size, self._embedding = parameters.ring, embedding(parameters.ring)
        self._switching_keys: dict[tuple[str, int], list[Residues]] = {}
        self._minor = 0  # results carry the version of what came in
        self._plans = Plans(self._ring)
        self._permutation = cache(self._find_permutation)

    # Bytes

    def _identity(self, primes: int) -> bytes:
        """SEAL's name for a level."""
        words = np.array([_CKKS, self._size, *self.primes[:primes], 0], np.uint64)
        return hashlib.blake2b(words.tobytes(), digest_size=32).digest()

    def _read(self, data: bytes, start: int, primes: int) -> Residues:
        words = words_of(data, start, primes, self._size)
        residues = Residues.of(words)
        too_large = residues.words.max(axis=(0, 2)) >= np.array(self.primes[:primes], np.uint64)
        if too_large.any() or identity_of(data, start) != self._identity(primes):
            raise ValueError
        self._minor = minor_version(data)
        return residues

    def _parse(self, data: bytes) -> Residues:
        return self._read(data, 0, primes_in(data, self._size))

    def _parse_key(self, name: str, data: bytes) -> None:
        if name == "public":
            self._library.load_key(name, [data])
            return
        for entry, starts in key_entries(data, name, self.parameters).items():
            self._switching_keys[name, entry] = [self._read(data, start, len(self.primes)) for start in starts]

    def dump(self, a: Residues) -> bytes:
        polynomials, primes, _ = a.words.shape
        if polynomials != 2:
            raise ValueError("a product must be finished before it is sent")
        return ciphertext(a.words, self._identity(primes), self.scales[primes - 1], self._minor)

    @cached_property
    def _library(self) -> Backend:
        return open_library(self.parameters)

    def encrypt_publicly(self, values: Complexes, level: int) -> Residues:
        return self._parse(self._library.dump(self._library.encrypt_publicly(values, level)))

    # Plain numbers

    def encode(self, values: Floats | Complexes, level: int, scale: float) -> Residues:
        return self._transformed(self._embedding.coefficients(values[None], scale)[0], level + 1)

    def prepare_each(self, rows: Complexes, level: int) -> list[Residues]:
        """Encodes the rows together, since NumPy's FFT is then twice as quick."""
        return [self._transformed(each, level + 1) for each in self._embedding.coefficients(rows, self.scales[level])]

    def prepare_polynomials(self, coefficients: Floats, level: int) -> list[Residues]:
        """Coefficients need no FFT."""
        return [self._transformed(each[None], level + 1) for each in coefficients * self.scales[level]]

    def _transformed(self, coefficients: Floats, primes: int) -> Residues:
        """The polynomial that begins with these coefficients, rounded. They are read row by row."""
        ring, plans = self._ring, self._plans
        if not (largest := np.maximum(coefficients.max(), -coefficients.min())) < _LARGEST_COEFFICIENT:
            if not np.isfinite(largest):
                raise ValueError("only finite numbers can meet a ciphertext")
            upper = np.rint(coefficients / 2**32)
            scaled = self._times(self._transformed(upper, primes), 1 << 32)
            return self.accumulate(scaled, self._transformed(coefficients - upper * 2**32, primes))
        signed = Residues(self._size)
        words = signed.words.view(np.int64)
        words[: coefficients.size].reshape(coefficients.shape)[:] = np.rint(coefficients)
        words[coefficients.size :] = 0
        return ring.run("forward", Residues(1, primes, self._size), signed, plans.lifting(primes))

    def _times(self, a: Residues, factor: int) -> Residues:
        zeros = Residues(*a.words.shape)
        zeros.words.fill(0)
        return self._ring.run("scaled_difference", zeros, a, self._plans.scaling(*a.words.shape[:2], factor))

    # Sums and products

    def add(self, a: Residues, b: Residues) -> Residues:
        return self.accumulate(Residues.of(a.words), b)

    def accumulate(self, total: Residues, product: Residues) -> Residues:
        polynomials, primes, _ = product.words.shape
        if polynomials > len(total.words):
            total, product = Residues.of(product.words), total
            polynomials = len(product.words)
        if product.words.shape[1] != total.words.shape[1]:
            raise ValueError("operands differ in level")
        return self._ring.run("add", total, product, self._plans.scaling(polynomials, primes, 1))

    def negate(self, a: Residues) -> Residues:
        return self._times(a, -1)

    def multiply(self, a: Residues, b: Residues) -> Residues:
        return self.add_products([], [[(a, b)]])[0]

    def add_products(self, totals: list[Residues], terms: Terms, *, prepared: bool = False) -> list[Residues]:
        polynomials, primes, _ = terms[0][0][1].words.shape
        sums = totals or [Residues(polynomials + 1, primes, self._size) for _ in terms]
        self._ring.add_products(sums, terms, self._plans.addresses(range(primes)), anew=not totals)
        return sums

    # Levels and keys

    def finish(self, product: Residues) -> Residues:
        polynomials, primes, _ = product.words.shape
        if primes < 2:
            raise ValueError("no level left")
        if polynomials > 2:
            self._require_key("relinearisation")
            switched = self._switched(product, self._switching_keys["relinearisation", 0])
            product = self._ring.run("add", switched, product, self._plans.scaling(2, primes, 1))
        return self._divided_by_last(product, range(primes))

    def _drop_prime(self, a: Residues) -> Residues:
        return Residues.of(a.words[:, :-1])

    def _relabelled(self, a: Residues, level: int) -> Residues:
        return a

    def rotate(self, a: Residues, step: int) -> Residues:
        return self._mapped(a, pow(3, step % (self._size // 2), 2 * self._size))

    def conjugate(self, a: Residues) -> Residues:
        return self._mapped(a, 2 * self._size - 1)

    def _mapped(self, a: Residues, element: int) -> Residues:
        """The ciphertext with X^element in the place of X."""
        self._require_key("rotation")
        if (key := self._switching_keys.get(("rotation", element // 2))) is None:
            raise PeerError("The key for a rotation never arrived.")
        moved = Residues(*a.words.shape)
        a.words.take(self._permutation(element), axis=2, out=moved.words, mode="wrap")
        return self._ring.run("add", self._switched(moved, key), moved, self._plans.scaling(1, a.words.shape[1], 1))

    def _find_permutation(self, element: int) -> NDArray[np.int64]:
        order = bit_reversal(self._size)
        return order[element * (2 * order + 1) // 2 % self._size]

    def _switched(self, a: Residues, key: Sequence[Residues]) -> Residues:
        """The last polynomial of `a`, as two under the secret key. Each prime's residues are one digit."""
        ring, plans, (polynomials, count, _) = self._ring, self._plans, a.words.shape
        primes = (*range(count), len(self.primes) - 1)
        digits = ring.run("inverse", Residues(count, self._size), a, plans.last_polynomial(polynomials, count))
        raised = []
        for digit in range(count):
            raised.append(ring.run("forward", Residues(1, count + 1, self._size), digits, plans.raising(digit, primes)))
            raised[-1].words[0, digit] = a.words[-1, digit]
        total = Residues(2, count + 1, self._size)
        ring.add_products([total], [list(zip(key, raised, strict=False))], plans.addresses(primes), anew=True)
        return self._divided_by_last(total, primes)

    def _divided_by_last(self, a: Residues, primes: Sequence[int]) -> Residues:
        """The ciphertext divided by the last prime, and rounded to the nearest."""
        ring, (remainders, spreading, dividing) = self._ring, self._plans.division(primes)
        last = ring.run("inverse", Residues(2, self._size), a, remainders)
        spread = ring.run("forward", Residues(2, len(primes) - 1, self._size), last, spreading)
        return ring.run("scaled_difference", spread, a, dividing)
