"""ML regresses approval on the controls."""

from collections.abc import Sequence

import numpy as np

from ..._errors import PeerError
from ..._stats.logistic import Likelihood, PlainFit, fit_logistic
from ..regression.ml import RegressionMl

_NEXT_TO_NO_PENALTY = 1e-8  # a control may well settle some approvals, and its coefficient is of no interest


class Half(RegressionMl):
    def plain_fit(self, columns: Sequence[int]) -> tuple[Likelihood, PlainFit]:
        reviewed, portrait = self.holdings.reviewed, self.described.portrait if self.described else None
        if not (reviewed and portrait and portrait.controls) or portrait.outline.cut_off is None:
            raise PeerError("Comp asked for odds ratios, where there is no cut-off or no control.")
        basis = portrait.controls.basis
        rows, terms = basis.shape
        approved = (reviewed.score >= portrait.outline.cut_off) == (self.scenario.parity.favourable == "high")
        weights = np.ones(rows) if reviewed.weights is None else reviewed.weights
        penalty, typical = np.full(terms, _NEXT_TO_NO_PENALTY), np.full(terms, rows**-0.5)
        likelihood = Likelihood(basis.__getitem__, approved.astype(float), weights, penalty, typical)
        return likelihood, fit_logistic(likelihood)
