"""A score under examination, with all that its holder knows of it row by row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from .._notes import Code, Note, Refusal
from .._records.base import ScoreTraits
from .._rows.models import model_cut_off
from .._rows.reviewed import Reviewed
from .._rows.roles import ControlColumns
from .._rows.sample import DesignMatrix, Sample
from .._rows.terms import values_of
from .._scenario.settings import Parity, Scenario
from .._stats.blocks import ENTRIES_AT_ONCE, ByRows, formed
from .._stats.codes import codes_in, seem_labels
from .._stats.figures import Noise, NoisyRows, RandomisedResponse, approvals, require_dividing, row_terms
from .._stats.ranks import auc_of_counts, ranks
from .._tables.columns import quantities_in, setting_for
from .._tables.vocabulary import LABELLING, mentions, words_of
from .._types import Bools, Favourable, Floats
from .surrogate import additive_parts, total_of

_MOST_MISFIT = 0.005  # of the variance of a score's ranks
_FARTHEST = 10  # that a score may lie from the median, in spans of the middle 80 % of the scores
_MOST_INFLATION = 1.25  # of the standard deviation, by such scores
_LABELS = f"{LABELLING}|ids|officer|dealer|broker|agent|lender"  # a number of that name is no quantity

Figures = dict[str, float | None]


@dataclass(frozen=True)
class ExaminedScore:
    score: Floats
    cut_off: float | None
    given: pd.DataFrame
    weights: Floats | None
    deserving: Floats | None = None  # 1 where the true outcome was the favourable one, and NaN where it is not known
    quality: Figures = field(default_factory=dict)
    training_quality: Figures | None = None
    parts: Mapping[str, ByRows] = field(default_factory=dict)  # each column's part of `whole`
    whole: Floats | None = None  # the score, on the scale of its parts
    scale: Literal["score", "log-odds", "contributions"] = "score"
    surrogate_r2: float | None = None
    notes: tuple[Note, ...] = ()
    falls: bool | None = None  # whether the score falls with the positive label; None where the target does not tell
    name: str = ""  # of its column, if it has one
    contributed: tuple[str, ...] = ()  # the columns that supplied contributions credit
    contributions_fit: bool | None = None
    unit_costs: Floats | None = None  # what one more unit of a price adds to each loan's payments
    noise: float = 0.0  # the variance that a randomised copy adds to each row's score
    unbiased_approvals: Floats | None = None  # of a randomised decision

    def approved(self, favourable: Favourable) -> Floats | None:
        """1 in each approved row, if there is a cut-off."""
        if self.unbiased_approvals is not None:
            return self.unbiased_approvals
        return None if self.cut_off is None else approvals(self.score, self.cut_off, favourable)

    def terms(self, favourable: Favourable) -> dict[str, Floats]:
        """The values of each row from whose sums the group figures come."""
        noisy = NoisyRows(self.noise, self.unbiased_approvals) if self.noise else None
        return row_terms(self.score, favourable, self.cut_off, self.deserving, self.weights, noisy)


def bare_score(score: Floats, given: pd.DataFrame, weights: Floats | None, settings: Parity) -> ExaminedScore:
    require_dividing(settings.cut_off, score)
    return ExaminedScore(score, _cut_off(score, weights, settings, settings.cut_off), given, weights)


def model_score(
    design: DesignMatrix, columns: Sequence[int], coef: Sequence[float], examined: Sample, scenario: Scenario
) -> ExaminedScore:
    """The score of a fitted model, whose `coef` is in the table's units."""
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
        in_training = scored(training)[0]
        training_quality = _quality(in_training, training.target, cut_off, training.weights, binary=design.binary)
    return ExaminedScore(
        score=score,
        cut_off=cut_off,
        given=examined.given,
        weights=examined.weights,
        deserving=deserving_of(examined.target, scenario.parity) if design.binary else None,
        quality=_quality(score, examined.target, cut_off, examined.weights, binary=design.binary),
        training_quality=training_quality,
        parts=_by_rows(parts),
        whole=linear,
        scale="log-odds" if logistic else "score",
        falls=False,
    )


def review_cut_off(rows: Reviewed, settings: Parity) -> float | None:
    cut_off = _cut_off(rows.score, rows.weights, settings, settings.cut_off)
    if cut_off is None and not rows.is_price and len(pd.unique(rows.score)) == 2:  # decisions divide themselves
        return float(rows.score.min() + rows.score.max()) / 2
    return cut_off


def reviewed_score(rows: Reviewed, settings: Parity) -> ExaminedScore:
    cut_off = review_cut_off(rows, settings)
    examined = ExaminedScore(rows.score, cut_off, rows.given, rows.weights, name=rows.name)
    if rows.unit_costs is not None:
        lacking = int(np.isnan(rows.unit_costs).sum())
        notes = (Note(code=Code.UNCOSTED, count=lacking),) if lacking else ()
        examined = replace(examined, unit_costs=np.nan_to_num(rows.unit_costs), notes=notes)
    if cut_off is None and not rows.is_price:
        examined = replace(examined, notes=(Note(code=Code.NO_CUT_OFF),))
    return _with_target(_with_parts(examined, rows), rows, settings)


