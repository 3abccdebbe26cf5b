"""The kernel's loops, for primes of 33 to 60 bits. A *row* is one polynomial's residues under one prime.

The routines on rows follow a *plan*: a table that has, for each row to be written, the fields of `Step`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

from .vectors import MOST_LANES, Code, Compiled, Value

_LIMB = 30  # two of them multiply in one instruction, with room to add up sixteen such products
_TERMS_AT_ONCE = 8
_TILE = 1024  # coefficients, of which every factor's stay in the cache while all sums take them
_AHEAD = 32  # words: a sum reads 35 arrays at once, which is more than some processors follow by themselves


class Step(NamedTuple):
    target: int  # the numbers of rows, like the next
    source: int
    prime: int  # the address of its `Constants`
    constant: int = 0
    quotient: int = 0  # Shoup's, where the constant is a factor


class Constants(NamedTuple):
    """The constants of one prime. A factor w comes with its quotient ⌊2⁶⁴ w / q⌋."""

    q: int
    one_quotient: int
    high: int  # 2⁶⁰ mod q
    high_quotient: int
    inverse_size: int
    inverse_size_quotient: int
    roots: int  # the address of the roots, with their quotients a ring's length on
    inverse_roots: int
    number: int  # among all primes


class _Prime:
    def __init__(self, address: Value) -> None:
        self._address = address
        self.q, self._one = self.field("q").spread(), self.field("one_quotient").spread()
        self.two, self.four = self.q << 1, self.q << 2

    def field(self, name: str) -> Value:
        return self._address.word(Constants._fields.index(name))

    def factor(self, name: str) -> tuple[Value, Value]:
        return self.field(name).spread(), self.field(f"{name}_quotient").spread()

    def times(self, x: Value, w: Value, quotient: Value) -> Value:
        """Shoup's product, under 4q for any x."""
        return x * w - _high_product(x, quotient) * self.q

    def shortened(self, x: Value) -> Value:
        """A value under 4q that is congruent to x, for any x.

        The quotient of 1 has 32 bits at most, so one short product estimates x / q.
        """
        return x - ((x >> 32) * (self._one & 0xFFFFFFFF) >> 32) * self.q

    def reduced(self, x: Value) -> Value:
        """The remainder modulo q of a value under 4q."""
        return _less(_less(x, self.two), self.q)


def _high_product(x: Value, y: Value) -> Value:
    """The upper word of xy, or up to 2 less."""
    x_low, y_low, x_high, y_high = x & 0xFFFFFFFF, y & 0xFFFFFFFF, x >> 32, y >> 32
    return x_high * y_high + (x_high * y_low >> 32) + (x_low * y_high >> 32)


def _less(x: Value, bound: Value) -> Value:
    """Takes the bound off where x reaches it. Both are under 2⁶³."""
    if x.code.lanes == MOST_LANES:
        return x.least(x - bound)
    return (x - bound).unless_negative(x)  # AVX2 has no minimum of words, but can choose by a sign


class _Row(NamedTuple):
    target: Value
    source: Value
    prime: _Prime
    constant: Value
    quotient: Value


@contextmanager
def _each_row(ring: int, code: Code, target: Value, source: Value, plan: Value, rows: Value) -> Iterator[_Row]:
    with code.loop(0, rows) as row:
        step = plan.at(row.index * len(Step._fields))
        into, out_of, prime, constant, quotient = (step.word(field) for field in range(len(Step._fields)))
        yield _Row(
            target.at(into * ring), source.at(out_of * ring), _Prime(prime), constant.spread(), quotient.spread()
        )


Butterfly = Callable[[Value, Value, Value, Value], tuple[Value, Value]]


