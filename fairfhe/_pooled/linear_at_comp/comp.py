"""Comp solves the normal equations from the decrypted cross-products, which come once."""

from functools import cached_property

from ..._fitting.check import Estimate, solve_linear
from ..._protocol import messages as m
from ..._types import Floats
from ..comp import PooledFitter
from ..forecast import Work


class LinearAtComp(PooledFitter):
    digits = 6

    def expected_work(self, fits: int) -> Work:
        return Work(matrices=1, renewals=0)

    @cached_property
    def _products(self) -> Floats:
        self.session.link.send(m.CrossProducts())
        return self.receive_cross_products()

    def receive_estimate(self, columns: list[int]) -> Estimate:
        return solve_linear(self._products, columns, self.design.rows)
