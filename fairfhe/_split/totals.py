"""A worker's sums over rows of ciphertexts times plain vectors.

What leaves ML holds whole totals, and never a part of one. Sums by group are products of polynomials, which are merged
into one. On the deep ring the vectors are read along the diagonals of their matrix, so that totals share rotations.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from .._ckks.backend import Parameters, Prepared, Raw
from .._ckks.cipher import Cipher, Engine, stack
from .._ckks.workers import Budget, Effect, Shard, Store, effect
from .._stats.blocks import LazyMatrix, row_blocks
from .._types import Bools, Floats, Ints
from .packing import Packing, Placement, Stacking

_DIAGONALS_AT_ONCE = 8  # which stay in the processor's cache while they are encoded
_VECTORS_AT_ONCE = 8  # whose factors stay in the processor's cache until they are used
Piece = Floats | LazyMatrix  # some vectors in one run of blocks


class RunningSum:
    """Products that stay unfinished until all are in. Like a Cipher, it has parts."""

    def __init__(self, engine: Engine, level: int) -> None:
        self._engine, self.level = engine, level
        self.parts: list[Raw] = []

    def add_prepared(self, ciphers: Sequence[Cipher], factors: Sequence[Prepared]) -> None:
        """Each Cipher times its own factor."""
        RunningSum.add_to_each([self], ciphers, [factors])

    @staticmethod
    def add_to_each(
        sums: Sequence["RunningSum"], ciphers: Sequence[Cipher], factors: Sequence[Sequence[Prepared]]
    ) -> None:
        """The same for several sums of one level, each with its own factors. One call reads the Ciphers for all."""
        first = sums[0]
        by_part = list(zip(*(each.parts_at(first.level) for each in ciphers), strict=True))
        terms = [list(zip(parts, own, strict=True)) for own in factors for parts in by_part]
        so_far = [part for each in sums for part in each.parts]
        added = iter(ciphers[0].engine.backend.add_products(so_far, terms, prepared=True))
        for each in sums:
            each.parts = [next(added) for _ in by_part]

    def add_products(self, left: Cipher, right: Cipher) -> None:
        pairs = zip(left.parts_at(self.level), right.parts_at(self.level), strict=True)
        self.parts = self._engine.backend.add_products(self.parts, [[pair] for pair in pairs])

    def finish(self) -> Cipher:
        return Cipher(self._engine, list(map(self._engine.backend.finish, self.parts)), self.level - 1)


def baby_steps(x: Cipher, packing: Packing) -> list[Cipher]:
    steps = [x]
    while len(steps) < packing.baby_steps:
        steps.append(steps[-1].rotate(1))
    return steps


def giant_steps(sums: Sequence[Cipher], step: int, packing: Packing) -> Cipher:
    """The sum of them all, each rotated by its place times the step."""
    keyed = max(each for each in packing.rotation_steps if each <= step)
    total = sums[-1]
    for earlier in reversed(sums[:-1]):
        for _ in range(step // keyed):
            total = total.rotate(keyed)
        total = total + earlier
    return total


def over_periods(x: Cipher, period: int, packing: Packing) -> Cipher:
    """Adds up the slots that lie whole periods apart."""
    for end in (*packing.rotation_steps, packing.slots):
        if end > period:
            x = giant_steps([x] * (end // period), period, packing)
            period = end
    return x


def diagonals(vectors: Floats, engine: Engine, packing: Packing) -> list[Prepared]:
    """The diagonals of one block of one bundle. `vectors` has a row for each slot that is in use."""
    rows, count = vectors.shape
    period = packing.period(count)
    padded = np.empty((packing.slots, 2 * period))
    padded[:rows, :count] = vectors
    padded[rows:] = padded[:, count:] = 0
    paired = padded.view(np.complex128).ravel()
    places, prepared = _diagonal_places(packing, period), []
    for some in row_blocks(period, _DIAGONALS_AT_ONCE):
        prepared += engine.backend.prepare_each(paired.take(places[some], mode="clip"), 1)  # skips a check
    return prepared


@cache
def _diagonal_places(packing: Packing, period: int) -> Ints:
    """Where each slot of each diagonal lies, in a block that has a row for each slot and two vectors to an entry."""
    slots, (giants, babies) = np.arange(packing.slots), np.divmod(np.arange(period)[:, None], packing.baby_steps)
    rows = (slots + babies) % packing.slots  # a rotation wraps around
    return np.asarray(rows * period + (slots - giants * packing.baby_steps) % period)


class Totals:
    """The running totals of one bundle of vectors with each part of a Cipher, which is at the first level."""

    def __init__(self, count: int, engine: Engine, packing: Packing) -> None:
        self._packing, self._period = packing, packing.period(count)
        self.sums = [RunningSum(engine, 1) for _ in range(0, self._period, packing.baby_steps)]

    def add(self, steps: Sequence[Cipher], block_diagonals: Sequence[Prepared]) -> None:
        """Adds one more block, given as its baby steps."""
        factors = [block_diagonals[some] for some in row_blocks(self._period, len(steps))]
        RunningSum.add_to_each(self.sums, steps, factors)

    def unfolded(self) -> Cipher:
        """Each slot has part of a total, so it must not leave ML yet."""
        return giant_steps([each.finish() for each in self.sums], self._packing.baby_steps, self._packing)


def merged(products: Sequence[Cipher], stacking: Stacking) -> Cipher:
    """One ciphertext whose coefficients are the products' totals times `stacking.block`, and otherwise zeros.

    This is the packing of Chen, Dai, Kim and Song (2020), which takes one key switch for each product. After the merge
    by some power, every coefficient at a multiple of that power is a total or zero. The last power is 1.
    """
    for bits in reversed(range(stacking.merges)):
        pairs = [products[start : start + 2] for start in range(0, len(products), 2)]
        products = [_merged_pair(1 << bits, *pair) for pair in pairs]
    (whole,) = products
    return whole


def _merged_pair(power: int, first: Cipher, second: Cipher | None = None) -> Cipher:
    """The first's coefficients at even multiples of the power, with the second's moved to the odd ones, all doubled."""
    if second is None:
        return first + _flipped(first, power)
    moved = second.times_monomial(power)
    return first + moved + _flipped(first - moved, power)


def _flipped(x: Cipher, power: int) -> Cipher:
    """The image under a map that takes X^power to its negative."""
    step = x.engine.parameters.ring // (4 * power)
    # That map raises X to 1 + 4 × step, modulo 8 × step. A rotation raises it to 3^step, which fits from 2 on.
    return x.rotate(step) if step > 1 else x.rotate(1).conjugate()


class ColumnShard(Shard):
    """A worker's blocks of Comp's encrypted columns. A stack goes by the number of its first column."""

    def __init__(self, parameters: Parameters, memory: int) -> None:
        super().__init__(parameters)
        self._room_for_stacks = memory
        self.forget_stacks()

    @effect(Effect.KEEPS)
    def forget_stacks(self) -> None:
        self._stacks = Store(self._engine.load, Budget(self._room_for_stacks))

    @effect(Effect.KEEPS)
    def keep_stack(self, run: int, place: int, column: int, part: bytes) -> None:
        self._stacks.put((run, place, column), [self._engine.backend.expanded(part)])

    @effect(Effect.RESTARTS_SUMS)
    def begin_totals(self, stacking: Stacking, divisors: Floats, stacks: Sequence[int]) -> None:
        """Begins the totals of some plain vectors, each over its divisor, times each of these stacks."""
        self._stacking, self._divisors, self._chosen = stacking, divisors, stacks
        self._products = [RunningSum(self._engine, 1) for _ in divisors]

    @effect(Effect.CHANGES_SUMS)
    def add_to_totals(self, run: int, pieces: Sequence[Piece], used: Bools) -> None:
        """The pieces lie side by side, and have an entry for each of the run's rows that is `used`."""
        size, placement = self._stacking.block, Placement(used)
        blocks = row_blocks(placement.rows, size)
        plain = np.zeros((len(self._products), len(blocks), size))
        for place, rows in enumerate(blocks):
            own = [placement.spread(piece[placement.own(rows), :], rows).T for piece in pieces]
            np.concatenate(own, out=plain[:, place, : own[0].shape[1]])
        encrypted = [stack([self._stacks[run, place, j] for j in self._chosen]) for place in range(len(blocks))]
        for some in row_blocks(len(plain), _VECTORS_AT_ONCE):
            factors = [
                self._engine.backend.prepare_polynomials(vector / divisor / size, 1)  # merging multiplies by the size
                for vector, divisor in zip(plain[some], self._divisors[some], strict=True)
            ]
            RunningSum.add_to_each(self._products[some], encrypted, factors)

    @effect(Effect.CHANGES_SUMS)
    def finish_totals(self) -> list[bytes]:
        """The totals over this worker's rows, which must not leave ML until the other workers' are added."""
        products: list[Cipher] = []
        while self._products:  # each is freed as it is finished
            products.extend(self._products.pop(0).finish())
        return merged(products, self._stacking).dump()