def _with_parts(examined: ExaminedScore, rows: Reviewed) -> ExaminedScore:
    """Parts the score among its columns: by the supplied contributions, or else by an additive stand-in."""
    score = examined.score
    weights = np.ones(len(score)) if rows.weights is None else rows.weights
    parts = _by_rows(rows.contributions) or additive_parts(score, rows.features, weights)
    if not parts:
        return replace(examined, whole=score)
    total = formed(len(score), partial(total_of, list(parts.values())), ENTRIES_AT_ONCE)
    if not rows.contributions:
        return replace(examined, parts=parts, whole=score, surrogate_r2=_explained(total, score, weights))
    examined = replace(examined, contributed=tuple(name for name, part in rows.contributions.items() if np.ptp(part)))
    if not _rises_with(total, score):
        return replace(examined, whole=score, contributions_fit=False)
    is_probability = 0 < score.min() <= score.max() < 1  # whose contributions are often log-odds
    explained = max(_explained(total, each, weights) for each in ([score, logit(score)] if is_probability else [score]))
    return replace(
        examined, parts=parts, whole=total, scale="contributions", surrogate_r2=explained, contributions_fit=True
    )


def _by_rows(parts: Mapping[str, Floats]) -> dict[str, ByRows]:
    return {name: part.__getitem__ for name, part in parts.items()}


def _rises_with(total: Floats, score: Floats) -> bool:
    """Whether the score is a rising function of the total, up to rounding. Grades and decisions are such functions."""
    from scipy.optimize import isotonic_regression

    ranked = ranks(score)[np.argsort(total, kind="stable")]
    misfit = np.mean((ranked - isotonic_regression(ranked).x) ** 2) / ranked.var()
    return bool(np.ptp(total) and misfit < _MOST_MISFIT)


def _with_target(examined: ExaminedScore, rows: Reviewed, settings: Parity) -> ExaminedScore:
    """Adds the score's quality and its errors, from the rows whose target is known."""
    if rows.target is None or not (known := ~np.isnan(rows.target)).any():
        return examined
    score, target, notes = examined.score[known], rows.target, list(examined.notes)
    weights = None if rows.weights is None else rows.weights[known]
    figures = _quality(score, target[known], examined.cut_off, weights, binary=rows.binary)
    falls = None if figures.get("auc") is None else (figures["auc"] or 0.0) < 0.5
    if falls:
        notes.append(Note(code=Code.FALLS))
        target = 1 - target
        figures = _quality(score, target[known], examined.cut_off, weights, binary=rows.binary)
    deserving = deserving_of(target, settings) if rows.binary else None
    approved = examined.approved(settings.favourable)
    if not known.all():
        notes.append(Note(code=Code.PARTLY_KNOWN, count=int(known.sum())))
    if deserving is not None and approved is not None and _follows(known, approved == 1):
        notes.append(Note(code=Code.NO_ERROR_RATES))
        deserving = None
    return replace(examined, quality=figures, deserving=deserving, falls=falls, notes=tuple(notes))


def _quality(score: Floats, target: Floats, cut_off: float | None, weights: Floats | None, *, binary: bool) -> Figures:
    """The RMSE for a numeric target. For two labels it gives the AUC and its kin, and with a cut-off the accuracy."""
    if not binary:
        return {"rmse": float(f"{np.sqrt(np.average((score - target) ** 2, weights=weights)):.4g}")}
    positive = target == 1
    figures: Figures = {"auc": None}
    if cut_off is not None:
        figures["accuracy"] = round(float(np.average((score >= cut_off) == positive, weights=weights)), 4)
    if positive.all() or not positive.any():
        return figures
    _, rank = np.unique(score, return_inverse=True)
    hits, misses = (np.bincount(rank, rows if weights is None else weights * rows) for rows in (positive, ~positive))
    auc = auc_of_counts(hits, misses)
    ks = np.abs(np.cumsum(hits) / hits.sum() - np.cumsum(misses) / misses.sum()).max()
    return figures | {"auc": round(auc, 4), "gini": round(2 * auc - 1, 4), "ks": round(float(ks), 4)}


def _follows(known: Bools, approved: Bools) -> bool:
    """Whether an outcome is known at least twice as often for one decision, as when the denied have none."""
    shares = [known[rows].mean() for rows in (approved, ~approved) if rows.any()]
    return bool(2 * min(shares) <= max(shares))


def deserving_of(target: Floats, settings: Parity) -> Floats:
    return np.where(np.isnan(target), np.nan, (target == 1) == (settings.favourable == "high"))


def _explained(fitted: Floats, score: Floats, weights: Floats) -> float:
    if not np.ptp(fitted):
        return 0.0
    covariance = np.cov([fitted / np.ptp(fitted), score / np.ptp(score)], aweights=weights)
    return round(float(covariance[0, 1] ** 2 / (covariance[0, 0] * covariance[1, 1])), 4)


