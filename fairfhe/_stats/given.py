"""A basis of functions of what is given. A test of parity is only as valid as this basis is rich."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._types import Floats
from .arrays import Data, frame, labels
from .parity_result import InsufficientEvidence
from .ranks import ranks

MOST_FUNCTIONS = 1000
_ROWS_PER_FUNCTION = 3  # with fewer, too little is left over to estimate a variance
_ROWS_PER_EXTRA = 20  # products and random features are added only as far as the rows can spare
_MOST_STRATA = 200
_MOST_LEVELS = 12  # a number with no more values than this is taken level by level
_MOST_PAIRED = 10  # columns whose products in pairs are used
_INDEX_STEPS = 4
_MOST_JUMPS = 3  # in one column
_LEAST_JUMP = 25  # a χ² that the best of many thresholds rarely reaches by chance


@dataclass(frozen=True)
class Given:
    basis: Floats  # orthonormal columns, whose span holds the constant
    exact: bool  # whether it spans every function of what is given
    columns: Floats  # centred ranks and indicators
    lead: Floats  # centred ranks of the one column, or of the combination that predicts the score; or no column


def given_basis(given: Data | None, score: Floats, random_features: int, seed: int) -> Given:
    """The basis for what is given: strata, where there are few.

    Otherwise it is curves of each column and of the score's index, and their interplay.
    """
    rows = len(score)
    constant, nothing = np.ones((rows, 1)), np.zeros((rows, 0))
    table = pd.DataFrame() if given is None else frame(given, "What is given")
    varying = [column for _, column in table.items() if column.nunique() > 1]
    if not varying:
        return Given(constant / np.sqrt(rows), exact=True, columns=nothing, lead=nothing)
    columns = np.hstack([_placed(column) for column in varying])
    strata = _strata(varying)
    functions = np.hstack([constant, *_additive(varying, score)]) if strata is None else strata
    if functions.shape[1] > min(MOST_FUNCTIONS / 2, rows / _ROWS_PER_FUNCTION):
        raise InsufficientEvidence(f"{rows:,} rows are too few for what is given, or its levels are too many.")
    additive = _orthonormal(functions)
    if columns.shape[1] == 1:
        return Given(additive, exact=strata is not None or _has_levels(varying[0]), columns=columns, lead=columns)
    index = _index(additive, ndtri(ranks(score)))
    lead = ranks(index)[:, None] - 0.5
    if strata is not None or len(varying) == 1:
        return Given(additive, exact=True, columns=columns, lead=lead)
    extras = _interplay(columns, random_features, seed)[:, : min(MOST_FUNCTIONS // 3, rows // _ROWS_PER_EXTRA)]
    basis = _orthonormal(np.hstack([additive, _spline(index, 2 * _pieces(rows)), extras]))
    return Given(basis, exact=False, columns=columns, lead=lead)


def _has_levels(column: "pd.Series[float]") -> bool:
    return not pd.api.types.is_numeric_dtype(column) or column.nunique() <= _MOST_LEVELS


def _indicators(data: Data) -> Floats:
    codes, names = labels(data, "What is given")
    return np.asarray(np.eye(len(names))[codes])


def _placed(column: "pd.Series[float]") -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        return ranks(column.to_numpy(float))[:, None] - 0.5
    indicators = _indicators(column)
    centred: Floats = indicators - indicators.mean(axis=0)
    return centred[:, 1:] if indicators.shape[1] == 2 else centred


def _strata(columns: "list[pd.Series[float]]") -> Floats | None:
    """An indicator for each combination of values, if there are few."""
    most = min(_MOST_STRATA, len(columns[0]) // _ROWS_PER_EXTRA)
    if any(column.nunique() > most for column in columns):
        return None
    codes = columns[0].groupby(columns, observed=True).ngroup().to_numpy()
    return np.asarray(np.eye(codes.max() + 1)[codes]) if codes.max() < most else None


def _additive(columns: "list[pd.Series[float]]", score: Floats) -> list[Floats]:
    curves = [_curves(column) for column in columns]
    together = np.column_stack([np.ones(len(score)), *curves])
    residual = score - together @ _least_squares(together, score)
    jumps = [
        _jumps(column.to_numpy(float), own, residual)
        for column, own in zip(columns, curves, strict=True)
        if not _has_levels(column)
    ]
    return [*curves, *jumps]


def _jumps(values: Floats, curves: Floats, residual: Floats) -> Floats:
    """Indicators of the thresholds at which the score jumps, as a lender's rules make it do. No spline fits those."""
    order, found = np.argsort(values), np.zeros((len(values), 0))
    ordered, residual = values[order], residual[order]
    for _ in range(_MOST_JUMPS):
        basis = _orthonormal(np.hstack([curves, found]))[order]
        residual = residual - basis @ (basis.T @ residual)
        unexplained = np.arange(1, len(values) + 1) - np.sum(np.cumsum(basis, axis=0) ** 2, axis=1)
        gain = np.cumsum(residual) ** 2 / np.maximum(unexplained, 1)
        gain[:-1][ordered[:-1] == ordered[1:]] = 0  # a threshold cannot part equal values
        if gain.max() <= _LEAST_JUMP * np.mean(residual**2) + 1e-9:
            break
        found = np.column_stack([found, values <= ordered[gain.argmax()]])
    return found


