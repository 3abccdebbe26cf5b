"""Comp solves the normal equations from the cosines."""

from collections.abc import Sequence

import numpy as np

from ...._evidence.comp.evaluation import PowerLost, with_correlation
from ...._evidence.comp.grouping import is_plain_number
from ...._fitting.check import Estimate, solve_linear
from ...._report.record import Evaluation
from ....wald import Fit
from ..comp import SplitAudit
from .precision import require_precise


class Half(SplitAudit):
    digits = 6

    def fit(self, columns: Sequence[int]) -> Estimate:
        estimate = solve_linear(self.design.overlap, list(columns), self.design.rows)
        encrypted = np.isin(columns, self.design.sensitive_columns)
        mismatch = max(self.encrypted.noise, self.weighed.noise)
        require_precise(estimate, encrypted, self.design.rows, mismatch, weighted=bool(self.scenario.data.weights))
        return estimate

    def evaluate(self, columns: Sequence[int], fit: Fit, power_lost: PowerLost) -> Evaluation:
        evaluation = super().evaluate(columns, fit, power_lost)
        if self.has_test_rows:  # Comp has the training rows' cosines only
            return evaluation
        sensitive = dict(evaluation.sensitive)
        for name, column in self.training.items():
            if is_plain_number(column):
                correlation = self._correlation(list(columns), *self.design.sensitive[name])
                sensitive[name] = with_correlation(sensitive[name], correlation)
        return evaluation.model_copy(update={"sensitive": sensitive})

    def _correlation(self, columns: list[int], j: int) -> float:
        """Of the model's score with column j."""
        coef, covariance = self.fit(columns).coef, self.design.covariance
        variance = coef @ covariance[np.ix_(columns, columns)] @ coef
        return float(coef @ covariance[columns, j] / np.sqrt(variance * covariance[j, j]))
