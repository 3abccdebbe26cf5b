"""Cubic splines with knots at quantiles, and the index of which a target is most nearly such a spline."""

from collections.abc import Callable

import numpy as np

from .._types import Floats
from .blocks import ByRows, summed

_INDEX_STEPS = 4


def pieces_for(rows: int) -> int:
    """The error of a spline must fall faster than the test's own error does."""
    return int(np.clip(rows**0.3 / 2, 1, 10))


def knots_of(values: Floats, pieces: int) -> Floats:
    ordered = np.sort(values)  # a sort is quicker than the selection of many quantiles without one
    quantiles = np.quantile(ordered, np.linspace(0, 1, pieces + 1), overwrite_input=True)
    return np.pad(np.unique(quantiles), 3, mode="edge")


def spline_basis(knots: Floats) -> Callable[[Floats], Floats]:
    """The function that gives a column for each B-spline."""
    from scipy.interpolate import BSpline  # it takes a third of a second, and most runs have nothing given

    splines = BSpline(knots, np.eye(len(knots) - 4), 3)
    return lambda values: np.asarray(splines(values))


def least_squares(rows: int, design: ByRows, target: Floats) -> Floats:
    def in_block(some: slice) -> Floats:
        block = design(some)
        return np.column_stack([block.T @ block, block.T @ target[some]])

    products = summed(rows, in_block)
    return np.asarray(np.linalg.lstsq(products[:, :-1], products[:, -1], rcond=1e-8)[0])


def fitted_index(additive: Floats, target: Floats) -> Floats:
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

    knots = knots_of(index, pieces_for(len(target)))
    basis = spline_basis(knots)
    coef = least_squares(len(target), lambda rows: basis(index[rows]), target)
    spline = knots.astype(np.float64), np.pad(coef, (0, 4)).astype(np.float64), 3
    link: Callable[..., Floats] = PPoly.from_spline(spline)  # the quickest form to evaluate
    return link


def _step(additive: Floats, slopes: Floats, residual: Floats) -> Floats:
    return additive @ least_squares(len(residual), lambda rows: additive[rows] * slopes[rows, None], residual)
