"""Corrections of a reviewed score: the vectors from which Comp finds the points, and the scores that those give."""

from dataclasses import dataclass

import numpy as np

from ..._design.correction import Bins, Correction, Points, additive, corrected, is_probability
from ..._errors import PeerError
from ..._protocol.questions import Candidate, GradientFacts, GradientQuestion
from ..._protocol.vectors import VectorName
from ..._sums.vectors import Answer, Vectors
from ..._tables.names import match_key, setting_for
from ..._types import Floats
from .binning import bins_for
from .folds import Folds, weights_of
from .method import Deployable, Method, Scored
from .points import PointsFit


@dataclass(frozen=True)
class _Fits:
    bins: dict[str, Bins]
    fits: list[PointsFit]  # of each fold, and last of all rows


class Corrections(Method):
    """Points need no outcome, so they are learnt on the rows that lack one too."""

    def __init__(self, folds: Folds, least_rows: int) -> None:
        super().__init__(folds)
        assert folds.data.reviewed is not None
        self._least_rows, self._score = least_rows, folds.data.reviewed
        self._log_odds = is_probability(self._score)
        self._sign = 1.0 if folds.data.reviewed_is_merit else -1.0
        self._merit = self._sign * additive(self._score, self._log_odds)
        self._last: tuple[tuple[str, ...], _Fits] | None = None

    def _without(self, dropped: tuple[str, ...], rate: float) -> _Fits:
        if self._last is None or self._last[0] != dropped:
            sample = self._folds.sample
            row_sets = [*self._folds.outside, np.ones(sample.rows, bool)]
            kept = {name: column for name, column in sample.features.items() if name not in dropped}
            bins = {name: each for name in kept if (each := bins_for(kept[name], row_sets, self._least_rows))}
            codes = [each.of(kept[name]) for name, each in bins.items()]
            curvature = self._score * (1 - self._score) + 1e-9 if self._log_odds else np.ones(sample.rows)
            fits = [
                PointsFit(codes, self._merit, curvature, weights_of(sample), rows, rate) for rows in row_sets if bins
            ]
            self._last = dropped, _Fits(bins, fits)
        return self._last[1]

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
