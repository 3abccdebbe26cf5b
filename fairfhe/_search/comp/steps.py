"""A Gauss–Newton step of a correction, from the groups' sums of smoothed approvals and of their gradient."""

from dataclasses import dataclass

import numpy as np

from ..._protocol.vectors import VectorName
from ..._sums.comp import Sums
from ..._types import Floats, Ints

_LOG_PENALTIES = (-12.0, 8.0)  # the range of log λ
_LEAST_SHARE = 1e-6  # of all weight. A smaller sum may be CKKS's noise


@dataclass(frozen=True)
class Gaps:
    """Each group's gap, 1 less its smoothed ratio, as the linear function `at_zero − slopes @ points`."""

    at_zero: Floats
    slopes: Floats

    @classmethod
    def of(cls, sums: Sums, reference: Ints, points: Floats) -> "Gaps":
        """The gaps near the points at which the sums were taken."""
        (weight,), (approved,) = sums[VectorName.FITTED_WEIGHT], sums[VectorName.SMOOTH_APPROVALS]
        gradient = sums[VectorName.GRADIENT].T
        compared = (reference != np.arange(len(reference))) & (weight > _LEAST_SHARE)
        own = np.flatnonzero(compared & (approved[reference] > _LEAST_SHARE))
        base = reference[own]
        scale = weight[base] / (weight[own] * approved[base])
        ratios = scale * approved[own]
        slopes = scale[:, None] * gradient[own] - (ratios / approved[base])[:, None] * gradient[base]
        return cls(1 - ratios + (slopes @ points if len(points) else 0), slopes)

    def points(self, penalty: float) -> Floats:
        """The points that minimise |points|² + λ Σ gap², over the gaps that are positive. It solves the dual."""
        from scipy.optimize import nnls

        if not len(self.at_zero):
            return np.zeros(self.slopes.shape[1])
        matrix = np.vstack([self.slopes.T, np.eye(len(self.at_zero)) / np.sqrt(penalty)])
        wanted = np.append(np.zeros(self.slopes.shape[1]), np.sqrt(penalty) * self.at_zero)
        return np.asarray(self.slopes.T @ nnls(matrix, wanted)[0])

    def points_of_size(self, size: float) -> Floats:
        """The points at the λ that gives them this length, or those that close the gaps if they are shorter."""
        from scipy.optimize import brentq

        def excess(log_penalty: float) -> float:
            return float(np.linalg.norm(self.points(np.exp(log_penalty)))) - size

        low, high = _LOG_PENALTIES
        if excess(high) <= 0:
            return self.points(np.exp(high))
        return self.points(np.exp(low if excess(low) >= 0 else brentq(excess, low, high)))
