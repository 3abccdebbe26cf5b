"""The fitters of a pooled table that do not bootstrap: linear and logistic, solved by Comp or by ML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._ckks.functions import REACH, WIDE_REACH
from .._ckks.layout import Layout
from .._evidence.fit_check import Estimate, bfgs, invert, not_converged, solve_linear
from .._forecast import Forecast, Work, forecast_pooled
from .._protocol import messages as m
from .._rows.sample import DesignMatrix
from .._types import Floats
from .fitter import PooledFitter

# How many refreshes each piece of ML's work may take: about twice what the built-in learners were counted to need.

_PER_SIGMOID = 40  # its folds and its series, on one ciphertext of rows
_PER_PIVOT = 32  # an inverse square root
_PER_MATRIX_STEP = 4  # spreading or gathering one ciphertext of a matrix or a vector
_GRADIENTS_PER_CYCLE = 13  # the built-in learner's twelve from afar, and the step that it sends along


def gradient(layout: Layout) -> int:
    return _PER_SIGMOID * layout.row_parts + _PER_MATRIX_STEP * (layout.groups + 4 * layout.matrix_parts)


def hessian(layout: Layout) -> int:
    """The weights of both blocks of every chunk, and of the rows that they come from."""
    return 4 * (layout.chunks + layout.row_parts)


def inversion(layout: Layout) -> int:
    return 2 * layout.sums + layout.columns * (_PER_PIVOT + _PER_MATRIX_STEP * layout.matrix_parts)


def newton_cycle(layout: Layout) -> int:
    return _GRADIENTS_PER_CYCLE * gradient(layout) + hessian(layout) + 2 * inversion(layout)


# When a logistic fit has converged.

# Standard errors follow the weights, which move with the log-odds. This leaves them within 0.1 %.
CONVERGED = 4e-4


def distance(design: DesignMatrix, columns: Sequence[int], step: Floats, score: Floats) -> float:
    """How far Newton's next step goes: in standard errors or in a term's log-odds, whichever is more."""
    return float(
        max(np.sqrt(abs(step @ score) * design.weight_scale), np.abs(step * design.typical[list(columns)]).max())
    )


# Comp solves the normal equations from the decrypted cross-products, which come once.


class LinearAtComp(PooledFitter):
    digits = 6

    def expected_cost(self, rounds: int) -> Forecast:
        work = Work(matrices=1, renewals=0)
        return forecast_pooled(self.shape, work)

    @cached_property
    def _products(self) -> Floats:
        self.session.link.send(m.CrossProducts())
        return self.receive_cross_products()

    def receive_estimate(self, columns: list[int]) -> Estimate:
        return solve_linear(self._products, columns, self.design.rows)


# Comp reads the fit from the swept cross-products.

_LATER_ROUND = 0.1  # of the first one's work, since its fits are a few sweeps each


class LinearAtMl(PooledFitter):
    @property
    def digits(self) -> int:
        return 3 if self.session.parameters.bootstrap_passes else 5

    def expected_cost(self, rounds: int) -> Forecast:
        inversions = 1 + _LATER_ROUND * (rounds - 1)
        work = Work(matrices=1, renewals=inversions * inversion(self.layout) / 3)
        return forecast_pooled(self.shape, work)

    def receive_estimate(self, columns: list[int]) -> Estimate:
        parameters = self.session.parameters
        self.session.allow(inversion(self.layout))
        self.session.link.send(m.Train())
        matrix = self.receive_matrix()
        coef = matrix[columns, -1] / (parameters.gain * parameters.pivot_floor**0.5)
        variance = matrix[-1, -1] / parameters.gain / (self.design.rows - len(columns))
        return Estimate(coef, self.swept_inverse(matrix, columns), variance)


# Quasi-Newton steps that spare Hessians, and start from the nearest finished model.

_MOST_STEPS = 80
_STEPS_PER_HESSIAN = 5  # a Hessian costs about as much as four gradients
_LONGEST_STEP = 4.0  # in log-odds, for a typical value of any one term


@dataclass(frozen=True)
class _Finished:
    """The likelihood near an optimum, over all columns and without the penalty."""

    columns: frozenset[int]
    coef: Floats
    score: Floats
    hessian: Floats


class Newton:
    def __init__(self, design: DesignMatrix, score: Callable[[Floats], Floats], hessian: Callable[[], Floats]) -> None:
        """`score` is the likelihood's gradient at a point, and `hessian` its curvature at the last such point."""
        self._design, self._score, self._hessian = design, score, hessian
        self._finished: list[_Finished] = []

    def solve(self, columns: Sequence[int]) -> Estimate:
        chosen, design = list(columns), self._design
        penalty, block = design.penalty[chosen], np.ix_(chosen, chosen)
        coef, hessian = self._start(chosen)
        score = self._score(coef)
        exact = hessian is None
        hessian = self._hessian() if hessian is None else hessian
        inverse, age = invert(hessian[block] + np.diag(penalty)), 0
        for _ in range(_MOST_STEPS):
            gradient = score[chosen] - penalty * coef[chosen]
            remaining = distance(design, chosen, inverse @ gradient, gradient)
            if remaining <= CONVERGED and exact:
                self._finished.append(_Finished(frozenset(chosen), coef, score, hessian))
                return Estimate(coef[chosen], inverse, variance=1 / design.weight_scale)
            stale = age >= (_STEPS_PER_HESSIAN if remaining > 0.1 else 2 * _STEPS_PER_HESSIAN)
            if stale or remaining <= CONVERGED:
                hessian = self._hessian()
                inverse, exact, age = invert(hessian[block] + np.diag(penalty)), True, 0
                continue
            step, coef, score = self._search(chosen, coef, inverse @ gradient, gradient)
            inverse = bfgs(inverse, step, gradient - score[chosen] + penalty * coef[chosen])
            exact, age = False, age + 1
        raise not_converged(f"it was still moving after {_MOST_STEPS} steps")

    def _start(self, chosen: list[int]) -> tuple[Floats, Floats | None]:
        """The optimum of the quadratic that the nearest finished model left."""
        coef = np.zeros(len(self._design.terms))
        if not self._finished:
            if self._design.terms[0].column is None:  # the intercept alone
                share = np.average(self._design.sample.target, weights=self._design.weights)
                coef[0] = np.log(share / (1 - share)) * self._design.scale[0]
            return coef, None
        near = min(self._finished, key=lambda done: len(done.columns ^ set(chosen)))
        square = near.hessian[np.ix_(chosen, chosen)] + np.diag(self._design.penalty[chosen])
        coef[chosen] = invert(square) @ (near.hessian @ near.coef + near.score)[chosen]
        if np.abs((coef - near.coef) * self._design.typical).max() > 2 * _LONGEST_STEP:
            return 0 * coef, None  # too far for that quadratic to be trusted
        return coef, near.hessian

    def _search(self, chosen: list[int], coef: Floats, step: Floats, gradient: Floats) -> tuple[Floats, Floats, Floats]:
        """Shortens the step while it overshoots badly. Returns it, with the new point and its score."""
        step = step / max(1.0, np.abs(step * self._design.typical[chosen]).max() / _LONGEST_STEP)
        for _ in range(8):
            moved = coef.copy()
            moved[chosen] += step
            score = self._score(moved)
            before, after = gradient @ step, (score - self._design.penalty * moved)[chosen] @ step
            if after > -0.8 * before:
                return step, moved, score
            step = step * max(0.1, float(before / (before - after)))
        raise not_converged("no step improves the likelihood")


