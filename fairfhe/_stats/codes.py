"""Numbers that are not quantities, such as a bureau's −9 or a survey's 999."""

import re

import numpy as np

from .._types import Bools, Floats, Ints

_USUAL = re.compile(r"-?(9+[6-9]|8{3,}|7{3,}|1111)")
_USUAL_VALUES = np.array([96, 97, 98, 99, 777, 888, 1111, 7777, 8888, 77777, 88888, 996, 997, 998, 9996, 9997, 9998])
_NINES = 10.0 ** np.arange(3, 13) - 1
_MOST_NEGATIVE_CODES = 5
_FEWEST_QUANTITIES = 3  # with fewer, nothing shows what is usual
_NEIGHBOURS = 10
_SPIKE = 10  # times as frequent as its neighbours
_LONE_SPIKE = 3  # times as frequent as the most frequent of them
_FEWEST_ROWS = 5  # of a heap, or on another scale. Fewer arise by chance in a long tail
_MOST_HEAPS = 3  # side by side at one end, as 97, 98 and 99 are
_WIDE_STEP = 5  # times the usual step between values; on a scale of ratios, a factor
_OTHER_UNIT = 30  # the least factor between typical values. Percent and fractions differ by 100
_MOST_LABELS = 20


def find_codes(distinct: Floats, counts: Ints) -> list[float]:
    """The values that seem to be codes, given a column's values in rising order, and how many rows have each."""
    if len(distinct) <= _FEWEST_QUANTITIES:
        return []
    familiar = np.concatenate([_USUAL_VALUES, _NINES])
    usual = np.isin(distinct, [*familiar, *-familiar])
    coded = _negative_codes(distinct, counts)
    quantities = distinct[~coded & ~usual]
    if len(quantities) >= _FEWEST_QUANTITIES:
        margin = np.ptp(quantities) / 2
        coded |= usual & ((distinct > quantities[-1] + margin) | (distinct < quantities[0] - margin))
    for position in np.flatnonzero(usual & (np.abs(distinct) > 100)):  # 99 is a common age or number of hours
        around = counts[max(0, position - _NEIGHBOURS) : position + _NEIGHBOURS + 1]
        coded[position] |= counts[position] >= _SPIKE * np.median(around)
    for position in np.flatnonzero(distinct == 99):
        coded[position] |= _towers(counts, int(position))
    coded[-1] |= _is_far_and_frequent(distinct, counts)
    if (~coded).sum() < 2:
        return []
    return [float(code) for code in distinct[coded]]


def _negative_codes(distinct: Floats, counts: Ints) -> Bools:
    """A few whole negatives under a column that otherwise starts at 0."""
    negative = distinct < 0
    below = distinct[negative]
    none = np.zeros(len(distinct), bool)
    if not 0 < len(below) <= _MOST_NEGATIVE_CODES or (below % 1).any() or (~negative).sum() < _FEWEST_QUANTITIES:
        return none
    familiar = all(value >= -9 or _USUAL.fullmatch(f"{value:.0f}") for value in below)
    runs_through_zero = below[-1] == -1 and len(distinct) <= 2 * _NEIGHBOURS  # a short scale, such as −2 to 8
    stray = counts[negative].sum() < 3 and below[-1] > -7
    if familiar and not runs_through_zero and not stray:
        return negative
    return none


def _is_far_and_frequent(distinct: Floats, counts: Ints) -> bool:
    """Whether the largest value is a filler, whatever its digits."""
    far = distinct[-1] - distinct[-2] > 5 * (distinct[-2] - distinct[0])
    return bool(far and distinct[-1] % 1 == 0 and counts[-1] >= max(5, counts.sum() / 100))


def _towers(counts: Ints, position: int) -> bool:
    """Whether a value near the top is far more frequent than any near it."""
    start = position - _NEIGHBOURS
    if start < 0 or counts[position + 1 :].sum() > counts[position] or counts[position] < counts.sum() / 100:
        return False
    around = np.delete(counts[start : position + _NEIGHBOURS + 1], _NEIGHBOURS)
    return bool(counts[position] >= max(_FEWEST_ROWS, _SPIKE * np.median(around), _LONE_SPIKE * around.max()))


def codes_in(values: Floats) -> list[float]:
    """The values of a column that may not be quantities on its scale.

    Those of `find_codes` are sure enough for a draft to set aside. The others could be real, such as a waived fee, so
    only the user can settle them.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if (sure := find_codes(distinct, counts)) or len(distinct) <= _FEWEST_QUANTITIES:
        return sure
    if distinct[0] >= 0 and distinct[-1] <= 1:  # probabilities heap at their ends, and span many scales
        return []
    doubtful = [*_heap_at_top(distinct, counts), *-_heap_at_top(-distinct[::-1], counts[::-1])]
    return [float(value) for value in doubtful or _on_another_scale(distinct, counts)]


def _heap_at_top(distinct: Floats, counts: Ints) -> Floats:
    """The highest values, if a gap parts them from the rest and they are frequent or all nines. A cap leaves no gap."""
    for heaps in range(1, _MOST_HEAPS + 1):
        rest, sizes, top = distinct[:-heaps], counts[:-heaps], distinct[-heaps:]
        if len(rest) < _FEWEST_QUANTITIES:
            break
        gap, rows = top[0] - rest[-1], counts[-heaps:].min()
        if gap > np.ptp(rest) / 2 and re.fullmatch(r"9{3,}", f"{abs(top[0]):.15g}".replace(".", "")):
            return top
        if len(rest) <= _NEIGHBOURS or rows < _FEWEST_ROWS:
            continue
        if gap > _WIDE_STEP * np.ptp(rest):
            return top
        if sizes.max() > sizes.sum() / 5:  # heaps are then the column's nature, as with the terms of loans
            continue
        low, high = rest[np.searchsorted(np.cumsum(sizes) / sizes.sum(), [0.1, 0.9])]
        steps = np.diff(rest[-_NEIGHBOURS:])
        least_gap = (high - low) * (0.5 if top[0] == 0 else 0.15)  # a true 0 often stands a little apart
        is_heap = rows >= max(counts.sum() / 200, _LONE_SPIKE * np.median(sizes[-_NEIGHBOURS:]))
        if is_heap and gap > max(_WIDE_STEP * np.median(steps), 2 * steps.max(), least_gap):
            return top
    return distinct[:0]


def _on_another_scale(distinct: Floats, counts: Ints) -> Floats:
    """The values on the lesser side of a gap that a change of unit would leave, as 0.07 among rates of 7."""
    sizes, values = counts[distinct > 0], distinct[distinct > 0]
    if len(values) <= _NEIGHBOURS:
        return values[:0]
    below = np.cumsum(sizes)
    for last in np.flatnonzero(values[1:] / _WIDE_STEP > values[:-1]):
        lower, upper = below[last], below[-1] - below[last]
        small, large = values[np.searchsorted(below, [lower / 2, lower + upper / 2])]
        if min(lower, upper) >= _FEWEST_ROWS and large / _OTHER_UNIT > small:
            return values[: last + 1] if lower < upper else values[last + 1 :]
    return values[:0]


def seem_labels(values: Floats) -> bool:
    """Whether a few whole numbers have counts too jagged for a scale, as the codes of reasons do."""
    distinct, counts = np.unique(values, return_counts=True)
    if not 2 < len(distinct) <= _MOST_LABELS or (distinct % 1).any():
        return False
    # A scale's counts rise and fall once. A deep trough between two heaps shows that neighbours are unrelated.
    heaps = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((heaps >= np.maximum(_LONE_SPIKE * counts, counts + 4 * np.sqrt(heaps))).any())
