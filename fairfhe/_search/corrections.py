"""The method `correct`, at the holder: a reviewed score's bins, the gradient of their points, and the scores they give.

Comp names points by their coordinates on axes along which the loss against the score is half the squared length.
So Comp takes its steps without the bins' cross-products.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._errors import PeerError
from .._evidence.score import dividing
from .._protocol.questions import Answer, Candidate, GradientFacts, GradientQuestion, Vectors
from .._protocol.vectors import VectorName
from .._rows.models import Bins, Correction, Points, additive, corrected, is_probability
from .._tables.columns import MISSING, POOLED, Column, Levels, Numbers, match_key, setting_for
from .._types import Bools, Floats, Ints
from .folds import Deployable, Folds, Scored, standardised

_DECILES = np.arange(1, 10) / 10
_MOST_LEVELS = 30  # the commonest of a feature. Each costs an encrypted sum in every step
_WIDTH = 0.25  # of the sigmoid that smooths an approval, in standard deviations of the score
_RIDGE_ROWS = 10  # each bin's points are held back as if by so many more rows
_FARTHEST = 1000  # that a cut-off can lie from the mean, in standard deviations


def _bins_for(column: Column, row_sets: Sequence[Bools], least: int) -> Bins | None:
    """Bins with `least` rows in each set of rows, or None if there are not two. Groups and target play no part."""
    bins = _levels(column, row_sets, least) if isinstance(column, Levels) else _ranges(column, row_sets, least)
    return bins if len(bins.names) > 1 else None


def _fewest_rows(codes: Ints, count: int, row_sets: Sequence[Bools]) -> Ints:
    return np.asarray(np.min([np.bincount(codes[rows & (codes >= 0)], minlength=count) for rows in row_sets], axis=0))


def _levels(column: Levels, row_sets: Sequence[Bools], least: int) -> Bins:
    rows = _fewest_rows(column.codes, len(column.levels), row_sets)
    stand_ins = {match_key(MISSING), match_key(POOLED)}  # new rows would not have these labels
    commonest_first = [column.levels[code] for code in np.argsort(-rows, kind="stable") if rows[code] >= least]
    levels = [level for level in commonest_first if match_key(level) not in stand_ins]
    return Bins(levels=tuple(sorted(levels[:_MOST_LEVELS])))


def _ranges(column: Numbers, row_sets: Sequence[Bools], least: int) -> Bins:
    """Deciles, of which a small one joins its neighbour."""
    if not len(column.quantities):
        return Bins()
    bounds = sorted({dividing(column.quantities, None, share) for share in _DECILES.tolist()})
    while bounds:
        rows = _fewest_rows(Bins(bounds=tuple(bounds)).of(column), len(bounds) + 1, row_sets)
        if rows.min() >= least:
            break
        del bounds[min(int(rows.argmin()), len(bounds) - 1)]
    return Bins(bounds=tuple(bounds))


class PointsFit:
    """The points of a correction on one set of rows, and how the smoothed approvals move with them.

    `merit` is on the scale of the points, and `curvature` is each row's part in the loss against it.
    """

    def __init__(
        self, bins: Sequence[Ints], merit: Floats, curvature: Floats, weights: Floats, fitted: Bools, rate: float
    ) -> None:
        self._merit, self._rate = merit, rate
        self._weights = weights * fitted / (weights @ fitted)
        self._indicators = sparse.csr_array(sparse.hstack([_indicators(codes) for codes in bins]))
        counts = [int(codes.max()) + 1 for codes in bins]
        self._axes = self._whitened(self._centring(counts), self._weights * curvature, int(fitted.sum()))
        self.count = sum(counts)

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
        return np.asarray(np.linalg.solve(root, centring.T).T * standardised(self._merit, self._weights)[1])

    def by_bin(self, coordinates: Floats) -> Floats:
        return np.asarray(self._axes @ coordinates)

    def by_row(self, coordinates: Floats) -> Floats:
        return np.asarray(self._indicators @ self.by_bin(coordinates))

    def terms(self, coordinates: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's weight, its weighted smoothed approval, and that approval's gradient at a fixed approval rate."""
        from scipy.optimize import brentq

        weights = self._weights
        merit, spread = standardised(self._merit + self.by_row(coordinates), weights)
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


@dataclass(frozen=True)
class _Fits:
    bins: dict[str, Bins]
    fits: list[PointsFit]  # of each fold, and last of all rows


