"""A basis of functions of what is given. A test of parity is only as valid as this basis is rich."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import ndtri

from .._threads import in_threads
from .._types import Floats, Ints
from .arrays import Data, frame, labels
from .blocks import (
    Bins,
    ByRows,
    for_each_block,
    formed,
    gram,
    narrowed,
    polynomial_at,
    row_blocks,
    side_by_side,
    summed,
)
from .parity_result import InsufficientEvidence
from .ranks import middle_ranks, ranks

_INDEX_STEPS = 4
MOST_FUNCTIONS = 1000
_ROWS_PER_FUNCTION = 3  # with fewer, too little is left over to estimate a variance
_ROWS_PER_EXTRA = 20  # products and random features are added only as far as the rows can spare
_MOST_STRATA = 200
_MOST_LEVELS = 12  # a number with no more values than this is taken level by level
_MOST_PAIRED = 10  # columns whose products in pairs are used
_WIDE_ROWS_AT_ONCE = 1024  # a block of all the functions then stays in the processor's cache
_MOST_JUMPS = 3  # in one column
_LEAST_JUMP = 25  # a χ² that the best of many thresholds rarely reaches by chance
# cos(2πt) as a polynomial in t², for t up to half a turn. The error is under 1e-13.
_COSINE = Chebyshev.interpolate(lambda u: np.cos(math.tau * np.sqrt(u)), 9, [0, 0.25]).convert(kind=Polynomial)


@dataclass(frozen=True)
class Given:
    basis: Floats  # orthonormal columns, whose span holds the constant
    exact: bool  # whether it spans every function of what is given
    columns: ByRows  # centred ranks and indicators
    lead: Floats  # centred ranks of the one column, or of the combination that predicts the score; or no column


def given_basis(given: Data | None, score: Floats, random_features: int, seed: int) -> Given:
    """The basis for what is given: strata, where there are few.

    Otherwise it is curves of each column and of the score's index, and their interplay. Each stage overwrites the last
    in one array.
    """
    rows, nothing = len(score), np.zeros((len(score), 0))
    table = pd.DataFrame() if given is None else frame(given, "What is given")
    varying = [column for column in in_threads(_Column, [cells for _, cells in table.items()]) if column.distinct > 1]
    if not varying:
        return Given(np.ones((rows, 1)) / np.sqrt(rows), exact=True, columns=nothing.__getitem__, lead=nothing)
    columns = _joined([column.placed() for column in varying])
    strata = _strata(varying)
    if strata:
        _require_rows(rows, strata)
        room = _Room(rows, _count(strata))
        additive = room.orthonormal(strata)
    else:
        curves = in_threads(_Column.curves, varying)
        looked_up = [_looked_up(own, column.codes) for column, own in zip(varying, curves, strict=True)]
        functions = _joined([lambda some: np.ones((len(score[some]), 1)), *looked_up])
        _require_rows(rows, functions)  # before they take any memory
        interplay = min(_most_interplay(rows), math.comb(_MOST_PAIRED, 2) + random_features)
        further = _MOST_JUMPS * len(varying) + 2 * _pieces_for(rows) + 3 + interplay  # 3 for a cubic spline
        room = _Room(rows, _count(functions) + further)
        additive = room.orthonormal(_with_jumps(room.filled(functions), varying, curves, score))
        del curves, looked_up, functions
    if _count(columns) == 1:
        return Given(additive, strata is not None or varying[0].has_levels, columns, lead=formed(rows, columns))
    lead = ranks(_fitted_index(additive, ndtri(ranks(score))))
    if strata is not None or len(varying) == 1:
        return Given(additive, exact=True, columns=columns, lead=lead[:, None] - 0.5)
    del table, varying  # to make room for the basis
    extras = [_spline(lead, 2 * _pieces_for(rows)), *_interplay(rows, columns, random_features, seed)]
    if _count(columns) > _MOST_PAIRED:
        functions = room.filled(_joined(extras), after=additive.shape[1]).__getitem__
    else:  # the basis keeps far fewer than the interplay of few columns has, so that is computed twice and not held
        functions = _joined([additive.__getitem__, *extras])
    basis = room.orthonormal(functions)
    return Given(basis, exact=False, columns=columns, lead=lead[:, None] - 0.5)


def usual_functions(columns: int) -> int:
    """About the size of the basis for many rows of so many continuous columns."""
    return (1, 15)[columns] if columns < 2 else min(37 * columns, 120 + 15 * columns)


def _require_rows(rows: int, functions: ByRows) -> None:
    if _count(functions) > min(MOST_FUNCTIONS / 2, rows / _ROWS_PER_FUNCTION):
        raise InsufficientEvidence(f"{rows:,} rows are too few for what is given, or its levels are too many.")


class _Room:
    """An array whose columns are contiguous, so that those which are never written take no memory."""

    def __init__(self, rows: int, columns: int) -> None:
        self._array = np.empty((rows, columns), order="F")

    def filled(self, functions: ByRows, after: int = 0) -> Floats:
        """The first columns, with the functions `after` so many. A block may be computed from what it overwrites."""
        first = self._array[:, : after + _count(functions)]

        def fill(some: slice) -> None:
            first[some, after:] = functions(some)

        for_each_block(len(first), fill, _WIDE_ROWS_AT_ONCE)
        return first

    def orthonormal(self, functions: ByRows) -> Floats:
        """The same for an orthonormal basis of the functions."""
        mixture = _orthonormalising(gram(len(self._array), functions, _WIDE_ROWS_AT_ONCE))
        return self.filled(lambda some: (mixture.T @ functions(some).T).T)


class _Column:
    """One column of what is given. Its functions are computed once for each distinct value, and then looked up."""

    codes: Bins  # each row's place among the distinct values, which are in order

    def __init__(self, cells: "pd.Series[float]") -> None:
        self.cells, self.is_number = cells, pd.api.types.is_numeric_dtype(cells)
        if self.is_number:
            self.values, codes = np.unique(cells.to_numpy(float), return_inverse=True)
        else:
            codes, _ = labels(cells, "What is given")
        self.codes, self.counts = narrowed(codes), np.bincount(codes)
        self.distinct = len(self.counts)
        self.has_levels = not self.is_number or self.distinct <= _MOST_LEVELS

    def placed(self) -> ByRows:
        """Centred ranks, or centred indicators."""
        if self.is_number:
            ranked = (middle_ranks(self.counts) - 0.5)[self.codes]
            return lambda rows: ranked[rows, None]
        centred = np.eye(self.distinct) - self.counts / len(self.codes)
        return _looked_up(centred[:, 1:] if self.distinct == 2 else centred, self.codes)

    def curves(self) -> Floats:
        """The column's functions, with a row for each distinct value."""
        if self.has_levels:
            return np.eye(self.distinct)
        values, counts, rows = self.values, self.counts, len(self.codes)
        heaps = values[counts / rows > 0.1]  # a heap, such as of zeros, may stand apart
        # Scores are often linear in a column as it stands, and a spline of ranks only comes close to that.
        bounds = np.quantile(np.repeat(values, counts), [0.0005, 0.9995], method="nearest")
        line = values.clip(*bounds) / (np.abs(bounds).max() or 1.0)
        line -= counts @ line / rows
        scores = ndtri(middle_ranks(counts))
        spline = _spline_basis(_knots_of(np.repeat(scores, counts), _pieces_for(rows)))
        return formed(
            len(values), lambda some: np.column_stack([spline(scores[some]), line[some], values[some, None] == heaps])
        )


