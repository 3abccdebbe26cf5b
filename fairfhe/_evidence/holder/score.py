"""A score under examination, with all that is known of it row by row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..._design.matrix import DesignMatrix
from ..._design.model import model_cut_off
from ..._design.reviewed import Reviewed
from ..._design.sample import Sample
from ..._design.terms import values_of
from ..._scenario.settings import Parity, Scenario
from ..._stats.figures import require_dividing
from ..._stats.quality import quality
from ..._types import Bools, Floats
from .surrogate import additive_parts

Figures = dict[str, float | None]


@dataclass(frozen=True)
class ExaminedScore:
    score: Floats
    cut_off: float | None
    given: pd.DataFrame
    weights: Floats | None
    deserving: Bools | None = None  # where the true outcome was the favourable one
    quality: Figures = field(default_factory=dict)
    training_quality: Figures | None = None
    parts: Mapping[str, Floats] = field(default_factory=dict)  # each column's part of `whole`
    whole: Floats | None = None  # the score, on the scale of its parts
    scale: Literal["score", "log-odds", "contributions"] = "score"
    surrogate_r2: float | None = None
    notes: tuple[str, ...] = ()
    falls: bool = False  # whether the score falls with the positive label


def bare_score(score: Floats, given: pd.DataFrame, weights: Floats | None, settings: Parity) -> ExaminedScore:
    require_dividing(settings.cut_off, score)
    return ExaminedScore(score, _cut_off(score, weights, settings, settings.cut_off), given, weights)


def model_score(
    design: DesignMatrix, columns: Sequence[int], coef: Sequence[float], examined: Sample, scenario: Scenario
) -> ExaminedScore:
    """`coef` is in the table's units."""
    logistic = scenario.model.kind == "logistic"

    def scored(sample: Sample) -> tuple[Floats, Floats, dict[str, Floats]]:
        parts: dict[str | None, Floats] = {}
        for j, weight in zip(columns, coef, strict=True):
            term = design.terms[j]
            parts[term.column] = parts.get(term.column, 0.0) + weight * values_of(term, sample.features, sample.rows)
        linear = sum(parts.values(), np.zeros(sample.rows))
        return expit(linear) if logistic else linear, linear, {name: part for name, part in parts.items() if name}

    score, linear, parts = scored(examined)
    cut_off = _cut_off(score, examined.weights, scenario.parity, model_cut_off(scenario, design))
    training, training_quality = design.sample, None
    if examined is not training:
        training_quality = quality(
            scored(training)[0], training.target, cut_off, training.weights, binary=design.binary
        )
    return ExaminedScore(
        score=score,
        cut_off=cut_off,
        given=examined.given,
        weights=examined.weights,
        deserving=deserving_of(examined.target, scenario.parity) if design.binary else None,
        quality=quality(score, examined.target, cut_off, examined.weights, binary=design.binary),
        training_quality=training_quality,
        parts=parts,
        whole=linear,
        scale="log-odds" if logistic else "score",
    )


def reviewed_score(rows: Reviewed, settings: Parity) -> ExaminedScore:
    score = rows.score
    weights = np.ones(len(score)) if rows.weights is None else rows.weights
    require_dividing(settings.cut_off, score)
    cut_off = _cut_off(score, weights, settings, settings.cut_off)
    if cut_off is None and len(pd.unique(score)) == 2:  # decisions divide themselves
        cut_off = float(score.min() + score.max()) / 2
    notes = []
    if cut_off is None:
        notes.append("There are no approval rates or ratios, since neither parity.cut_off nor approval_rate is set.")
    parts = rows.contributions or additive_parts(score, rows.features, weights)
    total = sum(parts.values(), np.zeros(len(score)))
    scales = [score]
    if rows.contributions and 0 < score.min() <= score.max() < 1:  # contributions to a probability are often log-odds
        scales.append(logit(score))
    target, figures, falls = rows.target, {}, False
    if target is not None and (known := ~np.isnan(target)).any():
        figures = quality(score[known], target[known], cut_off, weights[known], binary=rows.binary)
        if falls := (figures.get("auc") or 0.5) < 0.5:
            notes.append("The score falls with the positive label, so it is taken to predict the other one.")
            target = 1 - target
            figures = quality(score[known], target[known], cut_off, weights[known], binary=rows.binary)
        if not known.all():
            notes.append(f"The target is known in {known.sum():,} rows, and only they show the score's quality.")
    judged = target is not None and rows.binary and not np.isnan(target).any()
    return ExaminedScore(
        score=score,
        cut_off=cut_off,
        given=rows.given,
        weights=rows.weights,
        deserving=deserving_of(target, settings) if target is not None and judged else None,
        quality=figures,
        parts=parts,
        whole=total if rows.contributions else score,
        scale="contributions" if rows.contributions else "score",
        surrogate_r2=max(_explained(total, each, weights) for each in scales) if parts else None,
        notes=tuple(notes),
        falls=falls,
    )


def deserving_of(target: Floats, settings: Parity) -> Bools:
    return np.asarray((target == 1) == (settings.favourable == "high"))


def _explained(fitted: Floats, score: Floats, weights: Floats) -> float:
    if not np.ptp(fitted):
        return 0.0
    covariance = np.cov([fitted / np.ptp(fitted), score / np.ptp(score)], aweights=weights)
    return round(float(covariance[0, 1] ** 2 / (covariance[0, 0] * covariance[1, 1])), 4)


def _cut_off(score: Floats, weights: Floats | None, settings: Parity, otherwise: float | None) -> float | None:
    if settings.approval_rate is None or not np.ptp(score):
        return otherwise
    return dividing(
        score, weights, 1 - settings.approval_rate if settings.favourable == "high" else settings.approval_rate
    )


def dividing(score: Floats, weights: Floats | None, share_below: float) -> float:
    """Midway between the two scores that come nearest to leaving that share below, in as few digits as will do."""
    values, place = np.unique(score, return_inverse=True)
    if len(values) < 2:
        return float(values[0])
    below = np.cumsum(np.bincount(place, weights))
    last = int(np.abs(below[:-1] / below[-1] - share_below).argmin())
    low, high = values[last], values[last + 1]
    middle = (low + high) / 2
    shorter = (float(f"{middle:.{digits}g}") for digits in range(3, 18))
    return next(short for short in shorter if abs(short - middle) <= (high - low) / 4)
