"""The methods `drop` and `reweight`: refits of an audit's model, or scorecards of a review's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._errors import PeerError
from .._protocol.questions import Candidate
from .._rows.models import SavedModel
from .._rows.sample import Sample
from .._rows.terms import Design, sparse_matrix, values_of
from .._scenario.settings import ModelSettings
from .._stats.logistic import Likelihood, fit_logistic
from .._stats.parity_result import SMALL_GROUP
from .._types import Floats, Ints
from .folds import Deployable, Folds, Scored, standardised, weights_of

_LEAST_RIDGE = 0.01  # among some of the rows, a level may have one outcome or no row at all
# Of the sigmoid that smooths an approval, in standard deviations of the score. On Adult, at an AUC of 0.858, 0.25
# gives a ratio of 0.71 and this 0.82. A narrower one fits noise.
_WIDTH = 0.1
_STIFFNESS = 20.0  # of the penalty, against the loss of one row
_MOST_STEPS = 150
_MOST_MOVED = 8  # coefficients, in the report

Places = tuple[int, ...]  # among the model's columns


@dataclass(frozen=True)
class Fitting:
    """What a fit minimises: a model's terms as a plain matrix, in the design's units."""

    x: sparse.csr_array
    target: Floats
    weights: Floats
    penalty: Floats
    typical: Floats
    logistic: bool
    positions: Ints  # of these rows, among the training rows

    def on(self, columns: Sequence[int]) -> "Fitting":
        chosen = list(columns)
        x = sparse.csr_array(self.x[:, chosen])
        return replace(self, x=x, penalty=self.penalty[chosen], typical=self.typical[chosen])

    def solve(self, start: Floats | None = None) -> Floats:
        if not self.logistic:
            square = (self.x.T @ self.x.multiply(self.weights[:, None])).toarray() + np.diag(self.penalty)
            return np.asarray(np.linalg.lstsq(square, self.x.T @ (self.weights * self.target), rcond=1e-13)[0])
        likelihood = Likelihood(self._rows, self.target, self.weights, self.penalty, self.typical)
        return fit_logistic(likelihood, start).coef

    def _rows(self, rows: slice) -> Floats:
        return np.asarray(self.x[rows].toarray())


def matrix_of(design: Design, columns: Sequence[int], sample: Sample) -> sparse.csr_array:
    values = (values_of(design.terms[j], sample.features, sample.rows) for j in columns)
    unit = ((each - design.centre[j]) / design.scale[j] for j, each in zip(columns, values, strict=True))
    return sparse_matrix(unit, sample.rows)


def _spreads_of(x: sparse.csr_array, weights: Floats) -> Floats:
    means, squares = (each.T @ weights / weights.sum() for each in (x, x.power(2)))
    return np.asarray(np.sqrt(np.abs(squares - means**2)))


def fitting_of(
    design: Design, columns: Sequence[int], sample: Sample, weights: Floats, settings: ModelSettings
) -> Fitting:
    """The fitting of these columns on the rows that have a weight."""
    chosen, positions = list(columns), np.flatnonzero(weights)
    terms = [design.terms[j] for j in chosen]
    x = sparse.csr_array(matrix_of(design, chosen, sample)[positions])
    is_number = [term.column is not None and term.levels is None for term in terms]
    spreads = _spreads_of(x, weights[positions])
    typical = np.where(np.logical_and(is_number, spreads > 0), spreads, 1 / design.scale[chosen])
    logistic, target = settings.kind == "logistic", sample.target[positions]
    ridge = max(settings.ridge, _LEAST_RIDGE) if logistic and len(positions) < sample.rows else settings.ridge
    if design.target is not None:
        target = (target - design.centre[design.target]) / design.scale[design.target]
    penalty = np.where([term.column is None for term in terms], 0.0, ridge * typical**2)
    return Fitting(x, target, weights[positions], penalty, typical, logistic, positions)


class Reweighting:
    """Refits with a penalty on each group's shortfall in approvals. Their training reads the groups; they do not."""

    def __init__(
        self, fitting: Fitting, coef: Floats, groups: sparse.csr_array, reference: Ints, sign: float, rate: float
    ) -> None:
        self._fitting, self._start, self._sign, self._rate = fitting, coef, sign, rate
        self._weights = fitting.weights / fitting.weights.sum()
        groups = sparse.csr_array(groups[fitting.positions])
        self._groups, self._reference = groups, reference
        self._sizes = (groups.T @ self._weights).clip(1e-12)
        rows = np.asarray(groups.sum(axis=0))
        self._counted = (rows >= SMALL_GROUP) & (rows[reference] >= SMALL_GROUP) & (reference != np.arange(len(rows)))
        self._step = np.zeros(len(coef))  # each refit starts from the last
        self._level = 0.0

    @cached_property
    def _axes(self) -> Floats:
        """The directions along which the loss curves alike, so that the optimiser needs few steps."""
        fitting = self._fitting
        chance = expit(fitting.x @ self._start)
        slope = chance * (1 - chance) if fitting.logistic else 1 / self._variance
        curvature = (fitting.x.T @ fitting.x.multiply((self._weights * slope)[:, None])).toarray()
        values, axes = np.linalg.eigh(curvature + np.diag(fitting.penalty) / fitting.weights.sum())
        return np.asarray(axes * np.where(values > 1e-12 * values.max(), values, np.inf) ** -0.5)

    @cached_property
    def _variance(self) -> float:
        return float(self._weights @ (self._fitting.x @ self._start - self._fitting.target) ** 2)

    def solve(self, lift: float) -> Floats:
        from scipy.optimize import minimize

        rates = self._rates(self._smoothed(self._fitting.x @ self._start)[1])
        ratios = rates / rates[self._reference]
        lowest = ratios[self._counted].min(initial=1.0)
        floors = np.maximum(lowest + lift * (1 - lowest), np.minimum(ratios, 1))  # and no group may lose
        objective = partial(self._objective, floors, np.maximum(ratios, 1))
        self._step = minimize(
            objective, self._step, jac=True, method="L-BFGS-B", tol=1e-7, options={"maxiter": _MOST_STEPS}
        ).x
        return np.asarray(self._start + self._axes @ self._step)

    def _smoothed(self, linear: Floats) -> tuple[Floats, Floats, float]:
        """The standardised merits, the smoothed approvals at the approval rate, and the score's spread."""
        merit, spread = standardised(self._sign * linear, self._weights)
        for _ in range(50):
            approved = expit((merit - self._level) / _WIDTH)
            excess = self._weights @ approved - self._rate
            if abs(excess) < 1e-9:
                break
            self._level += np.clip(_WIDTH * excess / (self._weights @ (approved * (1 - approved)) + 1e-12), -0.5, 0.5)
        return merit, approved, spread

    def _rates(self, approved: Floats) -> Floats:
        return np.asarray((self._groups.T @ (self._weights * approved) / self._sizes).clip(1e-9))

    def _objective(self, floors: Floats, ceilings: Floats, step: Floats) -> tuple[float, Floats]:
        fitting, coef = self._fitting, self._start + self._axes @ step
        linear = fitting.x @ coef
        loss, by_row = self._loss(linear)
        shortfall, shortfall_by_row = self._shortfall(linear, floors, ceilings)
        ridge = fitting.penalty * coef / fitting.weights.sum()
        gradient = fitting.x.T @ (by_row + shortfall_by_row) + ridge
        return loss + shortfall + float(ridge @ coef) / 2, self._axes.T @ gradient

    def _loss(self, linear: Floats) -> tuple[float, Floats]:
        target, weights = self._fitting.target, self._weights
        if self._fitting.logistic:
            return float(weights @ (np.logaddexp(0, linear) - target * linear)), weights * (expit(linear) - target)
        residual = linear - target
        return float(weights @ residual**2) / (2 * self._variance), weights * residual / self._variance

    def _shortfall(self, linear: Floats, floors: Floats, ceilings: Floats) -> tuple[float, Floats]:
        merit, approved, spread = self._smoothed(linear)
        rates = self._rates(approved)
        ratios = rates / rates[self._reference]
        excess = np.where(self._counted, ratios - ratios.clip(floors, ceilings), 0.0)
        by_log_ratio = _STIFFNESS * excess * ratios
        by_rate = (by_log_ratio - np.bincount(self._reference, by_log_ratio, len(rates))) / rates
        slope = self._weights * approved * (1 - approved) / _WIDTH
        by_merit = slope * (self._groups @ (by_rate / self._sizes))
        by_merit -= slope * by_merit.sum() / slope.sum()  # the cut-off moves to keep the approval rate
        by_merit -= self._weights * merit * (by_merit @ merit)  # and the score's scale does not matter
        return _STIFFNESS * float(excess @ excess) / 2, self._sign * by_merit / spread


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


