"""Adult as plain matrices, and the yardsticks for any logistic model trained on it."""

from dataclasses import replace

import numpy as np
import statsmodels.api as sm
from scipy.special import expit
from scipy.stats import rankdata

from fairfhe._jobs.comp import prepared
from fairfhe._jobs.job import read_task
from fairfhe._progress import Progress
from fairfhe._rows.terms import values_of
from fairfhe._scenario.loading import bundled, load
from fairfhe._tables.columns import Numbers


class Adult:
    """The terms of adult-logistic's first model. Age, if it is wanted, comes last."""

    def __init__(self, *, with_age: bool = False) -> None:
        path = bundled()["adult-logistic"]
        task = read_task(load(path, ["crypto.backend=clear"]), path.parent)
        ages = task.test_table.column("age")  # now, since a job releases its tables' cells
        with prepared(task, None, Progress()) as job:
            fitter = job.fitter
            columns = [*fitter.features.permitted, *(fitter.design.sensitive["age"] if with_age else [])]
            self.terms = [fitter.design.terms[j] for j in columns]
        test = fitter.rows.test  # which the holder reads without any sensitive column
        test = replace(test, sensitive={"age": Numbers("age", ages.values[test.positions])})
        (self.x, self.y), (self.test_x, self.test_y) = (
            (np.column_stack([values_of(term, s.features | s.sensitive, s.rows) for term in self.terms]), s.target)
            for s in (fitter.design.sample, test)
        )

    def penalty(self, ridge: float) -> np.ndarray:
        spreads = [1.0 if term.levels else column.var() for term, column in zip(self.terms, self.x.T, strict=True)]
        return ridge * np.array(spreads)

    def objective(self, coef: np.ndarray, ridge: float) -> float:
        """The negative log-likelihood with that ridge, for each row."""
        loss = np.logaddexp(0, (1 - 2 * self.y) * (self.x @ coef)).sum() + self.penalty(ridge) @ coef**2 / 2
        return float(loss / len(self.y))

    def hessian(self, coef: np.ndarray, ridge: float) -> np.ndarray:
        p = expit(self.x @ coef)
        return self.x.T * (p * (1 - p)) @ self.x + np.diag(self.penalty(ridge))

    def optimum(self, ridge: float) -> np.ndarray:
        coef = np.zeros(len(self.terms))
        for _ in range(25):
            gradient = self.x.T @ (self.y - expit(self.x @ coef)) - self.penalty(ridge) * coef
            coef = coef + np.linalg.solve(self.hessian(coef, ridge), gradient)
        return coef

    def errors(self, coef: np.ndarray, se: np.ndarray, ridge: float) -> dict[str, float]:
        """The largest errors of a fit, against Newton's method on statsmodels' likelihood with that ridge."""
        model, penalty, optimum = sm.Logit(self.y, self.x), np.diag(self.penalty(ridge)), np.zeros(len(coef))
        for _ in range(12):
            inverse = np.linalg.inv(penalty - model.hessian(optimum))
            optimum = optimum + inverse @ (model.score(optimum) - penalty @ optimum)
        true_se = np.sqrt(np.diag(inverse))
        return {"coef_error": np.abs((coef - optimum) / true_se).max(), "se_error": np.abs(se / true_se - 1).max()}

    def quality(self, coef: np.ndarray, ridge: float) -> dict[str, float]:
        """Each method is held to the optimum of its own objective."""
        score, positive = self.test_x @ coef, self.test_y == 1
        return {
            "accuracy": float(np.mean((score > 0) == positive)),
            "auc": float((rankdata(score)[positive].mean() - (positive.sum() + 1) / 2) / (~positive).sum()),
            "excess": max(0.0, self.objective(coef, ridge) - self.objective(self.optimum(ridge), ridge)),
        }
