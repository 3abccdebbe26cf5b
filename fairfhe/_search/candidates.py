"""Measures the candidates of a search. Whoever holds the features runs it: Comp if pooled, and else ML."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._errors import PeerError
from .._notes import Code, Note
from .._protocol.questions import (
    Answer,
    Candidate,
    CandidateFacts,
    GradientQuestion,
    TrialsFacts,
    TrialsQuestion,
    Vectors,
)
from .._protocol.vectors import VectorName
from .._stats.blocks import Matrix
from .._stats.parity_result import SMALL_GROUP
from .._trainer import Trainer
from .._types import Bools, Floats
from .corrections import Corrections
from .folds import Deployable, Folds, Method, Scored, SearchData
from .refits import Refits
from .retraining import Retraining


@dataclass(frozen=True)
class _Decided:
    """One model's decisions on the measured rows, and how well it ranks them."""

    approved: Bools
    auc: float
    influence: Floats  # of each row, on the AUC


class CandidateFitter:
    """Answers a search's questions, each candidate beside the current model and at the same approval rate."""

    def __init__(self, data: SearchData, trainer: Trainer | None, floor: int) -> None:
        self._data, self._folds, self._trainer = data, Folds(data), trainer
        self._smallest_bin = max(floor, SMALL_GROUP)

    @cached_property
    def _corrections(self) -> Corrections:
        return Corrections(self._folds, self._smallest_bin)

    @cached_property
    def _refits(self) -> Refits:
        return Refits(self._folds)

    @cached_property
    def _retraining(self) -> Retraining:
        if self._trainer is None:
            raise PeerError("Comp asked for a retrained challenger, and there is no trainer.")
        is_review = self._data.reviewed is not None
        columns = list(self._data.training.features) if is_review else self._refits.read_by()
        return Retraining(self._folds, self._trainer, columns)

    def _require_announced(self, method: str) -> None:
        search = self._data.scenario.search
        if search is None or method not in search.methods:
            raise PeerError("Comp asked for a method that it had not announced.")

    def _method(self, candidate: Candidate) -> Method:
        self._require_announced(candidate.method)
        if candidate.method == "correct":
            return self._corrections
        return self._retraining if candidate.method == "retrain" else self._refits

    def gradient(self, question: GradientQuestion) -> Answer:
        self._require_announced("correct")
        return self._corrections.gradient(question, self._rate)

    def answer(self, question: TrialsQuestion, training_groups: Matrix | None) -> Answer:
        """Tries the candidates. Only a pooled table has `training_groups`, which a reweighted refit reads."""
        if training_groups is not None:
            self._refits.groups = sparse.csr_array(training_groups), np.array(question.references)
        weights, facts = self._folds.outcomes.weights, []
        vectors = [Vectors.labelled(VectorName.CURRENT, current_terms(weights, self._current.approved))]
        for number, candidate in enumerate(question.candidates):
            scored, decided = self._decide(candidate)
            baseline = self._current if scored.baseline is None else self._at_the_rate(scored.baseline)
            deploys = question.deploys and candidate.method != "score"
            deployable = self._method(candidate).deployable(candidate, self._rate) if deploys else Deployable()
            facts.append(self._facts(scored, decided, baseline, deployable))
            terms = candidate_terms(weights, baseline.approved, decided.approved)
            vectors.append(Vectors.labelled(VectorName.CANDIDATE, terms, number))
            if scored.baseline is not None:
                terms = current_terms(weights, baseline.approved)
                vectors.append(Vectors.labelled(VectorName.BASELINE, terms, number))
        return Answer(TrialsFacts(candidates=tuple(facts)), vectors)

    def _decide(self, candidate: Candidate) -> tuple[Scored, _Decided]:
        if candidate.method == "current":
            columns = self._refits.read_by() if self._data.design else ()
            return Scored(np.zeros(0), columns), self._current
        is_given = candidate.method == "score"
        scored = self._given(candidate.score) if is_given else self._method(candidate).scored(candidate, self._rate)
        return scored, self._at_the_rate(scored.merit)

    def _given(self, name: str) -> Scored:
        """A score that exists already. Which way it points is read from the target."""
        if (score := self._folds.sample.challengers.get(name)) is None:
            raise PeerError("Comp asked for a score that it had not announced.")
        high = self._folds.outcomes.auc(score)[0] >= 0.5
        note = Note(code=Code.HIGH_IS_FAVOURABLE if high else Code.LOW_IS_FAVOURABLE, column=name)
        return Scored(score if high else -score, notes=() if high == (self._folds.sign > 0) else (note,))

    @cached_property
    def _current(self) -> _Decided:
        data = self._data
        if data.reviewed is None:
            score, high = self._refits.current_score, self._folds.sign > 0
        else:
            score, high = data.reviewed, data.reviewed_is_merit
        rate = data.scenario.parity.approval_rate
        cut_off = data.cut_off if rate is None else self._folds.cut_off(score, rate, high=high)
        assert cut_off is not None
        return _Decided((score >= cut_off) == high, *self._folds.outcomes.auc(score if high else -score))

    @cached_property
    def _rate(self) -> float:
        return float(np.average(self._current.approved, weights=self._folds.outcomes.weights))

    def _at_the_rate(self, merit: Floats) -> _Decided:
        return _Decided(merit >= self._folds.cut_off(merit, self._rate), *self._folds.outcomes.auc(merit))

    def _facts(self, scored: Scored, decided: _Decided, baseline: _Decided, deployable: Deployable) -> CandidateFacts:
        outcomes = self._folds.outcomes
        return CandidateFacts(
            auc=round(decided.auc, 6),
            baseline_auc=round(baseline.auc, 6),
            auc_error=round(float(np.linalg.norm(decided.influence - baseline.influence)), 6),
            accuracy=round(outcomes.accuracy(decided.approved), 4),
            approval_rate=round(float(np.average(decided.approved, weights=outcomes.weights)), 4),
            rows=len(decided.approved),
            columns=scored.columns,
            moved=deployable.moved,
            saved=deployable.saved,
            notes=scored.notes,
            variants=scored.variants,
            failure=scored.failure,
        )


def current_terms(weights: Floats, current: Bools) -> dict[str, Floats]:
    """The values whose sums by group describe the current model's approvals."""
    squares = weights**2
    terms = {"rows": np.ones(len(weights)), "weight": weights, "weight squared": squares}
    return terms | {"approved": weights * current, "approved squared": squares * current}


def candidate_terms(weights: Floats, current: Bools, approved: Bools) -> dict[str, Floats]:
    """The values whose sums by group describe a candidate's approvals, and how they go with the current model's."""
    squares = weights**2
    terms = {"approved": weights * approved, "approved squared": squares * approved}
    return terms | {"both squared": squares * (current & approved)}
