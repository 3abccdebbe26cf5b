"""Measures the candidates of a search. Whoever holds the features runs it: Comp if pooled, and else ML."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._errors import PeerError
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
from .folds import Challengers, Deployable, Folds, Method, Scored, SearchData, candidate_terms, current_terms
from .refits import Refits
from .retraining import Retraining


@dataclass(frozen=True)
class _Decided:
    """One model's decisions on the measured rows, and how well it ranks them."""

    approved: Bools
    auc: float
    influence: Floats  # of each row, on the AUC


class CandidateFitter:
    def __init__(self, data: SearchData, trainer: Trainer | None, floor: int) -> None:
        self._data, self._folds, self._trainer = data, Folds(data), trainer
        self._smallest_bin = max(floor, SMALL_GROUP)

    @cached_property
    def _corrections(self) -> Corrections:
        search = self._data.scenario.search
        if search is None or "correct" not in search.methods:
            raise PeerError("Comp asked for a method that it had not announced.")
        return Corrections(self._folds, self._smallest_bin)

    def gradient(self, question: GradientQuestion) -> Answer:
        return self._corrections.gradient(question, self._rate)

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

    def _method(self, candidate: Candidate) -> Method:
        search = self._data.scenario.search
        if candidate.method == "score":
            return Challengers(self._folds)
        if candidate.method == "correct":
            return self._corrections
        if search is None or candidate.method not in search.methods:
            raise PeerError("Comp asked for a method that it had not announced.")
        if candidate.method == "retrain":
            return self._retraining
        return self._refits

    def answer(self, question: TrialsQuestion, training_groups: Matrix | None) -> Answer:
        """Tries the candidates. Only a pooled table has `training_groups`, which a reweighted refit reads."""
        if training_groups is not None:
            self._refits.show_groups(sparse.csr_array(training_groups), np.array(question.references))
        weights, facts = self._folds.outcomes.weights, []
        vectors = [Vectors.labelled(VectorName.CURRENT, current_terms(weights, self._current.approved))]
        for number, candidate in enumerate(question.candidates):
            scored, decided = self._decide(candidate)
            baseline = self._current if scored.baseline is None else self._at_the_rate(scored.baseline)
            deployable = self._method(candidate).deployable(candidate, self._rate) if question.deploys else Deployable()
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
        scored = self._method(candidate).scored(candidate, self._rate)
        return scored, self._at_the_rate(scored.merit)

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
