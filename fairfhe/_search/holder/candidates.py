"""Fits and scores the candidates of a search. Whoever holds the features runs it: Comp if pooled, and else ML.

Candidates are fitted on some training rows and chosen on the others. For the test they are fitted on all of them.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._design.model import SavedModel
from ..._design.sample import Sample, lots
from ..._errors import PeerError
from ..._evidence.holder.score import dividing
from ..._protocol.messages import Candidate, Stage, TrialOutline
from ..._types import Bools, Floats
from .data import Material
from .refit import Fitting, fitting_of, matrix_of, spreads_of
from .trial import Outcomes, Trial, vectors

_TEST_SHARE = 0.25  # where there are no test rows
_CHOOSING_SHARE = 0.3  # of the rest
_MOST_MOVED = 8

Adjust = Callable[[Fitting, Floats, float], Floats]  # a fit's coefficients and the approval rate, to other coefficients


class Workshop:
    """For one stage."""

    def __init__(self, material: Material, stage: Stage) -> None:
        self._material, self._stage = material, stage
        self._sign = 1.0 if material.scenario.parity.favourable == "high" else -1.0
        training = material.training
        share = lots(training, [material.scenario.parity.seed, 1]) / training.rows
        own_test = 0.0 if material.test else _TEST_SHARE
        choosing_end = own_test + (1 - own_test) * _CHOOSING_SHARE
        self._fitted = material.known & (share >= (choosing_end if stage == "choosing" else own_test))
        self._sample, self._known = training, material.known
        self.measured: Bools = (share >= own_test) & (share < choosing_end) if stage == "choosing" else share < own_test
        if stage == "test" and material.test:
            self._sample = material.test
            self._known = self.measured = np.ones(material.test.rows, bool)
        self._fits: dict[tuple[int, ...], Floats] = {}

    @cached_property
    def _outcomes(self) -> Outcomes:
        favoured = (self._sample.target == 1) == (self._sign > 0)
        deserving, undeserving = ((self._known & each)[self.measured] for each in (favoured, ~favoured))
        return Outcomes(_weights(self._sample)[self.measured], deserving, undeserving)

    @cached_property
    def _fitting(self) -> Fitting:
        material = self._material
        assert material.design is not None
        weights = _weights(material.training) * self._fitted
        return fitting_of(material.design, material.columns, material.training, weights, material.scenario.model)

    @cached_property
    def _x(self) -> sparse.csr_array:
        assert self._material.design is not None
        return sparse.csr_array(matrix_of(self._material.design, self._material.columns, self._sample)[self.measured])

    def _fit(self, kept: tuple[int, ...]) -> Floats:
        """`kept` are places among the material's columns. The nearest finished fit is the start."""
        if kept not in self._fits:
            nearest = min(self._fits, key=lambda other: len(set(other) ^ set(kept)), default=None)
            start = None if nearest is None else self._fits[nearest][list(kept)]
            self._fits[kept] = np.zeros(len(self._material.columns))
            self._fits[kept][list(kept)] = self._fitting.on(kept).solve(start)
        return self._fits[kept]

    @property
    def _whole_fit(self) -> Floats:
        return self._fit(tuple(range(len(self._material.columns))))

    def _score(self, coef: Floats) -> Floats:
        design, linear = self._material.design, self._x @ coef
        assert design is not None
        if design.target is None:
            return np.asarray(expit(linear))
        return np.asarray(linear * design.scale[design.target] + design.centre[design.target])

    @cached_property
    def _current(self) -> tuple[Floats, Bools]:
        """Its merits and approvals."""
        material = self._material
        if material.reviewed is None:
            score, high = self._score(self._whole_fit), self._sign > 0
        else:
            score, high = material.reviewed[self.measured], material.reviewed_is_merit
        rate = material.scenario.parity.approval_rate
        cut_off = material.cut_off if rate is None else self._cut_off(score, high, rate)
        assert cut_off is not None
        return (score if high else -score), (score >= cut_off) == high

    def _cut_off(self, score: Floats, high: bool, rate: float) -> float:
        return dividing(score, self._outcomes.weights, 1 - rate if high else rate)

    @cached_property
    def _rate(self) -> float:
        return float(np.average(self._current[1], weights=self._outcomes.weights))

    def trial(self, candidate: Candidate, adjust: Adjust | None = None) -> Trial:
        if candidate.method == "current":
            return self._measured(*self._current, columns=self._read_by(range(len(self._material.columns))))
        if candidate.method == "score":
            return self._challenger(candidate.score)
        design, columns = self._material.design, self._material.columns
        kept = tuple(i for i, j in enumerate(columns) if design and design.terms[j].column not in candidate.dropped)
        if not self._read_by(kept):
            raise PeerError("Comp asked for a candidate that reads no column.")
        coef = self._fit(kept).copy()
        if adjust:
            coef[list(kept)] = adjust(self._fitting.on(kept), coef[list(kept)], self._rate)
        score, high = self._score(coef), self._sign > 0
        cut_off = self._cut_off(score, high, self._rate)
        trial = self._measured(self._sign * score, (score >= cut_off) == high, columns=self._read_by(kept))
        if self._stage == "choosing":
            return trial
        saved = self._saved(kept, coef).with_cut_off(cut_off)
        details = {"saved": saved.model_dump_json().encode(), "moved": self._moved(kept, coef, saved)}
        return Trial(trial.outline.model_copy(update=details), trial.approved)

    def _challenger(self, name: str) -> Trial:
        training = self._material.training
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
        design, columns = self._material.design, self._material.columns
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
        outline = TrialOutline(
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
        return Trial(outline, approved)

    def _saved(self, kept: Sequence[int], coef: Floats) -> SavedModel:
        material = self._material
        assert material.design is not None
        columns = [material.columns[i] for i in kept]
        fit = material.design.in_table_units(columns, coef[list(kept)], np.eye(len(kept)))
        return SavedModel.of(material.design, columns, fit, material.scenario).model_copy(update={"encrypted": False})

    def _moved(self, kept: Sequence[int], coef: Floats, saved: SavedModel) -> dict[str, tuple[float, float]]:
        """Among the terms that it keeps, by how far each moves a usual row's score."""
        if self._material.reviewed is not None:
            return {}
        before = self._saved(range(len(coef)), self._whole_fit).coef
        moves = np.abs(coef - self._whole_fit) * spreads_of(self._x, self._outcomes.weights)
        by_name = dict(zip(saved.coef, moves[list(kept)], strict=True))
        names = sorted(by_name.keys() - {"intercept"}, key=by_name.__getitem__, reverse=True)[:_MOST_MOVED]
        return {name: (float(f"{before[name]:.4g}"), float(f"{saved.coef[name]:.4g}")) for name in names}

    def vectors(self, trials: Sequence[Trial]) -> sparse.csr_array:
        """Over all rows of the sample that the stage measures some of."""
        own = vectors(self._outcomes.weights, self._current[1], [trial.approved for trial in trials])
        placing = sparse.eye_array(len(self.measured), format="csc")[:, np.flatnonzero(self.measured)]
        return sparse.csr_array(placing @ sparse.csr_array(own))


def _weights(sample: Sample) -> Floats:
    return np.ones(sample.rows) if sample.weights is None else sample.weights
