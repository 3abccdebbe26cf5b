"""The fitters of a pooled table: linear and logistic, solved by Comp or by ML's learner."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._ckks.functions import REACH, WIDE_REACH
from .._ckks.layout import GRADIENTS_PER_HESSIAN, Layout
from .._evidence.fit_check import Estimate, bfgs, invert, not_converged, solve_linear
from .._forecast import Forecast, forecast_pooled
from .._protocol import messages as m
from .._protocol.shape import nearest
from .._rows.sample import DesignMatrix
from .._types import Floats
from .fitter import PooledFitter, length_in_errors, penalised_inverse

# How many refreshes each piece of ML's work may take: about twice what the built-in learners were counted to need.
_PER_SIGMOID = 40  # its folds and its series, on one ciphertext of rows
_PER_PIVOT = 32  # an inverse square root
_PER_MATRIX_STEP = 4  # spreading or gathering one ciphertext of a matrix or a vector
_GRADIENTS_PER_CYCLE = 13  # the built-in learner's twelve from afar, and the step that it sends along

# What the forecasts expect.
_LATER_ROUND = 0.1  # of the first one's work, where ML solves a linear fit, since later fits are a few sweeps each
_REFRESHES_PER_SIGMOID = 8  # in pairs, as counted on Adult
_USUAL_CYCLES = 2  # one or two, and the Hessian at zero that all fits share
_USUAL_GRADIENTS_PER_CYCLE = 7

_MOST_STEPS = 80  # of a logistic fit that Comp solves
_MOST_CYCLES = 12  # of one that ML solves, each of which takes a Hessian
_STEPS_PER_HESSIAN = 5  # a Hessian costs about as much as four gradients
_LONGEST_STEP = 4.0  # in log-odds, for a typical value of any one term
# Standard errors follow the weights, which move with the log-odds. This leaves them within 0.1 %.
_CONVERGED = 4e-4


class LinearAtComp(PooledFitter):
    """Comp decrypts the columns' cross-products once, and works out every least-squares fit from them."""

    digits = 6

    def expected_cost(self, rounds: int) -> Forecast:
        return forecast_pooled(self.shape, matrices=1, renewals=0)

    @cached_property
    def _products(self) -> Floats:
        self.session.link.send(m.CrossProducts())
        return self.receive_cross_products()

    def receive_estimate(self, columns: list[int]) -> Estimate:
        return solve_linear(self._products, columns, self.design.rows)


class LinearAtMl(PooledFitter):
    """ML inverts the cross-products under encryption, and Comp decrypts the fit."""

    @property
    def digits(self) -> int:
        return 3 if self.session.parameters.bootstrap_passes else 5

    def expected_cost(self, rounds: int) -> Forecast:
        inversions = 1 + _LATER_ROUND * (rounds - 1)
        return forecast_pooled(self.shape, matrices=1, renewals=inversions * _inversion_refreshes(self.layout) / 3)

    def receive_estimate(self, columns: list[int]) -> Estimate:
        parameters = self.session.parameters
        self.session.allow(_inversion_refreshes(self.layout))
        self.session.link.send(m.Train())
        matrix = self.receive_matrix()
        coef = matrix[columns, -1] / (parameters.gain * parameters.pivot_floor**0.5)
        variance = matrix[-1, -1] / parameters.gain / (self.design.rows - len(columns))
        return Estimate(coef, self.swept_inverse(matrix, columns), variance)


@dataclass(frozen=True)
class _Finished:
    """The likelihood near an optimum, over all columns and without the penalty."""

    coef: Floats
    score: Floats
    hessian: Floats


