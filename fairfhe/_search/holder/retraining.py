"""The method `retrain`: challengers from ML's own learner, which is given the feature columns and nothing else."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._design.sample import Sample
from ..._errors import InputError, described, harmless
from ..._ml.trainer import Trainer
from ..._protocol.questions import Candidate
from ..._tables.columns import as_series
from ..._types import Floats
from .estimators import Challenger
from .folds import Folds
from .method import Deployable, Method, Scored

_RECIPE_FORMAT = "fairfhe-recipe-1"
_LONGEST_ERROR = 500
_BASELINE = Candidate(method="retrain")  # the first variant, on all columns and with its own seed


class Retraining(Method):
    def __init__(self, folds: Folds, trainer: Trainer, columns: Sequence[str]) -> None:
        super().__init__(folds)
        self._trainer = trainer
        self._training, self._measured = _frames(folds.data.training, folds.sample, columns)
        self._merits: dict[Candidate, Floats] = {}

    @cached_property
    def _variants(self) -> Sequence[Any]:
        return self._trainer.load()

    def _challenger(self, candidate: Candidate) -> Challenger:
        return Challenger(self._variants[candidate.variant], candidate.seed, self._training, candidate.dropped)

    def _merit(self, candidate: Candidate) -> Floats:
        if candidate not in self._merits:
            folds, challenger, training = self._folds, self._challenger(candidate), self._folds.data.training
            scores = [
                challenger.scores(fitted, training.target, training.weights, self._measured) for fitted in folds.fitted
            ]
            if candidate == _BASELINE and len(scores) > 1 and all(np.array_equal(each, scores[0]) for each in scores):
                raise InputError("it gives the same scores whichever rows it is trained on, so it does not learn.")
            self._merits[candidate] = folds.sign * folds.out_of_sample(scores)
        return self._merits[candidate]

    def scored(self, candidate: Candidate, rate: float) -> Scored:
        try:
            baseline, merit = self._merit(_BASELINE), self._merit(candidate)
        except (Exception, SystemExit) as error:  # a user's trainer can raise anything, and its file may exit
            return Scored(np.zeros(self._folds.sample.rows), failure=self._reason_for_comp(error))
        columns = tuple(str(name) for name in self._training if name not in candidate.dropped)
        return Scored(merit, columns, baseline=baseline, variants=len(self._variants))

    def _reason_for_comp(self, error: Exception | SystemExit) -> str:
        text = described(error) if isinstance(error, Exception) else "it called exit()."
        if self._trainer.console is None:
            return harmless(" ".join(text.split()))[:_LONGEST_ERROR]
        self._trainer.console(f"The trainer failed: {text}")
        return "ML's own console says why."

    def deployable(self, candidate: Candidate, rate: float) -> Deployable:
        """The recipe. ML trains the challenger itself."""
        scenario = self._folds.data.scenario
        recipe = {
            "format": _RECIPE_FORMAT,
            **self._challenger(candidate).recipe(),
            "dropped": list(candidate.dropped),
            "target": scenario.data.target,
            "positive": scenario.data.positives,
            "weights": scenario.data.weights,
            "favourable": scenario.parity.favourable,
            "approval_rate": round(rate, 4),
        }
        if self._trainer.console and not self._trainer.shares_recipe:
            self._trainer.console(f"The recipe of the recommended challenger: {json.dumps(recipe)}")
            return Deployable()
        return Deployable(json.dumps(recipe).encode())


def _frames(training: Sample, measured: Sample, columns: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two samples' columns. A category has the same code in both, since XGBoost may read only the codes."""
    first, second = (
        pd.DataFrame({name: as_series(sample.features[name]) for name in columns}) for sample in (training, measured)
    )
    for name in first.select_dtypes("category"):
        second[name] = second[name].cat.set_categories(first[name].cat.categories)
    return first, second
