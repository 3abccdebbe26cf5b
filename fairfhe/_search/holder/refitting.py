"""The methods `drop` and `reweight`: refits of an audit's model, or scorecards of a review's columns."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._design.design import Design
from ..._design.model import SavedModel
from ..._errors import PeerError
from ..._protocol.questions import Candidate
from ..._types import Floats, Ints
from .folds import Folds, weights_of
from .method import Deployable, Method, Scored
from .refit import Fitting, fitting_of, matrix_of, spreads_of
from .reweight import Reweighting

_MOST_MOVED = 8

Places = tuple[int, ...]  # among the model's columns


class _Fits:
    """The fits on one set of rows. Each starts from the nearest that is finished."""

    def __init__(self, fitting: Fitting) -> None:
        self.fitting = fitting
        self.reweighting: Reweighting | None = None
        self._coefs: dict[Places, Floats] = {}

    def plain(self, kept: Places) -> Floats:
        if kept not in self._coefs:
            nearest = min(self._coefs, key=lambda other: len(set(other) ^ set(kept)), default=None)
            start = None if nearest is None else self._coefs[nearest][list(kept)]
            self._coefs[kept] = np.zeros(len(self.fitting.penalty))
            self._coefs[kept][list(kept)] = self.fitting.on(kept).solve(start)
        return self._coefs[kept]

    def of(self, candidate: Candidate, kept: Places, rate: float) -> Floats:
        coef = self.plain(kept).copy()
        if candidate.method == "reweight":
            if self.reweighting is None:
                raise PeerError("Comp asked for a reweighted refit, which needs a pooled table.")
            coef[list(kept)] = self.reweighting.refit(candidate.lift, self.fitting.on(kept), coef[list(kept)], rate)
        return coef


class Refits(Method):
    def __init__(self, folds: Folds) -> None:
        super().__init__(folds)
        data = self._data = folds.data
        if data.design is None:
            raise PeerError("Comp asked for a refit that it had not announced.")
        self._design: Design = data.design
        self._all: Places = tuple(range(len(data.columns)))
        weights, model = weights_of(data.training), data.scenario.model
        *self._by_fold, self._whole = (
            _Fits(fitting_of(data.design, data.columns, data.training, weights * rows, model))
            for rows in (*folds.fitted, folds.whole)
        )
        if data.test:
            self._whole = self._by_fold[0]

    def show_groups(self, groups: sparse.csr_array, references: Ints) -> None:
        """Gives a reweighted refit the training rows' groups, which only a pooled table has."""
        for fits in (*self._by_fold, self._whole):
            fits.reweighting = fits.reweighting or Reweighting(groups, references, self._folds.sign)

    @cached_property
    def current_score(self) -> Floats:
        """The out-of-sample score of the model with all its columns."""
        return self._folds.out_of_sample([self._score(fits.plain(self._all)) for fits in self._by_fold])

    def scored(self, candidate: Candidate, rate: float) -> Scored:
        kept = self._kept(candidate)
        score = self._folds.out_of_sample([self._score(fits.of(candidate, kept, rate)) for fits in self._by_fold])
        return Scored(self._folds.sign * score, self.read_by(kept))

    def deployable(self, candidate: Candidate, rate: float) -> Deployable:
        kept = self._kept(candidate)
        coef = self._whole.of(candidate, kept, rate)
        cut_off = self._folds.cut_off(self._score(coef), rate, high=self._folds.sign > 0)
        saved = self._saved(kept, coef).with_cut_off(cut_off)
        return Deployable(saved.model_dump_json().encode(), self._moved(kept, coef, saved))

    def read_by(self, kept: Sequence[int] | None = None) -> tuple[str, ...]:
        """The table's columns behind these places, or behind all."""
        read = [self._design.terms[self._data.columns[place]].column for place in (self._all if kept is None else kept)]
        return tuple(name for name in dict.fromkeys(read) if name)

    def _kept(self, candidate: Candidate) -> Places:
        columns, terms = self._data.columns, self._design.terms
        kept = tuple(place for place, j in enumerate(columns) if terms[j].column not in candidate.dropped)
        if not self.read_by(kept):
            raise PeerError("Comp asked for a candidate that reads no column.")
        return kept

    @cached_property
    def _x(self) -> sparse.csr_array:
        return matrix_of(self._design, self._data.columns, self._folds.sample)

    def _score(self, coef: Floats) -> Floats:
        design, linear = self._design, self._x @ coef
        if design.target is None:
            return np.asarray(expit(linear))
        return np.asarray(linear * design.scale[design.target] + design.centre[design.target])

    def _saved(self, kept: Places, coef: Floats) -> SavedModel:
        columns = [self._data.columns[place] for place in kept]
        fit = self._design.in_table_units(columns, coef[list(kept)], np.eye(len(kept)))
        return SavedModel.of(self._design, columns, fit, self._data.scenario).model_copy(update={"encrypted": False})

    def _moved(self, kept: Places, coef: Floats, saved: SavedModel) -> dict[str, tuple[float, float]]:
        """The kept coefficients that changed most, by how far each moves a usual row's score."""
        if self._data.reviewed is not None:
            return {}
        whole = self._whole.plain(self._all)
        before = self._saved(self._all, whole).coef
        moves = np.abs(coef - whole) * spreads_of(self._x, self._folds.outcomes.weights)
        by_name = dict(zip(saved.coef, moves[list(kept)], strict=True))
        names = sorted(by_name.keys() - {"intercept"}, key=by_name.__getitem__, reverse=True)[:_MOST_MOVED]
        return {name: (float(f"{before[name]:.4g}"), float(f"{saved.coef[name]:.4g}")) for name in names}
