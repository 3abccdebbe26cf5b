"""ML cannot see whether it has converged, so it sends its next step along and Comp looks."""

import numpy as np

from ..._fitting.check import Estimate, invert
from ..._fitting.convergence import not_converged
from ..._fitting.forecast import Forecast
from ..._protocol import messages as m
from .. import budget
from ..comp import PooledFitter
from ..convergence import CONVERGED, distance
from ..forecast import Work, estimate_cost

_MOST_CYCLES = 12
_USUAL_CYCLES = 2  # one or two, and the Hessian at zero that all fits share
_GRADIENTS_PER_CYCLE = 7


class LogisticAtMl(PooledFitter):
    @property
    def digits(self) -> int:
        return 3 if self.session.parameters.bootstrap_passes else 4

    def expected_cost(self, rounds: int) -> Forecast:
        per_cycle = budget.inversion(self.layout) / 3 + _GRADIENTS_PER_CYCLE * budget.gradient(self.layout) / 2
        cycles = _USUAL_CYCLES * rounds * self.fits_per_round
        work = Work(matrices=cycles, renewals=cycles * per_cycle)
        return estimate_cost(self.shape, work)

    def send_table(self) -> None:
        super().send_table()
        penalty = self.layout.pack_vector(self.session.parameters.gain * self.design.penalty)
        self.session.link.send_parts(m.Penalty, map(self.session.keys.encrypt, penalty))

    def receive_estimate(self, columns: list[int]) -> Estimate:
        for cycle in range(_MOST_CYCLES):
            self.session.allow(budget.newton_cycle(self.layout))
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