class LogisticAtComp(PooledFitter):
    """Comp asks ML for gradients and Hessians, and takes the steps itself.

    They are quasi-Newton steps, which spare Hessians, and they start from the nearest finished model.
    """

    digits = 4

    def expected_cost(self, rounds: int) -> Forecast:
        hessians = rounds * self.fits_per_round + 2  # one at each optimum, and two on the way to the first
        renewals = hessians * GRADIENTS_PER_HESSIAN * _REFRESHES_PER_SIGMOID * self.layout.row_parts
        return forecast_pooled(self.shape, matrices=hessians, renewals=renewals)

    @cached_property
    def _finished(self) -> dict[frozenset[int], _Finished]:
        return {}

    def receive_estimate(self, columns: list[int]) -> Estimate:
        design, penalty = self.design, self.design.penalty[columns]
        coef, hessian = self._start(columns)
        score = self._score(coef)
        exact = hessian is None
        hessian = self._hessian() if hessian is None else hessian
        inverse, age = penalised_inverse(design, hessian, columns), 0
        for _ in range(_MOST_STEPS):
            gradient = score[columns] - penalty * coef[columns]
            remaining = _distance(design, columns, inverse @ gradient, gradient)
            if remaining <= _CONVERGED and exact:
                self._finished[frozenset(columns)] = _Finished(coef, score, hessian)
                return Estimate(coef[columns], inverse, variance=1 / design.weight_scale)
            stale = age >= (_STEPS_PER_HESSIAN if remaining > 0.1 else 2 * _STEPS_PER_HESSIAN)
            if stale or remaining <= _CONVERGED:
                hessian = self._hessian()
                inverse, exact, age = penalised_inverse(design, hessian, columns), True, 0
                continue
            step, coef, score = self._search(columns, coef, inverse @ gradient, gradient)
            inverse = bfgs(inverse, step, gradient - score[columns] + penalty * coef[columns])
            exact, age = False, age + 1
        raise not_converged(f"it was still moving after {_MOST_STEPS} steps")

    def _start(self, columns: list[int]) -> tuple[Floats, Floats | None]:
        """The optimum of the quadratic that the nearest finished model left."""
        coef = np.zeros(len(self.design.terms))
        if (start := nearest(self._finished, columns)) is None:
            if self.design.terms[0].column is None:  # the intercept alone
                share = np.average(self.design.sample.target, weights=self.design.weights)
                coef[0] = np.log(share / (1 - share)) * self.design.scale[0]
            return coef, None
        near = self._finished[start]
        inverse = penalised_inverse(self.design, near.hessian, columns)
        coef[columns] = inverse @ (near.hessian @ near.coef + near.score)[columns]
        if np.abs((coef - near.coef) * self.design.typical).max() > 2 * _LONGEST_STEP:
            return 0 * coef, None  # too far for that quadratic to be trusted
        return coef, near.hessian

    def _search(
        self, columns: list[int], coef: Floats, step: Floats, gradient: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Shortens the step while it overshoots badly. Returns it, with the new point and its score."""
        step = step / max(1.0, np.abs(step * self.design.typical[columns]).max() / _LONGEST_STEP)
        for _ in range(8):
            moved = coef.copy()
            moved[columns] += step
            score = self._score(moved)
            before, after = gradient @ step, (score - self.design.penalty * moved)[columns] @ step
            if after > -0.8 * before:
                return step, moved, score
            step = step * max(0.1, float(before / (before - after)))
        raise not_converged("no step improves the likelihood")

    def _score(self, coef: Floats) -> Floats:
        """The likelihood's gradient at a point, over all columns and without the ridge."""
        session, layout = self.session, self.layout
        reach = self.design.reach(coef)
        if reach > WIDE_REACH:
            raise not_converged(f"its linear predictor may pass ±{WIDE_REACH:,.0f}")
        parts = map(session.keys.encrypt, layout.pack_coefficients(coef / np.sqrt(layout.rows)))
        session.allow(_gradient_refreshes(layout))
        session.link.send(m.Point(parts=tuple(parts), wide=reach > REACH))
        totals = np.concatenate(list(self.receive_lane_totals(layout.groups)))[: layout.columns]
        session.progress.advance()
        return np.asarray(totals * np.sqrt(layout.rows) / session.parameters.gain)

    def _hessian(self) -> Floats:
        self.session.allow(_hessian_refreshes(self.layout))
        return self.ask_hessian()


class LogisticAtMl(PooledFitter):
    """ML's learner takes the steps. It cannot see whether it has converged, so Comp looks at its next step."""

    @property
    def digits(self) -> int:
        return 3 if self.session.parameters.bootstrap_passes else 4

    def expected_cost(self, rounds: int) -> Forecast:
        layout = self.layout
        per_cycle = _inversion_refreshes(layout) / 3 + _USUAL_GRADIENTS_PER_CYCLE * _gradient_refreshes(layout) / 2
        cycles = _USUAL_CYCLES * rounds * self.fits_per_round
        return forecast_pooled(self.shape, matrices=cycles, renewals=cycles * per_cycle)

    def send_table(self) -> None:
        super().send_table()
        penalty = self.layout.pack_vector(self.session.parameters.gain * self.design.penalty)
        self.session.link.send_parts(m.Penalty, map(self.session.keys.encrypt, penalty))

    def receive_estimate(self, columns: list[int]) -> Estimate:
        for cycle in range(_MOST_CYCLES):
            self.session.allow(_cycle_refreshes(self.layout))
            self.session.link.send(m.Continue() if cycle else m.Train())
            inverse = 4 * self.swept_inverse(self.receive_matrix(), columns)  # ML holds four times the Hessian
            coef = self.receive_matrix()[columns, 0] * np.sqrt(self.design.rows)
            step = self.receive_matrix()[columns, 0] * np.sqrt(self.design.rows)
            if np.linalg.eigvalsh(inverse)[0] <= 0:
                raise not_converged('its Hessian became too small to invert under encryption; try solve = "comp"')
            if _distance(self.design, columns, step, invert(inverse) @ step) <= _CONVERGED:
                return Estimate(coef, inverse, variance=1 / self.design.weight_scale)
            self.session.progress.advance()
        raise not_converged(f'it was still moving after {_MOST_CYCLES} Hessians; try solve = "comp"')


def _distance(design: DesignMatrix, columns: list[int], step: Floats, gradient: Floats) -> float:
    """How far Newton's next step goes: in standard errors or in a term's log-odds, whichever is more."""
    return max(length_in_errors(design, step, gradient), float(np.abs(step * design.typical[columns]).max()))


def _gradient_refreshes(layout: Layout) -> int:
    return _PER_SIGMOID * layout.row_parts + _PER_MATRIX_STEP * (layout.groups + 4 * layout.matrix_parts)


def _hessian_refreshes(layout: Layout) -> int:
    """The weights of both blocks of every chunk, and of the rows that they come from."""
    return 4 * (layout.chunks + layout.row_parts)


def _inversion_refreshes(layout: Layout) -> int:
    return 2 * layout.sums + layout.columns * (_PER_PIVOT + _PER_MATRIX_STEP * layout.matrix_parts)


def _cycle_refreshes(layout: Layout) -> int:
    gradients = _GRADIENTS_PER_CYCLE * _gradient_refreshes(layout)
    return gradients + _hessian_refreshes(layout) + 2 * _inversion_refreshes(layout)
