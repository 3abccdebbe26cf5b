"""Fits and scores the candidates of a search. Whoever holds the features runs it: Comp if pooled, and else ML.

Candidates are fitted on some training rows and chosen on the others. For the test they are fitted on all of them.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._design.model import SavedModel
from ..._design.sample import Sample, lots
from ..._errors import PeerError
from ..._evidence.holder.score import dividing
from ..._protocol.questions import Candidate, CandidateFacts, Stage, TrialsFacts, TrialsQuestion
from ..._sums.vectors import Answer, Matrix, Vectors
from ..._types import Bools, Floats
from .data import SearchData
from .refit import Fitting, fitting_of, matrix_of, spreads_of
from .reweight import Reweighting
from .trial import Outcomes, Trial, candidate_terms, current_terms

_TEST_SHARE = 0.25  # where there are no test rows
_CHOOSING_SHARE = 0.3  # of the rest
_MOST_MOVED = 8


class CandidateFitter:
    """Fits and measures the candidates of one stage."""

    def __init__(self, data: SearchData, stage: Stage) -> None:
        self._data, self._stage = data, stage
        self._sign = 1.0 if data.scenario.parity.favourable == "high" else -1.0
        training = data.training
        share = lots(training, [data.scenario.parity.seed, 1]) / training.rows
        own_test = 0.0 if data.test else _TEST_SHARE
        choosing_end = own_test + (1 - own_test) * _CHOOSING_SHARE
        self._fitted = data.known & (share >= (choosing_end if stage == "choosing" else own_test))
        self._sample, self._known = training, data.known
        self.measured: Bools = (share >= own_test) & (share < choosing_end) if stage == "choosing" else share < own_test
        if stage == "test" and data.test:
            self._sample = data.test
            self._known = self.measured = np.ones(data.test.rows, bool)
        self._fits: dict[tuple[int, ...], Floats] = {}
        self._reweighting: Reweighting | None = None

    @cached_property
    def _outcomes(self) -> Outcomes:
        favoured = (self._sample.target == 1) == (self._sign > 0)
        deserving, undeserving = ((self._known & each)[self.measured] for each in (favoured, ~favoured))
        return Outcomes(_weights(self._sample)[self.measured], deserving, undeserving)

    @cached_property
    def _fitting(self) -> Fitting:
        data = self._data
        assert data.design is not None
        weights = _weights(data.training) * self._fitted
        return fitting_of(data.design, data.columns, data.training, weights, data.scenario.model)

    @cached_property
    def _x(self) -> sparse.csr_array:
        assert self._data.design is not None
        return sparse.csr_array(matrix_of(self._data.design, self._data.columns, self._sample)[self.measured])

    def _fit(self, kept: tuple[int, ...]) -> Floats:
        """The fit on the `kept` places among the columns. It starts from the nearest finished fit."""
        if kept not in self._fits:
            nearest = min(self._fits, key=lambda other: len(set(other) ^ set(kept)), default=None)
            start = None if nearest is None else self._fits[nearest][list(kept)]
            self._fits[kept] = np.zeros(len(self._data.columns))
            self._fits[kept][list(kept)] = self._fitting.on(kept).solve(start)
        return self._fits[kept]

    @property
    def _whole_fit(self) -> Floats:
        return self._fit(tuple(range(len(self._data.columns))))

    def _score(self, coef: Floats) -> Floats:
        design, linear = self._data.design, self._x @ coef
        assert design is not None
        if design.target is None:
            return np.asarray(expit(linear))
        return np.asarray(linear * design.scale[design.target] + design.centre[design.target])

    @cached_property
    def _current(self) -> tuple[Floats, Bools]:
        """The current model's merits and approvals."""
        data = self._data
        if data.reviewed is None:
            score, high = self._score(self._whole_fit), self._sign > 0
        else:
            score, high = data.reviewed[self.measured], data.reviewed_is_merit
        rate = data.scenario.parity.approval_rate
        cut_off = data.cut_off if rate is None else self._cut_off(score, high, rate)
        assert cut_off is not None
        return (score if high else -score), (score >= cut_off) == high

    def _cut_off(self, score: Floats, high: bool, rate: float) -> float:
        return dividing(score, self._outcomes.weights, 1 - rate if high else rate)

    @cached_property
    def _rate(self) -> float:
        return float(np.average(self._current[1], weights=self._outcomes.weights))

    def answer(self, question: TrialsQuestion, training_groups: Matrix | None) -> Answer:
        """Tries the candidates. Only a pooled table has `training_groups`, which a reweighted refit reads."""
        if training_groups is not None and self._reweighting is None:
            self._reweighting = Reweighting(
                sparse.csr_array(training_groups), np.array(question.references), self._sign
            )
        trials = [self._trial(candidate) for candidate in question.candidates]
        weights, current = self._outcomes.weights, self._current[1]
        vectors = [self._over_all_rows("current", current_terms(weights, current))]
        for number, trial in enumerate(trials):
            vectors.append(
                self._over_all_rows(f"candidate {number}", candidate_terms(weights, current, trial.approved))
            )
        return Answer(TrialsFacts(candidates=tuple(trial.facts for trial in trials)), vectors, len(weights))

    def _over_all_rows(self, name: str, terms: Mapping[str, Floats]) -> Vectors:
        """The terms of the measured rows, with zeros in the sample's other rows."""
        placing = sparse.eye_array(len(self.measured), format="csc")[:, np.flatnonzero(self.measured)]
        matrix = placing @ sparse.csr_array(np.column_stack(list(terms.values())))
        return Vectors(name, "groups", sparse.csr_array(matrix), tuple(terms))

    def _trial(self, candidate: Candidate) -> Trial:
        if candidate.method == "current":
            return self._measured(*self._current, columns=self._read_by(range(len(self._data.columns))))
        if candidate.method == "score":
            return self._challenger(candidate.score)
        design, columns = self._data.design, self._data.columns
        kept = tuple(i for i, j in enumerate(columns) if design and design.terms[j].column not in candidate.dropped)
        if not self._read_by(kept):
            raise PeerError("Comp asked for a candidate that reads no column.")
        coef = self._fit(kept).copy()
        if candidate.method == "reweight":
            if self._reweighting is None:
                raise PeerError("Comp asked for a reweighted refit, which needs a pooled table.")
            fitting = self._fitting.on(kept)
            coef[list(kept)] = self._reweighting.refit(candidate.lift, fitting, coef[list(kept)], self._rate)
        score, high = self._score(coef), self._sign > 0
        cut_off = self._cut_off(score, high, self._rate)
        trial = self._measured(self._sign * score, (score >= cut_off) == high, columns=self._read_by(kept))
        if self._stage == "choosing":
            return trial
        saved = self._saved(kept, coef).with_cut_off(cut_off)
        details = {"saved": saved.model_dump_json().encode(), "moved": self._moved(kept, coef, saved)}
        return Trial(trial.facts.model_copy(update=details), trial.approved)

    def _challenger(self, name: str) -> Trial:
        training = self._data.training
        if name not in training.challengers:
            raise PeerError("Comp asked for a score that it had not announced.")
        favoured = (training.target == 1) == (self._sign > 0)
        fitted = Outcomes(_weights(training), self._fitted & favoured, self._fitted & ~favoured)
        high, score = fitted.auc(training.challengers[name])[0] >= 0.5, self._sample.challengers[name][self.measured]
        notes = (
            () if high == (self._sign > 0) else (f"A {'high' if high else 'low'} {name} is taken to be favourable.",)
        )
        approved = (score >= self._cut_off(score, high, self._rate)) == high
        return self._measured(score if high else -score, approved, notes=notes)

    def _read_by(self, kept: Sequence[int]) -> tuple[str, ...]:
        design, columns = self._data.design, self._data.columns
        read = [design.terms[columns[i]].column for i in kept] if design else []
        return tuple(name for name in dict.fromkeys(read) if name)

    @cached_property
    def _current_influence(self) -> Floats:
        return self._outcomes.auc(self._current[0])[1]

    def _measured(
        self, merit: Floats, approved: Bools, columns: tuple[str, ...] = (), notes: tuple[str, ...] = ()
    ) -> Trial:
        outcomes = self._outcomes
        auc, influence = outcomes.auc(merit)
        facts = CandidateFacts(
            auc=round(auc, 6),
            auc_error=round(float(np.linalg.norm(influence - self._current_influence)), 6),
            accuracy=round(outcomes.accuracy(approved), 4),
            approval_rate=round(float(np.average(approved, weights=outcomes.weights)), 4),
            rows=len(merit),
            columns=columns,
            moved={},
            saved=None,
            notes=notes,
        )
        return Trial(facts, approved)

    def _saved(self, kept: Sequence[int], coef: Floats) -> SavedModel:
        data = self._data
        assert data.design is not None
        columns = [data.columns[i] for i in kept]
        fit = data.design.in_table_units(columns, coef[list(kept)], np.eye(len(kept)))
        return SavedModel.of(data.design, columns, fit, data.scenario).model_copy(update={"encrypted": False})

    def _moved(self, kept: Sequence[int], coef: Floats, saved: SavedModel) -> dict[str, tuple[float, float]]:
        """The kept coefficients that changed most, by how far each moves a usual row's score."""
        if self._data.reviewed is not None:
            return {}
        before = self._saved(range(len(coef)), self._whole_fit).coef
        moves = np.abs(coef - self._whole_fit) * spreads_of(self._x, self._outcomes.weights)
        by_name = dict(zip(saved.coef, moves[list(kept)], strict=True))
        names = sorted(by_name.keys() - {"intercept"}, key=by_name.__getitem__, reverse=True)[:_MOST_MOVED]
        return {name: (float(f"{before[name]:.4g}"), float(f"{saved.coef[name]:.4g}")) for name in names}


def _weights(sample: Sample) -> Floats:
    return np.ones(sample.rows) if sample.weights is None else sample.weights
