"""SEAL's primes and their tables, polynomials over them as arrays, and the plan of each operation on those."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, count, product

import numpy as np
from numpy.typing import NDArray

from .routines import Constants, Step, compiled
from .vectors import MOST_LANES

Words = NDArray[np.uint64]


class Residues:
    """Polynomials, by prime, by coefficient. They start on a cache line, since a vector that straddles two is slow."""

    __slots__ = ("address", "words")

    def __init__(self, *shape: int) -> None:
        size = math.prod(shape)
        room = np.empty(size + MOST_LANES, np.uint64)
        start = room.ctypes.data
        skipped = -start // 8 % MOST_LANES
        self.words: Words = room[skipped : skipped + size].reshape(shape)
        self.address = start + 8 * skipped

    @classmethod
    def of(cls, words: Words) -> "Residues":
        copy = cls(*words.shape)
        copy.words[...] = words
        return copy


class KernelPlan:
    def __init__(self, steps: Iterable[Step]) -> None:
        self._table = Residues.of(np.array(list(steps), np.uint64))
        self.arguments = self._table.address, len(self._table.words)


def primes_for(ring: int, prime_bits: Sequence[int]) -> list[int]:
    """The primes as SEAL picks them: the largest of each size that allow the transform, smallest first."""
    by_size = {}
    for bits in set(prime_bits):
        found = filter(_is_prime, range((1 << bits) - 2 * ring + 1, 0, -2 * ring))
        by_size[bits] = [next(found) for _ in range(prime_bits.count(bits))]
    return [by_size[bits].pop() for bits in prime_bits]


def _is_prime(number: int) -> bool:
    """Whether a number passes Fermat's test.

    The libraries' own choice is what counts, and a ciphertext's header is held to it.
    """
    return all(pow(base, number - 1, number) == 1 for base in (2, 3, 5, 7))


def bit_reversal(size: int) -> NDArray[np.int64]:
    return np.arange(size).reshape([2] * (size.bit_length() - 1)).T.ravel()


def quotient(factor: int, prime: int) -> int:
    return (factor << 64) // prime


class Ring:
    def __init__(self, size: int, prime_bits: Sequence[int], features: str | None = None) -> None:
        self.size, self.primes = size, primes_for(size, prime_bits)
        self._functions = compiled(size, features).functions
        self._roots = [_roots(size, prime) for prime in self.primes]
        constants = np.array([self._constants(number) for number in range(len(self.primes))], np.uint64)
        self._table = Residues.of(constants)
        self.addresses = [self._table.address + constants[0].nbytes * number for number in range(len(self.primes))]

    def _constants(self, number: int) -> Constants:
        q, roots = self.primes[number], self._roots[number].address
        high, inverse_size = (1 << 60) % q, pow(self.size, -1, q)
        factors = high, quotient(high, q), inverse_size, quotient(inverse_size, q)
        return Constants(q, quotient(1, q), *factors, roots, roots + 16 * self.size, number)

    def run(self, routine: str, target: Residues, source: Residues, plan: KernelPlan) -> Residues:
        self._functions[routine](target.address, source.address, *plan.arguments)
        return target

    def add_products(
        self,
        sums: Sequence[Residues],
        terms: Sequence[Sequence[tuple[Residues, Residues]]],
        primes: Residues,
        *,
        anew: bool,
    ) -> None:
        """Every sum has as many terms, and all factors on one side have one shape. `primes` has their addresses."""
        (left, right), rows = terms[0][0], len(primes.words)
        table = []
        for total, pairs in zip(sums, terms, strict=True):
            fits = total.words.shape == (len(right.words) + 1, rows, self.size) and len(pairs) == len(terms[0])
            table.append(total.address)
            for a, b in pairs:
                fits = fits and a.words.shape == left.words.shape and b.words.shape == right.words.shape
                table += a.address, b.address
            if not (fits and len(left.words) == 2 and left.words.shape[1] >= rows == right.words.shape[1]):
                raise ValueError("operands differ in level or size")  # the machine code would read past an array
        addresses = np.array(table, np.uint64)
        arguments = len(sums), len(terms[0]), primes.address, rows, left.words[0].size, 0 if anew else (1 << 64) - 1
        self._functions[f"products_{len(right.words)}"](addresses.ctypes.data, *arguments)


def _roots(size: int, prime: int) -> Residues:
    """The powers of the least primitive root and their quotients, in the transform's order, then its inverse's."""
    candidates = (pow(base, (prime - 1) // (2 * size), prime) for base in count(2))
    some_root = next(root for root in candidates if pow(root, size, prime) == prime - 1)
    half = list(accumulate(range(size - 1), lambda power, _: power * some_root % prime, initial=1))
    powers = np.array([half, [quotient(power, prime) for power in half]], np.uint64)
    powers = np.hstack([powers, [np.uint64(prime) - powers[0], ~powers[1]]])  # the root to the size is −1
    least = 2 * int(powers[0, 1::2].argmin()) + 1
    exponents = bit_reversal(size) * least
    table = np.vstack([powers[:, exponents % (2 * size)], powers[:, -exponents % (2 * size)]])
    return Residues.of(np.append(table, np.zeros(MOST_LANES, np.uint64)))  # a vector may be read from the last root on


class Plans:
    """Which rows each operation reads and writes, under which primes. Each plan is made once.

    A sequence of primes has their numbers, and must be hashable.
    """

    def __init__(self, ring: Ring) -> None:
        self._q, self._at = ring.primes, ring.addresses
        self.addresses, self.lifting, self.scaling = cache(self._addresses), cache(self._lifting), cache(self._scaling)
        self.last_polynomial, self.raising = cache(self._last_polynomial), cache(self._raising)
        self.division = cache(self._division)

    def _addresses(self, primes: Sequence[int]) -> Residues:
        return Residues.of(np.array([self._at[prime] for prime in primes], np.uint64))

    def _lifting(self, primes: int) -> KernelPlan:
        """One row of signed words to every prime. A multiple of the prime makes them positive."""
        return KernelPlan(
            Step(row, 0, self._at[row], (1 << 63) // self._q[row] * self._q[row]) for row in range(primes)
        )

    def _factor(self, prime: int, factor: int) -> tuple[int, int, int]:
        q = self._q[prime]
        return self._at[prime], factor % q, quotient(factor % q, q)

    def _scaling(self, polynomials: int, primes: int, factor: int) -> KernelPlan:
        """The plan that multiplies each row by a factor, into the same row."""
        return KernelPlan(Step(row, row, *self._factor(row % primes, factor)) for row in range(polynomials * primes))

    def _last_polynomial(self, polynomials: int, primes: int) -> KernelPlan:
        return KernelPlan(Step(row, (polynomials - 1) * primes + row, self._at[row]) for row in range(primes))

    def _raising(self, digit: int, primes: Sequence[int]) -> KernelPlan:
        """One digit to every prime but its own."""
        return KernelPlan(Step(row, digit, self._at[prime]) for row, prime in enumerate(primes) if prime != digit)

    def _division(self, primes: Sequence[int]) -> tuple[KernelPlan, KernelPlan, KernelPlan]:
        """Plans for two polynomials' remainders under the last prime and under the others, and for exact division."""
        *others, last = primes
        half, spreading, dividing = self._q[last] // 2, [], []
        for row, (polynomial, prime) in enumerate(product(range(2), others)):
            spreading.append(Step(row, polynomial, self._at[prime], -half % self._q[prime]))
            dividing.append(Step(row, row + polynomial, *self._factor(prime, pow(self._q[last], -1, self._q[prime]))))
        remainders = (Step(each, (each + 1) * len(primes) - 1, self._at[last], half) for each in range(2))
        return KernelPlan(remainders), KernelPlan(spreading), KernelPlan(dividing)
