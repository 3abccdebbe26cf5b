"""One candidate beside the current model, on the same rows and at the same approval rate.

A score here is a *merit*: higher is better for the applicant.
"""

from dataclasses import dataclass

import numpy as np

from ..._protocol.messages import TrialOutline
from ..._types import Bools, Floats

# The rows of a trial's vectors, with w the weights, a the current model's approvals and b the candidate's.
SHARED = ("rows", "w", "ww", "wa", "wwa")
OWN = ("wb", "wwb", "wwab")


@dataclass(frozen=True)
class Trial:
    outline: TrialOutline
    approved: Bools


@dataclass(frozen=True)
class Outcomes:
    """Of the rows of one stage. A row whose outcome is not known is neither deserving nor undeserving."""

    weights: Floats
    deserving: Bools
    undeserving: Bools

    def auc(self, merit: Floats) -> tuple[float, Floats]:
        """With each row's influence on it, after DeLong. The differences of those give a paired error."""
        good, bad = (self.weights * each / (self.weights @ each) for each in (self.deserving, self.undeserving))
        _, place = np.unique(merit, return_inverse=True)
        good_at, bad_at = np.bincount(place, good), np.bincount(place, bad)
        beats, beaten_by = np.cumsum(bad_at) - bad_at / 2, 1 - np.cumsum(good_at) + good_at / 2
        auc = float(good_at @ beats)
        return auc, good * (beats[place] - auc) + bad * (beaten_by[place] - auc)

    def accuracy(self, approved: Bools) -> float:
        right = np.where(approved, self.deserving, self.undeserving)
        return float(self.weights @ right / (self.weights @ (self.deserving | self.undeserving)))


def vectors(weights: Floats, current: Bools, candidates: list[Bools]) -> Floats:
    squares = weights**2
    columns = [np.ones(len(weights)), weights, squares, weights * current, squares * current]
    for approved in candidates:
        columns += [weights * approved, squares * approved, squares * (current & approved)]
    return np.column_stack(columns)
