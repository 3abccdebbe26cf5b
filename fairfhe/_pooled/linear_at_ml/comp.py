"""Comp reads the fit from the swept cross-products."""

from ..._fitting.check import Estimate
from ..._fitting.forecast import Forecast
from ..._protocol import messages as m
from .. import budget
from ..comp import PooledFitter
from ..forecast import Work, estimate_cost

_LATER_ROUND = 0.1  # of the first one's work, since its fits are a few sweeps each


class LinearAtMl(PooledFitter):
    @property
    def digits(self) -> int:
        return 3 if self.session.parameters.bootstrap_passes else 5

    def expected_cost(self, rounds: int) -> Forecast:
        inversions = 1 + _LATER_ROUND * (rounds - 1)
        work = Work(matrices=1, renewals=inversions * budget.inversion(self.layout) / 3)
        return estimate_cost(self.shape, work)

    def receive_estimate(self, columns: list[int]) -> Estimate:
        parameters = self.session.parameters
        self.session.allow(budget.inversion(self.layout))
        self.session.link.send(m.Train())
        matrix = self.receive_matrix()
        coef = matrix[columns, -1] / (parameters.gain * parameters.pivot_floor**0.5)
        variance = matrix[-1, -1] / parameters.gain / (self.design.rows - len(columns))
        return Estimate(coef, self.swept_inverse(matrix, columns), variance)