class Corrections:
    """Points need no outcome, so they are learnt on the rows that lack one too."""

    def __init__(self, folds: Folds, least_rows: int) -> None:
        assert folds.data.reviewed is not None
        self._folds, self._least_rows, self._score = folds, least_rows, folds.data.reviewed
        self._log_odds = is_probability(self._score)
        self._sign = 1.0 if folds.data.reviewed_is_merit else -1.0
        self._merit = self._sign * additive(self._score, self._log_odds)
        self._without = lru_cache(1)(self._fit_without)

    def _fit_without(self, dropped: tuple[str, ...], rate: float) -> _Fits:
        folds, sample = self._folds, self._folds.sample
        row_sets = [*(folds.fold != fold for fold in range(len(folds.fitted))), np.ones(sample.rows, bool)]
        kept = {name: column for name, column in sample.features.items() if name not in dropped}
        bins = {name: each for name in kept if (each := _bins_for(kept[name], row_sets, self._least_rows))}
        codes = [each.of(kept[name]) for name, each in bins.items()]
        curvature = self._score * (1 - self._score) + 1e-9 if self._log_odds else np.ones(sample.rows)
        weights = folds.outcomes.weights
        return _Fits(bins, [PointsFit(codes, self._merit, curvature, weights, rows, rate) for rows in row_sets if bins])

    def gradient(self, question: GradientQuestion, rate: float) -> Answer:
        fits = self._without(question.dropped, rate).fits
        facts = GradientFacts(bins=fits[0].count if fits else 0, fits=len(fits))
        if not question.points:
            return Answer(facts, [])
        if question.fit >= len(fits) or len(question.points) != facts.bins:
            raise PeerError("Comp sent points that do not match the bins.")
        weight, approved, gradient = fits[question.fit].terms(np.array(question.points))
        named = {
            VectorName.FITTED_WEIGHT: weight[:, None],
            VectorName.SMOOTH_APPROVALS: approved[:, None],
            VectorName.GRADIENT: gradient,
        }
        return Answer(facts, [Vectors(name, matrix) for name, matrix in named.items()])

    def _fits_of(self, candidate: Candidate, rate: float) -> _Fits:
        found = self._without(candidate.dropped, rate)
        if not found.fits or [len(each) for each in candidate.points] != [fit.count for fit in found.fits]:
            raise PeerError("Comp sent points that do not match the bins.")
        return found

    def scored(self, candidate: Candidate, rate: float) -> Scored:
        found = self._fits_of(candidate, rate)
        by_fold = [fit.by_row(np.array(at)) for fit, at in zip(found.fits[:-1], candidate.points[:-1], strict=True)]
        return Scored(self._merit + self._folds.out_of_sample(by_fold), tuple(found.bins))

    def deployable(self, candidate: Candidate, rate: float) -> Deployable:
        found, search = self._fits_of(candidate, rate), self._folds.data
        whole, coordinates = found.fits[-1], np.array(candidate.points[-1])
        score = corrected(self._score, self._sign * whole.by_row(coordinates), self._log_odds)
        data, names = search.scenario.data, list(found.bins)
        assert search.scenario.review is not None
        column = search.scenario.review.score
        correction = Correction(
            format="correction 1",
            score=column,
            log_odds=self._log_odds,
            favourable="high" if search.reviewed_is_merit else "low",
            cut_off=self._folds.cut_off(score, rate, high=search.reviewed_is_merit),
            missing=data.missing,
            codes={name: codes for name in [column, *names] if (codes := setting_for(name, data.codes))},
            bins={name: bounds for name in names if (bounds := setting_for(name, data.bins))},
            dates=[name for name in names if match_key(name) in map(match_key, data.dates)],
            date_formats={name: form for name, form in search.training.date_formats.items() if name in names},
            merge={name: groups for name in names if (groups := setting_for(name, data.merge))},
            columns=_by_feature(found.bins, self._sign * whole.by_bin(coordinates)),
        )
        return Deployable(correction.model_dump_json().encode())


def _by_feature(bins: dict[str, Bins], points: Floats) -> dict[str, Points]:
    parts = np.split(points, np.cumsum([len(each.names) for each in bins.values()])[:-1])
    return {
        name: Points(levels=each.levels, bounds=each.bounds, points=tuple(part.tolist()))
        for (name, each), part in zip(bins.items(), parts, strict=True)
    }
