"""An additive stand-in for a score whose model is not at hand, and the bins that it is built on."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from .._limits import MAX_TERMS
from .._protocol.questions import BinFacts
from .._stats.blocks import (
    ENTRIES_AT_ONCE,
    ROWS_AT_ONCE,
    Bins,
    ByRows,
    formed,
    gram,
    narrowed,
    row_blocks,
    side_by_side,
    summed,
)
from .._stats.parity_result import SMALL_GROUP
from .._stats.ranks import bins_from, middle_ranks, quantile_thresholds
from .._tables.columns import Column, Levels, Numbers, fill_of
from .._threads import in_threads
from .._types import Floats, Ints

_DECILES = 10
_MOST_JOINT_LEVELS = 30  # of one feature
_PLACES = 12  # of a covariance
_MOST_VALUES = 30  # a number with no more has a bin for each
_MOST_ITERATIONS = 5000
_PRECISION = 1e-11
_LEAST_SAMPLE = 50_000  # rows
_SAMPLE_PER_TERM = 20  # each iteration then cuts the error to about a quarter
_RIDGE = 1e-4  # on terms of length 1. It stands in for what the sample misses
_MOST_TERMS = 2400  # that the numbers share. The work grows with the square of the terms
_MOST_DENSE_TERMS = 25  # for each column. Beyond them, sparse products are quicker


def additive_parts(score: Floats, features: Mapping[str, Column], weights: Floats) -> dict[str, ByRows]:
    """Least squares on each column's bins, and on a number itself. Columns that repeat each other share the credit."""
    if not features:
        return {}
    quantiles = max(2, min(_DECILES, _MOST_TERMS // len(features) - 1))
    design = _Design(in_threads(lambda column: _Terms(column, weights, quantiles), list(features.values())), weights)
    centred = score - np.average(score, weights=weights)
    scale = np.abs(centred).max() or 1.0
    coef = scale * _shortest_solution(design, design.sums(lambda rows: centred[rows] / scale))
    return dict(zip(features, design.parts(coef), strict=True))


class _Terms:
    """One column's terms, each of length 1, on which the solver converges soonest."""

    def __init__(self, column: Column, weights: Floats, quantiles: int) -> None:
        self._bins = bins_of(column, quantiles)
        self._heights = np.bincount(self._bins, weights).clip(1e-300) ** -0.5
        self._number = _unit_length(column, weights) if isinstance(column, Numbers) else None
        self.size = len(self._heights) + (self._number is not None)

    def times(self, coef: Floats, rows: slice) -> Floats:
        part: Floats = (self._heights * coef[: len(self._heights)]).take(self._bins[rows], mode="clip")  # skips a check
        if self._number is not None:
            part += self._number(rows, coef[-1])
        return part

    def sums(self, values: Floats, rows: slice) -> Floats:
        """The product of each term with the values of these rows."""
        sums = self._heights * np.bincount(self._bins[rows], values, len(self._heights))
        return sums if self._number is None else np.append(sums, self._number(rows, 1.0) @ values)

    def squared_lengths(self, rows: slice) -> Floats:
        """The sum of the terms' squares in each row."""
        squares: Floats = (self._heights**2).take(self._bins[rows])
        return squares if self._number is None else squares + self._number(rows, 1.0) ** 2

    def entries(self, rows: Ints) -> list[tuple[Ints, Floats]]:
        """The place and the value of each term that these rows have."""
        bins = self._bins[rows].astype(np.int64)
        entries = [(bins, self._heights[bins])]
        if self._number is not None:
            entries.append((np.full(len(bins), self.size - 1), self._number(rows, 1.0)))
        return entries


def _unit_length(column: Numbers, weights: Floats) -> Callable[[slice | Ints, float], Floats]:
    """Gives some rows of the number, centred and of length 1, times a factor. A row with no quantity has 0."""
    values, fill = column.values, fill_of(column)
    has_missing = bool(np.isnan(values).any())

    def centred(rows: slice | Ints, factor: float) -> Floats:
        some = values[rows] - fill
        some *= factor
        return np.where(np.isnan(some), 0.0, some) if has_missing else some

    largest = max(np.fmax.reduce(values, initial=fill) - fill, fill - np.fmin.reduce(values, initial=fill))
    shrunk = 1 / float(largest) if largest > np.finfo(float).tiny else 1.0  # or the squares could overflow, or vanish
    squares = summed(len(values), lambda rows: weights[rows] @ centred(rows, shrunk) ** 2, ENTRIES_AT_ONCE)
    unit = shrunk / (float(np.sqrt(squares)) or 1.0)
    return lambda rows, factor: centred(rows, unit * factor)


class _Design:
    """The terms of all columns. They are never formed for all rows at once."""

    def __init__(self, columns: Sequence[_Terms], weights: Floats) -> None:
        self._columns, self._weights = columns, weights
        self._starts = np.cumsum([0, *(column.size for column in columns)])
        self.rows, self.size = len(weights), int(self._starts[-1])

    def parts(self, coef: Floats) -> list[ByRows]:
        each = zip(self._columns, np.split(coef, self._starts[1:-1]), strict=True)
        return [partial(column.times, own) for column, own in each]

    def sums(self, values_of: ByRows) -> Floats:
        """The weighted product of each term with a vector."""

        def in_block(rows: slice) -> Floats:
            values = self._weights[rows] * values_of(rows)
            return np.concatenate([column.sums(values, rows) for column in self._columns])

        return summed(self.rows, in_block, ENTRIES_AT_ONCE)

    def sampled_gram(self, sample: int) -> Floats:
        """An estimate of the Gram matrix from at most about so many rows.

        A row's chance follows its squared length, so that rare levels, outliers and heavy weights are not missed.
        """
        lengths = partial(total_of, [column.squared_lengths for column in self._columns])
        chances = np.minimum(1, formed(self.rows, lengths, ENTRIES_AT_ONCE) * self._weights * (sample / self.size))
        chosen = np.flatnonzero(np.random.default_rng(0).random(self.rows) < chances)
        return self.gram(chosen, chances[chosen])

    def gram(self, rows: Ints, chances: Floats) -> Floats:
        """The Gram matrix of some rows, each of which weighs more as its chance of being among them was less."""
        gram = np.zeros((self.size, self.size))
        is_dense = self.size <= _MOST_DENSE_TERMS * len(self._columns)
        for some in row_blocks(len(rows), ROWS_AT_ONCE if is_dense else ENTRIES_AT_ONCE):
            block = self._block(rows[some], np.sqrt(self._weights[rows[some]] / chances[some]))
            if is_dense:
                whole = block.toarray()
                gram += whole.T @ whole
            else:
                gram += (block.T @ block).toarray()
        return gram

    def _block(self, rows: Ints, factors: Floats) -> sparse.csr_array:
        places, values = [], []
        for column, start in zip(self._columns, self._starts, strict=False):
            for place, value in column.entries(rows):
                places.append(start + place)
                values.append(value * factors)
        starts = np.arange(len(rows) + 1) * len(places)
        data = np.array(values).T.ravel(), np.array(places).T.ravel(), starts
        return sparse.csr_array(data, (len(rows), self.size))


def total_of(parts: Sequence[ByRows], rows: slice) -> Floats:
    """The sum of the parts in some rows."""
    total = np.array(parts[0](rows), float)
    for part in parts[1:]:
        total += part(rows)
    return total


def _shortest_solution(design: _Design, with_score: Floats) -> Floats:
    """Solves the normal equations. From zero, conjugate gradients reach the shortest of the solutions.

    With many rows, a sample's Gram matrix is the preconditioner. Terms that cancel in all rows do so in the sample too,
    so it never leads away from the shortest solution. The sample bears only on the number of iterations.
    """
    from scipy.linalg import cho_factor, cho_solve
    from scipy.sparse.linalg import LinearOperator, cg

    sample, shape = max(_LEAST_SAMPLE, _SAMPLE_PER_TERM * design.size), (design.size, design.size)
    if design.rows <= 2 * sample:
        gram = design.gram(np.arange(design.rows), np.ones(design.rows))
        return np.asarray(cg(gram, with_score, rtol=_PRECISION, maxiter=_MOST_ITERATIONS)[0])
    estimate = design.sampled_gram(sample)
    estimate[np.diag_indices(design.size)] += _RIDGE
    factor = cho_factor(estimate, overwrite_a=True)
    exact = LinearOperator(shape, lambda coef: design.sums(partial(total_of, design.parts(coef))), dtype=float)
    inverse = LinearOperator(shape, partial(cho_solve, factor, check_finite=False), dtype=float)
    return np.asarray(cg(exact, with_score, rtol=_PRECISION, maxiter=_MOST_ITERATIONS, M=inverse)[0])


def bins_of(column: Column, quantiles: int = _DECILES) -> Bins:
    """Each row's bin. A level's is its code, unless there are so many that the rarest share one."""
    if isinstance(column, Levels):
        if len(column.levels) <= MAX_TERMS:
            return narrowed(column.codes)
        commonest_first = np.argsort(-np.bincount(column.codes), kind="stable")
        return narrowed(np.minimum(np.argsort(commonest_first), MAX_TERMS))[column.codes]
    thresholds = _thresholds(column.values, quantiles)
    bins = bins_from(column.values, thresholds)
    if column.states:
        return narrowed(np.where(column.states.present, column.states.codes + np.int64(len(thresholds) + 1), bins))
    return bins


def _thresholds(values: Floats, quantiles: int) -> Floats:
    """The least value of each bin but the first. No bin is empty."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]  # NaN is sorted last
    rises = ordered[1:] != ordered[:-1]
    if np.count_nonzero(rises) < _MOST_VALUES:
        return np.asarray(ordered[1:][rises])
    thresholds = np.unique(quantile_thresholds(ordered, quantiles))
    return np.asarray(thresholds[thresholds > ordered[0]])


def joint_terms(features: Mapping[str, Column], bins: Mapping[str, Bins]) -> BinFacts:
    """A normal score for each number, and an indicator for each common level or code, with their covariance."""
    terms: list[tuple[str, Floats]] = []
    for name, column in features.items():
        rows = np.bincount(bins[name])
        ranked = 0 if isinstance(column, Levels) else len(rows) - len(column.states.levels if column.states else ())
        if ranked > 1:
            terms.append((name, np.pad(ndtri(middle_ranks(rows[:ranked])), (0, len(rows) - ranked))))
        commonest = ranked + np.argsort(-rows[ranked:], kind="stable")[:_MOST_JOINT_LEVELS]
        terms += [(name, np.eye(1, len(rows), level)[0]) for level in commonest if rows[level] >= SMALL_GROUP]
    if not (terms := terms[:MAX_TERMS]):
        return BinFacts(terms=(), covariance=())
    count = len(bins[terms[0][0]])
    centred = [(bins[name], values - values @ np.bincount(bins[name]) / count) for name, values in terms]
    covariance = gram(count, lambda rows: side_by_side([values[own[rows]] for own, values in centred])) / count
    return BinFacts(
        terms=tuple((name, tuple(values.tolist())) for name, values in terms),
        covariance=tuple(map(tuple, covariance.round(_PLACES).tolist())),
    )
