"""How well a round's model predicts: plain arithmetic on Comp's side."""

from typing import Any

import numpy as np

from .._data.model import Model
from .study import Study
from .verdict import significant


def evaluate(model: Model, study: Study) -> dict[str, Any]:
    sample = study.held_out or study.design.sample
    score = model.score(sample.features, sample.rows)
    figures: dict[str, Any] = {"on": "test" if study.held_out else "training", "rows": sample.rows}
    if model.target_coding is None:
        figures["rmse"] = significant(np.sqrt(np.mean((score - sample.target) ** 2)), 4)
    else:
        figures["accuracy"] = significant(np.mean((score >= model.cut_off) == (sample.target == 1)).item(), 4)
    return figures
