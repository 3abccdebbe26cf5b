"""ML fits the model without sensitive features itself."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...._stats.logistic import Likelihood, PlainFit, fit_logistic
from ...._types import Floats
from ...regression.ml import RegressionMl
from .penalty import penalties, typical_changes


class Half(RegressionMl):
    @cached_property
    def _fits(self) -> dict[tuple[int, ...], PlainFit]:
        return {}

    def plain_fit(self, columns: Sequence[int]) -> tuple[Likelihood, PlainFit]:
        design, chosen = self.design, list(columns)

        def x(rows: slice) -> Floats:
            return np.asarray(design.matrix[rows].toarray().take(chosen, axis=1) / np.sqrt(design.weights[rows, None]))

        penalty = penalties(design, self.scenario.model.ridge)[chosen]
        likelihood = Likelihood(x, design.sample.target, design.weights, penalty, typical_changes(design)[chosen])
        if tuple(columns) not in self._fits:
            self._fits[tuple(columns)] = fit_logistic(likelihood)
        return likelihood, self._fits[tuple(columns)]

    def coefficients(self, columns: list[int]) -> Floats:
        return self.plain_fit(columns)[1].coef
