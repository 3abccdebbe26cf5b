"""How well a score predicts its target."""

import numpy as np
from numpy.typing import ArrayLike

from .._types import Floats

# The area under the ROC curve: the chance that a positive row outscores a negative one, with a tie as a half.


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


def quality(
    score: Floats, target: Floats, cut_off: float | None, weights: Floats | None, *, binary: bool
) -> dict[str, float | None]:
    """The RMSE for a numeric target. For two labels it gives the AUC and its kin, and with a cut-off the accuracy."""
    if not binary:
        return {"rmse": float(f"{np.sqrt(np.average((score - target) ** 2, weights=weights)):.4g}")}
    positive = target == 1
    figures: dict[str, float | None] = {"auc": None}
    if cut_off is not None:
        figures["accuracy"] = round(float(np.average((score >= cut_off) == positive, weights=weights)), 4)
    if positive.all() or not positive.any():
        return figures
    hits, misses = counts_by_rank(score, positive, weights)
    auc = auc_of_counts(hits, misses)
    ks = np.abs(np.cumsum(hits) / hits.sum() - np.cumsum(misses) / misses.sum()).max()
    return figures | {"auc": round(auc, 4), "gini": round(2 * auc - 1, 4), "ks": round(float(ks), 4)}
