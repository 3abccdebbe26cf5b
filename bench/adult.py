"""Adult as plain matrices, and the yardsticks for any logistic model trained on it."""

from functools import cached_property

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from fairfhe._audit.comp import prepared
from fairfhe._comp.progress import Progress
from fairfhe._comp.study import read_task
from fairfhe._data.scenario import bundled, load
from fairfhe._data.terms import values_of


class Adult:
    """The terms of adult-logistic's first model."""

    def __init__(self) -> None:
        path = bundled()["adult-logistic"]
        task = read_task(load(path, ["crypto.backend=clear"]), path.parent)
        with prepared(task, None, Progress()) as (half, _):
            self.terms = [half.design.terms[j] for j in half.features.permitted]
        (self.x, self.y), (self.test_x, self.test_y) = (
            (np.column_stack([values_of(term, s.features, s.rows) for term in self.terms]), s.target)
            for s in (half.design.sample, half._held_out)
        )

    @cached_property
    def optimum(self) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and standard errors by Newton's method, with the scenario's ridge of 1."""
        x, coef = self.x, np.zeros(len(self.terms))
        penalty = np.array([1.0 if term.levels else column.var() for term, column in zip(self.terms, x.T, strict=True)])
        for _ in range(15):
            p = expit(x @ coef)
            inverse = np.linalg.inv(x.T * (p * (1 - p)) @ x + np.diag(penalty))
            coef = coef + inverse @ (x.T @ (self.y - p) - penalty * coef)
        return coef, np.sqrt(np.diag(inverse))

    def quality(self, coef: np.ndarray) -> dict[str, float]:
        score, positive = self.test_x @ coef, self.test_y == 1
        best, se = self.optimum
        return {
            "accuracy": float(np.mean((score > 0) == positive)),
            "auc": float((rankdata(score)[positive].mean() - (positive.sum() + 1) / 2) / (~positive).sum()),
            "distance_se": float(np.abs((coef - best) / se).max()),
        }