def _curves(column: "pd.Series[float]") -> Floats:
    if _has_levels(column):
        return _indicators(column)
    values = column.to_numpy(float)
    # Scores are often linear in a column as it stands, and a spline of ranks only comes close to that.
    straight = values.clip(*np.quantile(values, [0.0005, 0.9995], method="nearest"))
    straight = straight / (np.abs(straight).max() or 1.0)
    curves = [_spline(values, _pieces(len(values))), straight - straight.mean()]
    shares = column.value_counts(normalize=True)
    curves += [values == heap for heap in shares.index[shares > 0.1]]  # a heap, such as of zeros, may stand apart
    return np.column_stack(curves)


def _pieces(rows: int) -> int:
    """The error of a spline must fall faster than the test's own error does."""
    return int(np.clip(rows**0.3 / 2, 1, 10))


def _spline(values: Floats, pieces: int) -> Floats:
    """A cubic spline basis in the normal scores of the values, with knots at quantiles."""
    scores = ndtri(ranks(values))
    if not np.ptp(scores):
        return np.ones((len(values), 1))
    from scipy.interpolate import BSpline  # it takes a third of a second, and most runs have nothing given

    return np.asarray(BSpline.design_matrix(scores, _knots(scores, pieces), 3).toarray())


def _knots(values: Floats, pieces: int) -> Floats:
    return np.pad(np.unique(np.quantile(values, np.linspace(0, 1, pieces + 1))), 3, mode="edge")


def _index(additive: Floats, target: Floats) -> Floats:
    """The sum of curves, one for each column, of which the target is most nearly a smooth function.

    This is projection pursuit with one term, by Gauss and Newton's method.
    """
    from scipy.interpolate import BSpline

    index = additive @ (additive.T @ target)
    if np.ptp(index) < 1e-9:
        return np.zeros(len(target))
    best, least_error = index, np.inf
    for _ in range(_INDEX_STEPS + 1):
        knots = _knots(index, _pieces(len(target)))
        curves = BSpline.design_matrix(index, knots, 3).toarray()
        link = BSpline(knots, _least_squares(curves, target), 3)
        residual = target - link(index)
        if (error := float(residual @ residual)) > least_error:
            break
        best, least_error = index, error
        index = index + additive @ _least_squares(additive * link(index, 1)[:, None], residual)
    # Equal rows must get equal ranks, whatever the order of the sums above.
    return np.asarray((best / np.ptp(best)).round(9))


def _least_squares(design: Floats, target: Floats) -> Floats:
    return np.asarray(np.linalg.lstsq(design.T @ design, design.T @ target, rcond=1e-8)[0])


def _interplay(columns: Floats, random_features: int, seed: int) -> Floats:
    """The columns' products in pairs, then random Fourier features of all columns together."""
    count = columns.shape[1]
    pairs = combinations(range(count), 2) if count <= _MOST_PAIRED else ()
    rng = np.random.default_rng(seed)
    typical_distance = np.sqrt(2 * columns.var(axis=0).sum())
    angles = columns @ (rng.standard_normal((count, random_features)) / typical_distance)
    angles += rng.uniform(0, 2 * np.pi, random_features)
    return np.column_stack([*(columns[:, i] * columns[:, j] for i, j in pairs), np.cos(angles, out=angles)])


def _orthonormal(functions: Floats) -> Floats:
    """The same span, less the directions that are all but repeated."""
    products = functions.T @ functions
    lengths = np.sqrt(np.diag(products))
    lengths[lengths == 0] = 1
    squares, axes = np.linalg.eigh(products / np.outer(lengths, lengths))
    kept = squares > 1e-8
    return np.asarray(functions @ (axes[:, kept] / np.sqrt(squares[kept]) / lengths[:, None]))
