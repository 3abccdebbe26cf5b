"""One candidate beside the current model, on the same rows and at the same approval rate.

A score here is a *merit*: higher is better for the applicant.
"""

from dataclasses import dataclass

import numpy as np

from ..._stats.auc import auc_of_counts
from ..._types import Bools, Floats


@dataclass(frozen=True)
class Outcomes:
    """The true outcomes of the measured rows. A row whose outcome is not known is neither deserving nor undeserving."""

    weights: Floats
    deserving: Bools
    undeserving: Bools

    def auc(self, merit: Floats) -> tuple[float, Floats]:
        """The AUC, and each row's influence on it, after DeLong. The differences of those give a paired error."""
        good, bad = (self.weights * each / (self.weights @ each) for each in (self.deserving, self.undeserving))
        _, place = np.unique(merit, return_inverse=True)
        good_at, bad_at = np.bincount(place, good), np.bincount(place, bad)
        beats, beaten_by = np.cumsum(bad_at) - bad_at / 2, 1 - np.cumsum(good_at) + good_at / 2
        auc = auc_of_counts(good_at, bad_at)
        return auc, good * (beats[place] - auc) + bad * (beaten_by[place] - auc)

    def accuracy(self, approved: Bools) -> float:
        right = np.where(approved, self.deserving, self.undeserving)
        return float(self.weights @ right / (self.weights @ (self.deserving | self.undeserving)))


def current_terms(weights: Floats, current: Bools) -> dict[str, Floats]:
    """The values whose sums by group describe the current model's approvals."""
    squares = weights**2
    terms = {"rows": np.ones(len(weights)), "weight": weights, "weight squared": squares}
    return terms | {"approved": weights * current, "approved squared": squares * current}


def candidate_terms(weights: Floats, current: Bools, approved: Bools) -> dict[str, Floats]:
    """The values whose sums by group describe a candidate's approvals, and how they go with the current model's."""
    squares = weights**2
    terms = {"approved": weights * approved, "approved squared": squares * approved}
    return terms | {"both squared": squares * (current & approved)}