def _wide_stage(ring: int, code: Code, row: Value, roots: Value, bits: Value, butterfly: Butterfly) -> None:
    """Writes a stage of the transform between coefficients 2^bits apart, which is at least a vector."""
    gap, groups = code.word(1) << bits, code.word(ring // 2) >> bits
    with code.loop(0, groups) as group:
        w, quotient = (roots.word(groups + group.index + offset).spread() for offset in (0, ring))
        first = row.at(group.index * gap * 2)
        second = first.at(gap)
        with code.loop(0, gap, code.lanes) as i:
            first[i.index], second[i.index] = butterfly(first[i.index], second[i.index], w, quotient)


def _narrow_stage(ring: int, code: Code, row: Value, roots: Value, bits: int, butterfly: Butterfly) -> None:
    """Writes a stage of the transform between coefficients within one vector, by shuffling two vectors' lanes."""
    gap = 1 << bits
    firsts, seconds = ([lane for lane in range(2 * code.lanes) if lane & gap == side] for side in (0, gap))
    back = [[*firsts, *seconds].index(lane) for lane in range(2 * code.lanes)]
    with code.loop(0, ring, 2 * code.lanes) as i:
        low, high = row[i.index], row[i.index + code.lanes]
        place = (i.index + ring) >> bits + 1
        w, quotient = (
            roots[place + offset].picked([lane >> bits for lane in range(code.lanes)]) for offset in (0, ring)
        )
        x, y = butterfly(low.picked(firsts, high), low.picked(seconds, high), w, quotient)
        row[i.index], row[i.index + code.lanes] = x.picked(back[: code.lanes], y), x.picked(back[code.lanes :], y)


def _forward(ring: int, code: Code, target: Value, source: Value, plan: Value, rows: Value) -> None:
    """The transform of any words plus the constant. Harvey's butterflies keep them under 8q on the way."""
    with _each_row(ring, code, target, source, plan, rows) as row:
        prime, roots, narrow = row.prime, row.prime.field("roots"), code.lanes.bit_length() - 1

        def butterfly(x: Value, y: Value, w: Value, quotient: Value) -> tuple[Value, Value]:
            x, y = _less(x, prime.four), prime.times(y, w, quotient)
            return x + y, x - y + prime.four

        def last(x: Value, y: Value, w: Value, quotient: Value) -> tuple[Value, Value]:
            x, y = butterfly(x, y, w, quotient)
            return prime.reduced(_less(x, prime.four)), prime.reduced(_less(y, prime.four))

        with code.loop(0, ring, code.lanes) as i:
            row.target[i.index] = prime.shortened(row.source[i.index] + row.constant)
        with code.loop(1, ring.bit_length() - narrow) as stage:
            _wide_stage(ring, code, row.target, roots, code.word(ring.bit_length() - 1) - stage.index, butterfly)
        for bits in reversed(range(narrow)):
            _narrow_stage(ring, code, row.target, roots, bits, butterfly if bits else last)


def _inverse(ring: int, code: Code, target: Value, source: Value, plan: Value, rows: Value) -> None:
    """The coefficients, plus the constant."""
    with _each_row(ring, code, target, source, plan, rows) as row:
        prime, roots, narrow = row.prime, row.prime.field("inverse_roots"), code.lanes.bit_length() - 1

        def butterfly(x: Value, y: Value, w: Value, quotient: Value) -> tuple[Value, Value]:
            return _less(x + y, prime.four), prime.times(x - y + prime.four, w, quotient)

        with code.loop(0, ring, code.lanes) as i:
            row.target[i.index] = row.source[i.index]
        for bits in range(narrow):
            _narrow_stage(ring, code, row.target, roots, bits, butterfly)
        with code.loop(narrow, ring.bit_length() - 1) as stage:
            _wide_stage(ring, code, row.target, roots, stage.index, butterfly)
        factor = prime.factor("inverse_size")
        with code.loop(0, ring, code.lanes) as i:
            row.target[i.index] = _less(
                prime.reduced(prime.times(row.target[i.index], *factor)) + row.constant, prime.q
            )


def _add(ring: int, code: Code, target: Value, source: Value, plan: Value, rows: Value) -> None:
    with _each_row(ring, code, target, source, plan, rows) as row, code.loop(0, ring, code.lanes) as i:
        row.target[i.index] = _less(row.target[i.index] + row.source[i.index], row.prime.q)


def _scaled_difference(ring: int, code: Code, target: Value, source: Value, plan: Value, rows: Value) -> None:
    """The source less the target, times the constant."""
    with _each_row(ring, code, target, source, plan, rows) as row, code.loop(0, ring, code.lanes) as i:
        difference = row.source[i.index] + row.prime.q - row.target[i.index]
        row.target[i.index] = row.prime.reduced(row.prime.times(difference, row.constant, row.quotient))


def _products(
    ring: int,
    polynomials: int,
    code: Code,
    table: Value,
    sums: Value,
    terms: Value,
    primes: Value,
    rows: Value,
    stride: Value,
    kept: Value,
) -> None:
    """Writes sums of products of a ciphertext with a factor of one or two polynomials.

    They are reduced once for every eight terms.

    For each sum, `table` has its address, and then those of each term's two factors. A left factor's polynomials are
    `stride` words apart, and have a row for every prime. `kept` masks what the sums hold already.
    """
    with code.loop(0, rows) as row:
        prime = _Prime(primes.word(row.index))
        high, length, mask = prime.factor("high"), rows * ring, kept.spread()
        in_left, in_others = prime.field("number") * ring, row.index * ring
        with code.loop(0, ring, _TILE) as tile, code.loop(0, sums) as number:
            entry = table.at(number.index * (terms * 2 + 1))
            with code.loop(tile.index, tile.index + _TILE, code.lanes) as i:
                left_places = [in_left + i.index + stride * each for each in range(2)]
                places = [in_others + i.index + length * each for each in range(polynomials + 1)]
                total = entry.word(0)
                for place in places:
                    total.prefetch(place + _AHEAD)
                with code.loop(0, terms, _TERMS_AT_ONCE, [total[place] & mask for place in places]) as run:
                    end = terms.least(run.index + _TERMS_AT_ONCE)
                    parts = _limb_sums(code, entry.at(1), run.index, end, left_places, places[:-1])
                    run.carried = [
                        prime.shortened(so_far + low + prime.times(upper, *high))
                        for so_far, (low, upper) in zip(run.carried, parts, strict=True)
                    ]
                for place, value in zip(places, run.carried, strict=True):
                    total[place] = prime.reduced(value)


def _limbs(x: Value) -> list[Value]:
    """Karatsuba's three factors. The masks of 32 bits change nothing, but let LLVM pick the short multiplication."""
    low, upper = x & (1 << _LIMB) - 1, x >> _LIMB
    return [low, (low + upper) & 0xFFFFFFFF, upper & 0xFFFFFFFF]


def _limb_sums(
    code: Code, factors: Value, start: Value, end: Value, left_places: list[Value], right_places: list[Value]
) -> list[tuple[Value, Value]]:
    """Each polynomial of the sum of these terms, exactly, as low + 2⁶⁰ × upper."""
    mask = (1 << _LIMB) - 1
    pairs = [(j, k) for j in range(len(left_places)) for k in range(len(right_places))]
    with code.loop(start, end, 1, [code.zeros] * (3 * len(pairs))) as term:
        left, right = factors.word(term.index * 2), factors.word(term.index * 2 + 1)
        for place in left_places:
            left.prefetch(place + _AHEAD)
        for place in right_places:
            right.prefetch(place + _AHEAD)
        lefts = [_limbs(left[place]) for place in left_places]
        rights = [_limbs(right[place]) for place in right_places]
        added = []
        for j, k in pairs:
            added += [a * b for a, b in zip(lefts[j], rights[k], strict=True)]
        term.carried = [so_far + more for so_far, more in zip(term.carried, added, strict=True)]
    parts = [(code.zeros, code.zeros)] * (len(right_places) + 1)
    for number, (j, k) in enumerate(pairs):
        low, both, upper = term.carried[3 * number : 3 * number + 3]
        middle = both - low - upper  # `both` may have wrapped around, but this fits
        upper, low = (
            upper + (middle >> _LIMB) + (low >> 2 * _LIMB),
            (low & (1 << 2 * _LIMB) - 1) + ((middle & mask) << _LIMB),
        )
        parts[j + k] = parts[j + k][0] + low, parts[j + k][1] + upper
    return parts


@cache
def compiled(ring: int, features: str | None = None) -> Compiled:
    on_rows = {"forward": _forward, "inverse": _inverse, "add": _add, "scaled_difference": _scaled_difference}
    writers: dict[str, Callable[..., None]] = {name: partial(writer, ring) for name, writer in on_rows.items()}
    return Compiled(writers | {f"products_{count}": partial(_products, ring, count) for count in (1, 2)}, features)
