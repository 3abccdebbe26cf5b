"""The rows on which the holder fits a search's candidates, so that every measured row is out of sample.

A *merit* is a score that is higher where it favours the applicant.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pandas as pd

from .._errors import InputError
from .._evidence.score import dividing, reviewed_score
from .._notes import Note
from .._protocol.questions import Candidate
from .._rows.models import model_cut_off
from .._rows.reviewed import Reviewed
from .._rows.sample import DesignMatrix, Sample, lots, with_rare_joined
from .._rows.terms import Design
from .._scenario.settings import ModelSettings, Scenario
from .._stats.ranks import auc_of_counts
from .._tables.columns import Numbers
from .._types import Bools, Floats

_FOLDS = 3
_REVIEW_RIDGE = 1.0  # a review's levels were never screened for separation
_LEAST_OF_A_LABEL = 40  # a quarter of them must still give an AUC


@dataclass(frozen=True)
class SearchData:
    """What a search works on: an audit's rows and terms, or a review's, in one shape."""

    scenario: Scenario  # as a refit is saved
    design: Design | None  # None where only challengers are tried in a review
    columns: Sequence[int]
    training: Sample
    test: Sample | None
    known: Bools  # the training rows that have an outcome
    cut_off: float | None  # of the current score
    reviewed: Floats | None = None  # that score, if it is no fit of these columns
    reviewed_is_merit: bool = True  # else low scores are the favourable ones


def audit_search_data(
    design: DesignMatrix, columns: Sequence[int], test: Sample | None, scenario: Scenario
) -> SearchData:
    known = np.ones(design.rows, bool)
    return SearchData(scenario, design, columns, design.sample, test, known, model_cut_off(scenario, design))


def require_searchable(binary: bool, *targets: Floats) -> None:
    if not binary:
        raise InputError("[search] compares models by their AUC, so the target needs two labels.")
    for target in targets:
        if min(np.sum(target == 1), np.sum(target < 1)) < _LEAST_OF_A_LABEL:
            raise InputError(
                f"[search] needs {_LEAST_OF_A_LABEL} rows of each label of the target, in the test rows too."
            )


def review_search_data(rows: Reviewed, scenario: Scenario, floor: int) -> SearchData:
    """A review's data. Its refits are logistic scorecards, since the reviewed model is not at hand."""
    assert rows.target is not None and scenario.search is not None
    require_searchable(rows.binary, rows.target)
    without_parts = replace(rows, features={}, contributions={})  # which take long, and are not read here
    examined, known = reviewed_score(without_parts, scenario.parity), ~np.isnan(rows.target)
    if examined.cut_off is None:
        raise InputError("[search] compares approvals, so it needs parity.cut_off or parity.approval_rate.")
    target = np.nan_to_num(rows.target)
    high = scenario.parity.favourable == "high"
    saved = scenario.model_copy(
        update={
            "data": scenario.data.model_copy(update={"on_missing": "level"}),
            "model": ModelSettings(kind="logistic", ridge=scenario.model.ridge or _REVIEW_RIDGE),
            "audit": scenario.audit.model_copy(update={"recode": {}}),
            "parity": scenario.parity.model_copy(
                update={"cut_off": None, "favourable": "high" if high != bool(examined.falls) else "low"}
            ),
        }
    )
    positions, outcome = np.arange(len(target)), Numbers(scenario.data.target, target)
    given = pd.DataFrame(index=positions)
    sample = Sample(
        positions,
        rows.ranks,
        target,
        rows.features,
        {},
        outcome,
        rows.weights,
        given,
        rows.date_formats,
        rows.challengers,
    )
    sample, _ = with_rare_joined(sample, floor)
    if scenario.search.methods and not sample.features:
        raise InputError("search.methods needs columns to refit. Name data.features, or set `methods = []`.")
    design = DesignMatrix(sample, saved) if scenario.search.methods else None
    return SearchData(
        saved, design, design.features if design else (), sample, None, known, examined.cut_off, rows.score, high
    )