def _joined(functions: Sequence[ByRows]) -> ByRows:
    return lambda rows: side_by_side([function(rows) for function in functions])


def _count(functions: ByRows) -> int:
    return int(functions(slice(0, 1)).shape[1])


def _looked_up(table: Floats, codes: Bins) -> ByRows:
    narrow = narrowed(codes)
    return lambda rows: table.take(narrow[rows], axis=0)


def _strata(columns: Sequence[_Column]) -> ByRows | None:
    """An indicator for each combination of values, if there are few."""
    cells = [column.cells for column in columns]
    most = min(_MOST_STRATA, len(cells[0]) // _ROWS_PER_EXTRA)
    if any(column.distinct > most for column in columns):
        return None
    codes = cells[0].groupby(cells, observed=True).ngroup().to_numpy()
    return _looked_up(np.eye(codes.max() + 1), codes) if codes.max() < most else None


def _with_jumps(together: Floats, columns: Sequence[_Column], curves: Sequence[Floats], score: Floats) -> ByRows:
    """The constant and all the curves, which are `together`, and the jumps in what those leave of the score."""
    residual = score - together @ least_squares(len(score), together.__getitem__, score)
    numbers = [(column, own) for column, own in zip(columns, curves, strict=True) if not column.has_levels]
    jumps = in_threads(lambda each: _at_most(each[0].codes, _jumps(*each, residual)), numbers)
    functions = _joined([together.__getitem__, *jumps])
    _require_rows(len(score), functions)
    return functions


def _at_most(codes: Bins, thresholds: Sequence[int]) -> ByRows:
    return lambda rows: (codes[rows, None] <= np.array(thresholds)).astype(float)


def _jumps(column: _Column, curves: Floats, residual: Floats) -> list[int]:
    """The places of the values after which the score jumps, as a lender's rules make it do. No spline fits those."""
    totals, squares = np.asarray(np.bincount(column.codes, residual), float), float(residual @ residual)
    places, found = np.arange(column.distinct), list[int]()
    for _ in range(_MOST_JUMPS):
        gain, explained = _gains(_joined([curves.__getitem__, _at_most(places, found)]), column.counts, totals)
        if gain.max() <= _LEAST_JUMP * max(0.0, squares - explained) / len(residual) + 1e-9:
            break
        found = [*found, int(gain.argmax())]
    return found


def _gains(functions: ByRows, counts: Ints, totals: Floats) -> tuple[Floats, float]:
    """The fall in a residual's squares from a jump after each value, beyond the fall from these functions, and that.

    The functions, the counts of rows and the residual's totals each have a row for each distinct value.
    """
    roots = np.sqrt(counts)
    rooted = _joined([lambda some: functions(some) * roots[some, None], (totals / roots).__getitem__])
    products = gram(len(counts), rooted)
    to_basis = _orthonormalising(products[:-1, :-1])
    coef = to_basis.T @ products[:-1, -1]
    left, explained, so_far = np.empty(len(counts)), np.empty(len(counts)), np.zeros(len(coef))
    for some in row_blocks(len(counts)):
        basis = to_basis.T @ functions(some).T * counts[some]  # a row for each function
        left[some] = totals[some] - coef @ basis
        basis[:, 0] += so_far
        running = np.cumsum(basis, axis=1)
        explained[some], so_far = np.einsum("ij,ij->j", running, running), running[:, -1]
    return np.cumsum(left) ** 2 / np.maximum(np.cumsum(counts) - explained, 1), float(coef @ coef)


def _spline(ranked: Floats, pieces: int) -> ByRows:
    """A cubic spline basis in the normal scores of some ranks, with knots at quantiles."""
    scores = ndtri(ranked)
    if not np.ptp(scores):
        return lambda rows: np.ones((len(scores[rows]), 1))
    basis = _spline_basis(_knots_of(scores, pieces))
    return lambda rows: basis(scores[rows])


def _most_interplay(rows: int) -> int:
    return min(MOST_FUNCTIONS // 3, rows // _ROWS_PER_EXTRA)


def _interplay(rows: int, columns: ByRows, random_features: int, seed: int) -> list[ByRows]:
    """The columns' products in pairs, then random Fourier features of all columns together."""
    count, most = _count(columns), _most_interplay(rows)
    pairs = list(combinations(range(count), 2))[:most] if count <= _MOST_PAIRED else []
    firsts, seconds = [i for i, _ in pairs], [j for _, j in pairs]
    rng = np.random.default_rng(seed)
    typical_distance = np.sqrt(2 * summed(rows, lambda some: np.sum(columns(some) ** 2)) / rows)
    frequencies = rng.standard_normal((count, random_features)) / typical_distance
    phases = rng.uniform(0, 2 * np.pi, random_features)
    kept = slice(most - len(pairs))

    def products(some: slice) -> Floats:
        block = columns(some)
        return block[:, firsts] * block[:, seconds]

    return [products, lambda some: _cosines(columns(some), frequencies[:, kept], phases[kept])]


def _cosines(columns: Floats, frequencies: Floats, phases: Floats) -> Floats:
    """The random Fourier features of some rows."""
    turns = (frequencies.T / math.tau) @ columns.T
    turns += phases[:, None] / math.tau
    turns -= np.rint(turns)
    squares = np.square(turns, out=turns)
    return polynomial_at(_COSINE, squares).T  # NumPy's cos is not vectorised, and takes three times as long


def _orthonormalising(products: Floats) -> Floats:
    """The matrix that makes functions with these products orthonormal, less directions that are all but repeated."""
    lengths = np.sqrt(np.diag(products))
    lengths[lengths == 0] = 1
    squares, axes = np.linalg.eigh(products / np.outer(lengths, lengths))
    kept = squares > 1e-8
    return np.asarray(axes[:, kept] / np.sqrt(squares[kept]) / lengths[:, None])


def least_squares(rows: int, design: ByRows, target: Floats) -> Floats:
    def in_block(some: slice) -> Floats:
        block = design(some)
        return np.column_stack([block.T @ block, target[some] @ block])

    products = summed(rows, in_block)
    return np.asarray(np.linalg.lstsq(products[:, :-1], products[:, -1], rcond=1e-8)[0])


def _pieces_for(rows: int) -> int:
    """The error of a spline must fall faster than the test's own error does."""
    return int(np.clip(rows**0.3 / 2, 1, 10))


def _knots_of(values: Floats, pieces: int) -> Floats:
    ordered = np.sort(values)  # a sort is quicker than the selection of many quantiles without one
    quantiles = np.quantile(ordered, np.linspace(0, 1, pieces + 1), overwrite_input=True)
    return np.pad(np.unique(quantiles), 3, mode="edge")


def _spline_basis(knots: Floats) -> Callable[[Floats], Floats]:
    """The function that gives a column for each cubic B-spline."""
    from scipy.interpolate import BSpline  # it takes a third of a second, and most runs have nothing given

    splines = BSpline(knots, np.eye(len(knots) - 4), 3)
    return lambda values: np.asarray(splines(values))


def _fitted_index(additive: Floats, target: Floats) -> Floats:
    """The sum of curves, one for each column, of which the target is most nearly a smooth function.

    This is projection pursuit with one term, by Gauss and Newton's method. `additive` is orthonormal.
    """
    index = additive @ (additive.T @ target)
    if np.ptp(index) < 1e-9:
        return np.zeros(len(target))
    best, least_error = index, np.inf
    for step in range(_INDEX_STEPS + 1):
        link = _link(index, target)
        residual = target - link(index)
        if (error := float(residual @ residual)) > least_error:
            break
        best, least_error = index, error
        if step < _INDEX_STEPS:
            index = index + _step(additive, link(index, 1), residual)
    # Equal rows must get equal ranks, whatever the order of the sums above.
    return np.asarray((best / np.ptp(best)).round(9))


def _link(index: Floats, target: Floats) -> Callable[..., Floats]:
    """The spline of the index that is nearest to the target. Its second argument asks for a derivative."""
    from scipy.interpolate import PPoly

    knots = _knots_of(index, _pieces_for(len(target)))
    basis = _spline_basis(knots)
    coef = least_squares(len(target), lambda rows: basis(index[rows]), target)
    spline = knots.astype(np.float64), np.pad(coef, (0, 4)).astype(np.float64), 3
    link: Callable[..., Floats] = PPoly.from_spline(spline)  # the quickest form to evaluate
    return link


def _step(additive: Floats, slopes: Floats, residual: Floats) -> Floats:
    return additive @ least_squares(len(residual), lambda rows: additive[rows] * slopes[rows, None], residual)
