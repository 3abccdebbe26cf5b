"""How well a score predicts its target."""

import numpy as np

from .._types import Floats


def quality(
    score: Floats, target: Floats, cut_off: float | None, weights: Floats | None, *, binary: bool
) -> dict[str, float | None]:
    """RMSE for a numeric target. For two labels, AUC and its kin, and with a cut-off the accuracy."""
    if not binary:
        return {"rmse": float(f"{np.sqrt(np.average((score - target) ** 2, weights=weights)):.4g}")}
    positive = target == 1
    figures: dict[str, float | None] = {"auc": None}
    if cut_off is not None:
        figures["accuracy"] = round(float(np.average((score >= cut_off) == positive, weights=weights)), 4)
    if positive.all() or not positive.any():
        return figures
    weights = np.ones(len(score)) if weights is None else weights
    _, place = np.unique(score, return_inverse=True)
    hits, misses = np.bincount(place, weights * positive), np.bincount(place, weights * ~positive)
    auc = hits @ (np.cumsum(misses) - misses / 2) / (hits.sum() * misses.sum())
    ks = np.abs(np.cumsum(hits) / hits.sum() - np.cumsum(misses) / misses.sum()).max()
    return figures | {"auc": round(float(auc), 4), "gini": round(float(2 * auc - 1), 4), "ks": round(float(ks), 4)}
