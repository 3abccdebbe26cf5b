"""Comp solves the normal equations from the decrypted cross-products, which come once."""

from functools import cached_property

from ..._fitting.check import Estimate, solve_linear
from ..._fitting.forecast import Forecast
from ..._protocol import messages as m
from ..._types import Floats
from ..comp import PooledFitter
from ..forecast import Work, estimate_cost


class LinearAtComp(PooledFitter):
    digits = 6

    def expected_cost(self, rounds: int) -> Forecast:
        work = Work(matrices=1, renewals=0)
        return estimate_cost(self.shape, work)

    @cached_property
    def _products(self) -> Floats:
        self.session.link.send(m.CrossProducts())
        return self.receive_cross_products()

    def receive_estimate(self, columns: list[int]) -> Estimate:
        return solve_linear(self._products, columns, self.design.rows)
