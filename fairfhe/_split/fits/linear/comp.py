"""Comp solves the normal equations from the cosines."""

from collections.abc import Sequence

import numpy as np

from ...._fitting.check import Estimate, solve_linear
from ..comp import SplitFitter
from .precision import require_precise


class SplitLinear(SplitFitter):
    digits = 6

    def estimate(self, columns: Sequence[int]) -> Estimate:
        estimate = solve_linear(self.design.overlap, list(columns), self.design.rows)
        encrypted = np.isin(columns, self.design.sensitive_columns)
        require_precise(estimate, encrypted, self.design.rows, self.noise)
        return estimate
