"""Comp takes the model from ML, and finds the optimum with each sensitive feature added."""

from collections.abc import Sequence

import numpy as np

from ...._errors import InputError, PeerError
from ...._fitting.check import LOGISTIC, Estimate, invert
from ...._fitting.convergence import not_converged, separated
from ...._fitting.forecast import Forecast
from ...._limits import MAX_TERMS_SPLIT_LOGISTIC
from ...._sums.comp import Regressors
from ...regression.base_fit import receive_base_fit
from ...regression.newton import Objective
from ..comp import SplitFitter
from ..penalty import penalties, typical_changes
from .forecast import with_regressions
from .separation import refuse_separating_level


class SplitLogistic(SplitFitter):
    digits = 4

    def expected_cost(self, group_columns: int) -> Forecast:
        if (terms := len(self.design.features)) > MAX_TERMS_SPLIT_LOGISTIC:
            raise InputError(
                f"A logistic fit on split data takes at most {MAX_TERMS_SPLIT_LOGISTIC} terms, not {terms}. "
                "Join levels with data.merge."
            )
        return with_regressions(super().expected_cost(group_columns), self.design, self.session.job.backend)

    def estimate(self, columns: Sequence[int]) -> Estimate:
        design, chosen = self.design, list(columns)
        penalty = penalties(design, self.scenario.model.ridge)[chosen]
        own = [j for j in chosen if j in design.sensitive_columns]
        if not own:
            return self._fit_base(chosen)
        if not self.scenario.model.ridge:
            refuse_separating_level(design, own)
        terms = [design.terms[j] for j in own if j not in design.rest]
        disjoint = all(term.levels and not term.is_share for term in terms)
        added = Regressors(self.unit[:, np.subtract(own, design.sensitive_columns[0])], len(terms) + 1, disjoint)
        objective = Objective(np.pad(self._base.coef, (0, len(own))), penalty, typical_changes(design)[chosen])
        return self.source.regressions.add_columns(self._base, added, objective)

    def _fit_base(self, columns: list[int]) -> Estimate:
        """ML's plain fit. The next fit checks it, by its first totals."""
        self._base = base = receive_base_fit(self.session.link)
        if len(base.coef) != len(columns):
            raise PeerError("ML fitted other terms than those that were due.")
        if base.drifting:
            raise separated(self.design.names([columns[j] for j in base.drifting]), together=True)
        penalty = penalties(self.design, self.scenario.model.ridge)[columns]
        inverse = invert(base.hessian + np.diag(penalty))
        gradient = base.score - penalty * base.coef
        if np.sqrt(gradient @ inverse @ gradient) > LOGISTIC.coef / 10:
            raise not_converged("ML's fit without the sensitive features stopped short of its optimum")
        return Estimate(base.coef, inverse)
