"""Rows whose outcome an extreme control settles. A slight change in its slope would move them beyond any series."""

from dataclasses import replace

import numpy as np

from ..._stats.logistic import Likelihood, PlainFit, loss_and_derivatives
from ..._types import Floats

_SATURATED = 20.0  # in log-odds


def shrinking_factors(margin: Floats) -> Floats:
    """What each row is multiplied by, given its log-odds on the side of its outcome."""
    return _SATURATED / np.maximum(margin, _SATURATED)


def with_saturated_rows_shrunk(likelihood: Likelihood, fit: PlainFit) -> tuple[Likelihood, PlainFit]:
    """The same fit, in columns of its own. It suits a regression in which ML's coefficients are of no interest.

    A row that is rightly classified beyond `_SATURATED` is scaled down to there. The witness then keeps it beyond 12,
    and the true row lies further out still, so neither adds to the gradient. The columns are made orthonormal again,
    since such a row may have been nearly all of a column's length.
    """
    margin = (2 * likelihood.target - 1) * np.concatenate([x @ fit.coef for _, x in likelihood.blocks()])
    if margin.max() <= _SATURATED:
        return likelihood, fit
    factors = shrinking_factors(margin)
    scales = factors * np.sqrt(likelihood.weights)
    triangles = [np.linalg.qr(x * scales[rows, None], mode="r") for rows, x in likelihood.blocks()]
    triangle = np.linalg.qr(np.vstack(triangles), mode="r")
    whitening, coef = np.linalg.inv(triangle), triangle @ fit.coef
    shrunk = replace(likelihood, x=lambda rows: (likelihood.x(rows) * factors[rows, None]) @ whitening)
    _, score, hessian = loss_and_derivatives(shrunk, coef)
    return shrunk, PlainFit(coef, score, hessian, fit.drifting)
