"""Which rows each operation reads and writes, under which primes. Each plan is made once."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from .ring import KernelPlan, Residues, Ring, quotient
from .routines import Step


class Plans:
    """A sequence of primes has their numbers, and must be hashable."""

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