# Comp asks ML for gradients and Hessians, and takes Newton's steps itself.

# As counted on Adult.
_GRADIENTS_PER_HESSIAN = 4
_REFRESHES_PER_SIGMOID = 8  # in pairs


class LogisticAtComp(PooledFitter):
    digits = 4

    def expected_cost(self, rounds: int) -> Forecast:
        hessians = rounds * self.fits_per_round + 2  # one at each optimum, and two on the way to the first
        work = Work(hessians, hessians * _GRADIENTS_PER_HESSIAN * _REFRESHES_PER_SIGMOID * self.layout.row_parts)
        return forecast_pooled(self.shape, work)

    @cached_property
    def _newton(self) -> Newton:
        return Newton(self.design, self._score, self._hessian)

    def receive_estimate(self, columns: list[int]) -> Estimate:
        return self._newton.solve(columns)

    def _score(self, coef: Floats) -> Floats:
        session, layout = self.session, self.layout
        reach = self.design.reach(coef)
        if reach > WIDE_REACH:
            raise not_converged(f"its linear predictor may pass ±{WIDE_REACH:,.0f}")
        parts = map(session.keys.encrypt, layout.pack_coefficients(coef / np.sqrt(layout.rows)))
        session.allow(gradient(layout))
        session.link.send(m.Point(parts=tuple(parts), wide=reach > REACH))
        totals = np.concatenate(list(self.receive_lane_totals(layout.groups)))[: layout.columns]
        session.progress.advance()
        return np.asarray(totals * np.sqrt(layout.rows) / session.parameters.gain)

    def _hessian(self) -> Floats:
        self.session.allow(hessian(self.layout))
        self.session.link.send(m.Curvature())
        return self.receive_cross_products() / 4  # ML's weights, 1 − tanh², are 4σ(1 − σ)


# ML cannot see whether it has converged, so it sends its next step along and Comp looks.

_MOST_CYCLES = 12
_USUAL_CYCLES = 2  # one or two, and the Hessian at zero that all fits share
_EXPECTED_GRADIENTS_PER_CYCLE = 7


class LogisticAtMl(PooledFitter):
    @property
    def digits(self) -> int:
        return 3 if self.session.parameters.bootstrap_passes else 4

    def expected_cost(self, rounds: int) -> Forecast:
        per_cycle = inversion(self.layout) / 3 + _EXPECTED_GRADIENTS_PER_CYCLE * gradient(self.layout) / 2
        cycles = _USUAL_CYCLES * rounds * self.fits_per_round
        work = Work(matrices=cycles, renewals=cycles * per_cycle)
        return forecast_pooled(self.shape, work)

    def send_table(self) -> None:
        super().send_table()
        penalty = self.layout.pack_vector(self.session.parameters.gain * self.design.penalty)
        self.session.link.send_parts(m.Penalty, map(self.session.keys.encrypt, penalty))

    def receive_estimate(self, columns: list[int]) -> Estimate:
        for cycle in range(_MOST_CYCLES):
            self.session.allow(newton_cycle(self.layout))
            self.session.link.send(m.Continue() if cycle else m.Train())
            inverse = 4 * self.swept_inverse(self.receive_matrix(), columns)  # ML holds four times the Hessian
            coef = self.receive_matrix()[columns, 0] * np.sqrt(self.design.rows)
            step = self.receive_matrix()[columns, 0] * np.sqrt(self.design.rows)
            if np.linalg.eigvalsh(inverse)[0] <= 0:
                raise not_converged('its Hessian became too small to invert under encryption; try solve = "comp"')
            if distance(self.design, columns, step, invert(inverse) @ step) <= CONVERGED:
                return Estimate(coef, inverse, variance=1 / self.design.weight_scale)
            self.session.progress.advance()
        raise not_converged(f'it was still moving after {_MOST_CYCLES} Hessians; try solve = "comp"')
