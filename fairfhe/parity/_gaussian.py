"""The repair of a Gaussian score."""

from typing import Literal

import numpy as np

from .._errors import InputError
from .._stats.arrays import Data, aligned
from .._types import Floats
from ._definitions import conditional_parity
from ._repair import Repair, squarable, two_or_more_groups


class GaussianRepair(Repair):
    """A repair that turns scores into an estimate of the outcome that is unbiased and equally noisy in every group.

    Every group ends up no more precise than the worst. If scores are not Gaussian given the outcome, only
    their mean and covariance are equalised.
    """

    method: Literal["gaussian"] = "gaussian"
    offsets: list[list[float]]
    estimators: list[list[list[float]]]
    noises: list[list[list[float]]]  # a factor of each group's added covariance
    cost: float  # mean variance added

    @classmethod
    def fit(cls, score: Data, sensitive: Data, outcome: Data) -> "GaussianRepair":
        score, sensitive, outcome = aligned(score=score, sensitive=sensitive, outcome=outcome)
        s, y, (group, groups) = (
            squarable(score, "The score"),
            squarable(outcome, "The outcome"),
            two_or_more_groups(sensitive),
        )
        offsets, estimators, variances = [], [], []
        for g, name in enumerate(groups):
            own, design = s[group == g], np.column_stack([np.ones(len(y)), y])[group == g]
            fitted, _, rank, _ = np.linalg.lstsq(design, own)
            residual, slopes = own - design @ fitted, fitted[1:].T
            explained = np.linalg.matrix_rank(np.column_stack([design, own])) < design.shape[1] + s.shape[1]
            if explained or np.linalg.matrix_rank(slopes) < y.shape[1]:
                raise InputError(
                    f"In group {name!r}, of {len(own)} rows, the score must vary with the outcome and around it."
                )
            weighted = np.linalg.solve(residual.T @ residual / (len(own) - rank), slopes).T
            variances.append(np.linalg.inv(weighted @ slopes))
            offsets.append(fitted[0].tolist())
            estimators.append((variances[-1] @ weighted).tolist())
        common = variances[0]
        for variance in variances[1:]:
            common = common + (root := _positive_root(variance - common)) @ root.T
        cost = float(np.array([np.trace(common - variance) for variance in variances])[group].mean())
        noises = [_positive_root(common - variance).tolist() for variance in variances]
        return cls(groups=groups, offsets=offsets, estimators=estimators, noises=noises, cost=cost)

    def apply(self, score: Data, sensitive: Data, *, seed: int) -> Floats:
        """One column for each of the outcome's, or a vector for a single outcome."""
        score, sensitive = aligned(score=score, sensitive=sensitive)
        group = self._group_codes(sensitive)
        centred, noises = squarable(score, "The score") - np.array(self.offsets)[group], np.array(self.noises)[group]
        draws = np.random.default_rng(seed).standard_normal(noises.shape[:2])
        repaired = np.einsum("nij,nj->ni", np.array(self.estimators)[group], centred) + np.einsum(
            "nij,nj->ni", noises, draws
        )
        return np.asarray(repaired[:, 0] if repaired.shape[1] == 1 else repaired)

    def evaluate(self, score: Data, sensitive: Data, outcome: Data, *, seed: int) -> dict[str, float]:
        """The variance added, and the groups' Kolmogorov gap in what the outcome leaves unexplained."""
        score, sensitive, outcome = aligned(score=score, sensitive=sensitive, outcome=outcome)
        design = np.column_stack([np.ones(len(outcome)), squarable(outcome, "The outcome")])

        def gap(values: Floats) -> float:
            residuals = values - design @ np.linalg.lstsq(design, values)[0]
            return max(conditional_parity(r, sensitive, distance="kolmogorov").largest for r in residuals.T)

        return {
            "cost": float(np.square(self.noises).sum(axis=(1, 2))[self._group_codes(sensitive)].mean()),
            "gap_before": gap(squarable(score, "The score")),
            "gap_after": gap(self.apply(score, sensitive, seed=seed).reshape(len(design), -1)),
        }


def _positive_root(matrix: Floats) -> Floats:
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.sqrt(values.clip(0)))
