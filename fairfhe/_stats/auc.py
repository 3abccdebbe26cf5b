"""The area under the ROC curve: the chance that a positive row outscores a negative one, with a tie as a half."""

import numpy as np
from numpy.typing import ArrayLike

from .._types import Floats


def auc_of_counts(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The AUC, from the weight of each label at each rank, lowest rank first. Both labels must occur."""
    positives, negatives = np.asarray(positives, dtype=float), np.asarray(negatives, dtype=float)
    negatives_below = np.cumsum(negatives) - negatives / 2
    return float(positives @ negatives_below / (positives.sum() * negatives.sum()))


def counts_by_rank(score: ArrayLike, positive: ArrayLike, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The weight of the positive rows, and of the negative rows, at each distinct score, lowest first."""
    _, rank = np.unique(score, return_inverse=True)
    is_positive = np.asarray(positive, dtype=bool)
    weights = np.ones(len(rank)) if weights is None else weights
    positives = np.bincount(rank, weights * is_positive)
    negatives = np.bincount(rank, weights * ~is_positive)
    return positives.astype(float), negatives.astype(float)
