"""The points of a correction on one set of rows, and how the smoothed approvals move with them.

Comp names points by their coordinates on axes along which the loss against the score is half the squared length.
So Comp takes its steps without the bins' cross-products.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._types import Bools, Floats, Ints

_WIDTH = 0.25  # of the sigmoid that smooths an approval, in standard deviations of the score
_RIDGE_ROWS = 10  # each bin's points are held back as if by so many more rows
_FARTHEST = 1000  # that a cut-off can lie from the mean, in standard deviations


class PointsFit:
    """`merit` is on the scale of the points, and `curvature` is each row's part in the loss against it."""

    def __init__(
        self, bins: Sequence[Ints], merit: Floats, curvature: Floats, weights: Floats, fitted: Bools, rate: float
    ) -> None:
        self._merit, self._rate = merit, rate
        self._weights = weights * fitted / (weights @ fitted)
        self._indicators = sparse.csr_array(sparse.hstack([_indicators(codes) for codes in bins]))
        counts = [int(codes.max()) + 1 for codes in bins]
        self._axes = self._whitened(self._centring(counts), self._weights * curvature, int(fitted.sum()))

    @property
    def count(self) -> int:
        return int(self._axes.shape[1])

    def _centring(self, counts: Sequence[int]) -> Floats:
        """The map that gives each feature's points a mean of 0, so that a row in no bin is treated as the average."""
        shares = self._indicators.T @ self._weights
        feature = np.repeat(np.arange(len(counts)), counts)
        within = shares / np.bincount(feature, shares)[feature]
        return np.asarray(np.eye(len(shares)) - np.equal.outer(feature, feature) * within)

    def _whitened(self, centring: Floats, loss_weights: Floats, rows: int) -> Floats:
        loss_weights = loss_weights / loss_weights.sum()
        means = self._indicators.T @ loss_weights
        products = (self._indicators.T @ self._indicators.multiply(loss_weights[:, None])).toarray()
        curvature = centring.T @ (products - np.outer(means, means)) @ centring
        root = np.linalg.cholesky(curvature + _RIDGE_ROWS / rows * np.eye(len(means)))
        return np.asarray(np.linalg.solve(root, centring.T).T * self._standardised(self._merit)[1])

    def _standardised(self, merit: Floats) -> tuple[Floats, float]:
        centred = merit - self._weights @ merit
        spread = float(np.sqrt(self._weights @ centred**2)) or 1.0
        return centred / spread, spread

    def by_bin(self, coordinates: Floats) -> Floats:
        return np.asarray(self._axes @ coordinates)

    def by_row(self, coordinates: Floats) -> Floats:
        return np.asarray(self._indicators @ self.by_bin(coordinates))

    def terms(self, coordinates: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's weight, its weighted smoothed approval, and that approval's gradient at a fixed approval rate."""
        from scipy.optimize import brentq

        weights = self._weights
        merit, spread = self._standardised(self._merit + self.by_row(coordinates))
        cut_off = brentq(lambda at: weights @ expit((merit - at) / _WIDTH) - self._rate, -_FARTHEST, _FARTHEST)
        approved = expit((merit - cut_off) / _WIDTH)
        slope = weights * approved * (1 - approved) / _WIDTH
        moves = self._indicators @ self._axes / spread
        moves -= np.outer(merit, (weights * merit) @ moves)  # the score's scale does not matter
        moves -= slope @ moves / slope.sum()  # and the cut-off moves to keep the approval rate
        return weights, weights * approved, slope[:, None] * moves


def _indicators(codes: Ints) -> sparse.csr_array:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), int(codes.max()) + 1))
