"""How well a score predicts its target."""

import numpy as np

from .._types import Floats
from .auc import auc_of_counts, counts_by_rank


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
