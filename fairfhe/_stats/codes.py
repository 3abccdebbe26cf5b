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


def codes_in(values: Floats) -> list[float]:
    """The values of a column that seem to be codes."""
    return find_codes(*np.unique(values, return_counts=True))
