"""How well a score predicts its target."""

import numpy as np
import pandas as pd

from .._types import Floats


def quality(score: Floats, target: Floats, cut_off: float | None) -> dict[str, float | None]:
    """Accuracy and AUC, or RMSE where there is no cut-off because the target is numeric."""
    if cut_off is None:
        return {"rmse": float(f"{np.sqrt(np.mean((score - target) ** 2)):.4g}")}
    positive, auc = target == 1, None
    if positive.any() and not positive.all():
        ranks = pd.Series(score).rank().to_numpy()
        auc = round(float((ranks[positive].mean() - (positive.sum() + 1) / 2) / (~positive).sum()), 4)
    return {"accuracy": round(float(np.mean((score >= cut_off) == positive)), 4), "auc": auc}