def _cut_off(score: Floats, weights: Floats | None, settings: Parity, otherwise: float | None) -> float | None:
    if settings.approval_rate is None or not np.ptp(score):
        return otherwise
    share_below = 1 - settings.approval_rate if settings.favourable == "high" else settings.approval_rate
    return dividing(score, weights, share_below)


def dividing(score: Floats, weights: Floats | None, share_below: float) -> float:
    """The cut-off that comes nearest to leaving that share below: midway between two scores, in few digits."""
    values, place = np.unique(score, return_inverse=True)
    if len(values) < 2:
        return float(values[0])
    below = np.cumsum(np.bincount(place, weights))
    last = int(np.abs(below[:-1] / below[-1] - share_below).argmin())
    low, high = values[last], values[last + 1]
    middle = (low + high) / 2
    shorter = (float(f"{middle:.{digits}g}") for digits in range(3, 18))
    return next(short for short in shorter if abs(short - middle) <= (high - low) / 4)


def require_unbiased(noise: Noise, scenario: Scenario) -> None:
    """Refuses settings whose figures the noise would bias. Only those that are sums of the score stay unbiased."""
    settings, pricing = scenario.parity, scenario.pricing
    divides = settings.approval_rate or (scenario.segments and scenario.segments.cut_offs)
    if divides or (settings.cut_off is not None and not isinstance(noise, RandomisedResponse)):
        raise Refusal(Code.RANDOMISED_CUT_OFF)
    if pricing and pricing.amount and not pricing.rate:
        raise Refusal(Code.RANDOMISED_PRICE)
    if scenario.review and scenario.review.contributions:
        raise Refusal(Code.RANDOMISED_PARTS)


def randomised_score(rows: Reviewed, noise: Noise, scenario: Scenario) -> ExaminedScore:
    """The score with values whose expectation is the true one, so that every sum of them is unbiased too."""
    settings, served = scenario.parity, rows.score
    examined = reviewed_score(replace(rows, score=noise.unbiased(served), target=None), settings)
    examined = replace(
        examined, noise=noise.variance(served), surrogate_r2=None, notes=(*examined.notes, Note(code=Code.RANDOMISED))
    )
    if examined.cut_off is None:
        return examined
    decisions = approvals(served, examined.cut_off, settings.favourable)
    return replace(examined, unbiased_approvals=noise.unbiased(decisions) if np.ptp(decisions) else decisions)


def traits_of(examined: ExaminedScore, scenario: Scenario) -> ScoreTraits:
    """What the holder can see of a score that would make its figures mislead. The verdict's checks read these."""
    numbers = quantities_in(ControlColumns.of(examined.given, scenario.parity).given)
    labels = [name for name, values in numbers.items() if _is_label(name, values)]
    if examined.name:
        numbers[examined.name] = examined.score
        if examined.cut_off is None and not scenario.pricing and seem_labels(examined.score):
            labels.append(examined.name)
    doubted = [name for name in numbers if setting_for(name, scenario.data.codes) != []]  # [] says that it has no code
    rate = None
    if (approved := examined.approved(scenario.parity.favourable)) is not None:
        rate = round(float(np.clip(np.average(approved, weights=examined.weights), 0, 1)), 6)  # noise can pass those
    return ScoreTraits(
        is_decision=len(pd.unique(examined.score)) == 2,
        approval_rate=rate,
        possible_rates=_possible_rates(examined, scenario),
        falls_with_target=examined.falls,
        outlying_rows=0 if examined.noise else _outlying_rows(examined.score),
        coded_columns=[name for name in doubted if codes_in(numbers[name])],
        labels_as_numbers=[name for name in labels if name in doubted],
        controlled_rows=None,
        contributions=list(examined.contributed),
        contributions_fit=examined.contributions_fit,
    )


def _is_label(name: str, values: Floats) -> bool:
    last_word = words_of(name).rpartition(" ")[2]
    return mentions(last_word, _LABELS) and not (values % 1).any() and len(pd.unique(values)) > 2


def _possible_rates(examined: ExaminedScore, scenario: Scenario) -> tuple[float, float] | None:
    """The approval rates on either side of the wanted one that the score's ties allow."""
    if (wanted := scenario.parity.approval_rate) is None:
        return None
    best_first = -examined.score if scenario.parity.favourable == "high" else examined.score
    _, place = np.unique(best_first, return_inverse=True)
    totals = np.cumsum(np.bincount(place, examined.weights))
    rates = np.append(0, totals / totals[-1])
    above = int(np.searchsorted(rates, wanted))
    return round(float(rates[above - 1]), 2), round(float(rates[above]), 2)


def _outlying_rows(score: Floats) -> int:
    """How many scores lie far from the rest, if they are enough to shrink a gap. A probability never does."""
    low, middle, high = np.quantile(score, [0.1, 0.5, 0.9])
    if low == high or (score.min() >= 0 and score.max() <= 1):
        return 0
    far = np.abs(score - middle) > _FARTHEST * (high - low)
    scaled = score / np.abs(score).max()  # so that no square overflows
    return int(far.sum()) if scaled.std() > _MOST_INFLATION * scaled[~far].std() else 0