class Refits:
    """The current model's refits, in each fold and on all training rows."""

    def __init__(self, folds: Folds) -> None:
        self._folds, self._data, data = folds, folds.data, folds.data
        self.groups: tuple[sparse.csr_array, Ints] | None = None  # a pooled table's, with each one's reference
        if data.design is None:
            raise PeerError("Comp asked for a refit that it had not announced.")
        self._design: Design = data.design
        self._all: Places = tuple(range(len(data.columns)))
        weights, model = weights_of(data.training), data.scenario.model
        *self._by_fold, self._whole = (
            _Fits(fitting_of(data.design, data.columns, data.training, weights * rows, model))
            for rows in (*folds.fitted, data.known)
        )
        if data.test:
            self._whole = self._by_fold[0]

    def _coef(self, fits: _Fits, candidate: Candidate, kept: Places, rate: float) -> Floats:
        coef = fits.plain(kept).copy()
        if candidate.method == "reweight":
            if self.groups is None:
                raise PeerError("Comp asked for a reweighted refit, which needs a pooled table.")
            if fits.reweighting is None:
                fitting, start = fits.fitting.on(kept), coef[list(kept)]
                fits.reweighting = Reweighting(fitting, start, *self.groups, self._folds.sign, rate)
            coef[list(kept)] = fits.reweighting.solve(candidate.lift)
        return coef

    @cached_property
    def current_score(self) -> Floats:
        """The out-of-sample score of the model with all its columns."""
        return self._folds.out_of_sample([self._score(fits.plain(self._all)) for fits in self._by_fold])

    def scored(self, candidate: Candidate, rate: float) -> Scored:
        kept = self._kept(candidate)
        by_fold = [self._score(self._coef(fits, candidate, kept, rate)) for fits in self._by_fold]
        return Scored(self._folds.sign * self._folds.out_of_sample(by_fold), self.read_by(kept))

    def deployable(self, candidate: Candidate, rate: float) -> Deployable:
        kept = self._kept(candidate)
        coef = self._coef(self._whole, candidate, kept, rate)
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
        moves = np.abs(coef - whole) * _spreads_of(self._x, self._folds.outcomes.weights)
        by_name = dict(zip(saved.coef, moves[list(kept)], strict=True))
        names = sorted(by_name.keys() - {"intercept"}, key=by_name.__getitem__, reverse=True)[:_MOST_MOVED]
        return {name: (float(f"{before[name]:.4g}"), float(f"{saved.coef[name]:.4g}")) for name in names}
