"""Comp takes the model from ML, and finds the optimum with each sensitive feature added."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from ...._errors import InputError
from ...._fitting.check import LOGISTIC, Estimate, invert
from ...._fitting.convergence import not_converged, separated
from ...._fitting.forecast import Forecast
from ...._limits import MAX_TERMS_SPLIT_LOGISTIC
from ...._rows.study import Study
from ...regression.alone import receive_alone
from ...regression.comp import RegressionComp
from ...regression.newton import Objective
from ..comp import SplitAudit
from .forecast import with_regressions
from .penalty import penalties, typical_changes
from .separation import refuse_separating_level


class Half(RegressionComp, SplitAudit):
    digits = 4

    def prepare(self) -> Study:
        study = super().prepare()
        if self.task.trains and (terms := len(self.design.features)) > MAX_TERMS_SPLIT_LOGISTIC:
            raise InputError(
                f"A logistic fit on split data takes at most {MAX_TERMS_SPLIT_LOGISTIC} terms, not {terms}. "
                "Join levels with data.merge."
            )
        return study

    def expected_cost(self) -> Forecast:
        return with_regressions(super().expected_cost(), self.design, self.session.job.backend)

    def fit(self, columns: Sequence[int]) -> Estimate:
        design, chosen = self.design, list(columns)
        penalty = penalties(design, self.scenario.model.ridge)[chosen]
        own = [j for j in chosen if j in design.sensitive_columns]
        if not own:
            return self._fit_alone(chosen)
        if not self.scenario.model.ridge:
            refuse_separating_level(design, own)
        pairs = combinations_with_replacement(range(len(own)), 2)
        meeting = [(j, k) for j, k in pairs if j == k or design.sources[own[j]] != design.sources[own[k]]]
        objective = Objective(np.pad(self._alone.coef, (0, len(own))), penalty, typical_changes(design)[chosen])
        return self.regress(
            self._alone, self.unit[:, np.subtract(own, design.sensitive_columns[0])], meeting, objective
        )

    def _fit_alone(self, columns: list[int]) -> Estimate:
        """The next fit checks it, by its first totals."""
        self._alone = alone = receive_alone(self.session.link, len(columns))
        if alone.drifting:
            raise separated(self.design.names([columns[j] for j in alone.drifting]), together=True)
        penalty = penalties(self.design, self.scenario.model.ridge)[columns]
        inverse = invert(alone.hessian + np.diag(penalty))
        gradient = alone.score - penalty * alone.coef
        if np.sqrt(gradient @ inverse @ gradient) > LOGISTIC.coef / 10:
            raise not_converged("ML's fit without the sensitive features stopped short of its optimum")
        return Estimate(alone.coef, inverse)
