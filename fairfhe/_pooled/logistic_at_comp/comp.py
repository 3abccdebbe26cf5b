"""Comp asks ML for gradients and Hessians, and takes Newton's steps itself."""

from functools import cached_property

import numpy as np

from ..._algebra.functions import REACH, WIDE_REACH
from ..._fitting.check import Estimate
from ..._fitting.convergence import not_converged
from ..._fitting.forecast import Forecast
from ..._protocol import messages as m
from ..._types import Floats
from .. import budget
from ..comp import PooledFitter
from ..forecast import Work, estimate_cost
from .newton import Newton

# As counted on Adult.
_GRADIENTS_PER_HESSIAN = 4
_REFRESHES_PER_SIGMOID = 8  # in pairs


class LogisticAtComp(PooledFitter):
    digits = 4

    def expected_cost(self, rounds: int) -> Forecast:
        hessians = rounds * self.fits_per_round + 2  # one at each optimum, and two on the way to the first
        work = Work(hessians, hessians * _GRADIENTS_PER_HESSIAN * _REFRESHES_PER_SIGMOID * self.layout.row_parts)
        return estimate_cost(self.shape, work)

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
        session.allow(budget.gradient(layout))
        session.link.send(m.Point(parts=tuple(parts), wide=reach > REACH))
        totals = np.concatenate(list(self.receive_lane_totals(layout.groups)))[: layout.columns]
        session.progress.advance()
        return np.asarray(totals * np.sqrt(layout.rows) / session.parameters.gain)

    def _hessian(self) -> Floats:
        self.session.allow(budget.hessian(self.layout))
        self.session.link.send(m.Curvature())
        return self.receive_cross_products() / 4  # ML's weights, 1 − tanh², are 4σ(1 − σ)
