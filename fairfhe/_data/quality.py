"""How well a score predicts its target."""

import numpy as np

from .._types import Floats


def quality(score: Floats, target: Floats, cut_off: float | None, weights: Floats | None) -> dict[str, float | None]:
    """Accuracy and AUC, or RMSE where there is no cut-off because the target is numeric."""
    if cut_off is None:
        return {"rmse": float(f"{np.sqrt(np.average((score - target) ** 2, weights=weights)):.4g}")}
    positive = target == 1
    accuracy = round(float(np.average((score >= cut_off) == positive, weights=weights)), 4)
    if positive.all() or not positive.any():
        return {"accuracy": accuracy, "auc": None}
    weights = np.ones(len(score)) if weights is None else weights
    _, place = np.unique(score, return_inverse=True)
    hits, misses = np.bincount(place, weights * positive), np.bincount(place, weights * ~positive)
    auc = hits @ (np.cumsum(misses) - misses / 2) / (hits.sum() * misses.sum())
    return {"accuracy": accuracy, "auc": round(float(auc), 4)}