@dataclass(frozen=True)
class Outcomes:
    """The true outcomes of the measured rows. A row whose outcome is not known is neither deserving nor undeserving."""

    weights: Floats
    deserving: Bools
    undeserving: Bools

    def auc(self, merit: Floats) -> tuple[float, Floats]:
        """The AUC, and each row's influence on it, after DeLong. The differences of those give a paired error."""
        good, bad = (self.weights * each / (self.weights @ each) for each in (self.deserving, self.undeserving))
        _, place = np.unique(merit, return_inverse=True)
        good_at, bad_at = np.bincount(place, good), np.bincount(place, bad)
        beats, beaten_by = np.cumsum(bad_at) - bad_at / 2, 1 - np.cumsum(good_at) + good_at / 2
        auc = auc_of_counts(good_at, bad_at)
        return auc, good * (beats[place] - auc) + bad * (beaten_by[place] - auc)

    def accuracy(self, approved: Bools) -> float:
        right = np.where(approved, self.deserving, self.undeserving)
        return float(self.weights @ right / (self.weights @ (self.deserving | self.undeserving)))


class Folds:
    """The division of a search's rows into those that each fit learns from and those that it scores.

    With test rows there is one fold. Otherwise each training row is scored by a fit on the other folds.
    """

    def __init__(self, data: SearchData) -> None:
        self.data = data
        self.sign = 1.0 if data.scenario.parity.favourable == "high" else -1.0  # of a refit's score, as a merit
        self.sample = data.test or data.training  # the rows that are measured
        self.fold = np.zeros(self.sample.rows, np.int64)  # of each measured row
        self.fitted: list[Bools] = [data.known]  # the training rows of each fold's fit
        if not data.test:
            self.fold = lots(data.training, [data.scenario.parity.seed, 1]) % _FOLDS
            self.fitted = [data.known & (self.fold != fold) for fold in range(_FOLDS)]
        known = np.ones(self.sample.rows, bool) if data.test else data.known
        favoured = (self.sample.target == 1) == (self.sign > 0)
        self.outcomes = Outcomes(weights_of(self.sample), known & favoured, known & ~favoured)

    def out_of_sample(self, scores_by_fold: Sequence[Floats]) -> Floats:
        """Each measured row's score from the fold that did not fit it."""
        return np.asarray(np.choose(self.fold, scores_by_fold))

    def cut_off(self, score: Floats, rate: float, *, high: bool = True) -> float:
        """The cut-off at which a score of the measured rows approves that share of them."""
        return dividing(score, self.outcomes.weights, 1 - rate if high else rate)


def weights_of(sample: Sample) -> Floats:
    return np.ones(sample.rows) if sample.weights is None else sample.weights


def standardised(score: Floats, weights: Floats) -> tuple[Floats, float]:
    """The score with a mean of 0 and a spread of 1, and the spread that it had. The weights add up to 1."""
    centred = score - weights @ score
    spread = float(np.sqrt(weights @ centred**2)) or 1.0
    return centred / spread, spread


@dataclass(frozen=True)
class Scored:
    merit: Floats  # of each measured row, out of sample unless the score was given
    columns: tuple[str, ...] = ()  # that the candidate reads
    notes: tuple[Note, ...] = ()
    baseline: Floats | None = None  # the merit to compare it with, if that is not the current model's
    variants: int = 1  # how many the trainer has
    failure: str | None = None  # why it could not be trained, in which case the merit means nothing


@dataclass(frozen=True)
class Deployable:
    saved: bytes | None = None  # a JSON file
    moved: dict[str, tuple[float, float]] = field(default_factory=dict)  # the coefficients that changed most


class Method(Protocol):
    """A way of making candidates. `rate` is the share of the rows that every model approves."""

    def scored(self, candidate: Candidate, rate: float) -> Scored:
        """The candidate's merits on the measured rows."""

    def deployable(self, candidate: Candidate, rate: float) -> Deployable:
        """The candidate, fitted on all training rows."""
