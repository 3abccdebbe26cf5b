"""The method `retrain`: challengers from ML's own learner, which is given the feature columns and nothing else."""

import json
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError, described, harmless
from .._protocol.questions import Candidate
from .._rows.sample import Sample
from .._tables.columns import as_series
from .._trainer import Trainer
from .._types import Bools, Floats
from .folds import Deployable, Folds, Scored

_READ_CATEGORIES = ("Pipeline", "BaseHistGradientBoosting", "LGBMModel", "XGBModel")
_REFUSED_IN_NAMES = re.compile(r'[\[\]{}<>:,"]')  # by LightGBM or XGBoost
_SETTINGS_BY_COLUMN = (
    "categorical_feature",
    "categorical_features",
    "feature_types",
    "feature_weights",
    "interaction_constraints",
    "interaction_cst",
    "monotone_constraints",
    "monotonic_cst",
)
_RECIPE_FORMAT = "fairfhe-recipe-1"
_LONGEST_ERROR = 500
_BASELINE = Candidate(method="retrain")  # the first variant, on all columns and with its own seed


class Challenger:
    """One estimator with scikit-learn's interface and one seed, given the kept columns in a form that it can read."""

    def __init__(self, estimator: Any, seed: int, features: pd.DataFrame, dropped: Collection[str]) -> None:
        from sklearn.base import clone

        self._estimator = clone(estimator)
        # Such as a FrozenEstimator. A frozen step that only prepares the columns does no harm.
        if frozen := [part for part in _parts(self._estimator) if hasattr(part, "predict") and clone(part) is part]:
            raise InputError(f"a {type(frozen[0]).__name__} cannot be trained again. Give the estimator inside it.")
        self.seed = _set_seed(self._estimator, seed)
        for part in _parts(self._estimator):
            if _is_a(part, "XGBModel"):
                part.set_params(enable_categorical=True)
        self.columns = [name for name in features.columns if name not in dropped]
        # To remove a column would break a setting that names it, and shift those that go by position.
        self._constant = [name for name in features.columns if name in dropped] if _refers_to_columns(estimator) else []
        self._reads_categories = any(_is_a(part, *_READ_CATEGORIES) for part in _parts(estimator))
        self._features = features

    def scores(self, fitted: Bools, target: Floats, weights: Floats | None, scored: pd.DataFrame) -> Floats:
        """Trains on the `fitted` rows, and gives each row of `scored` a score that rises with the target."""
        from sklearn.base import clone

        training = self._features[fitted]
        options = {} if weights is None else {_weight_option(self._estimator): weights[fitted]}
        model = clone(self._estimator)
        model.fit(self._inputs(training, training), target[fitted].astype(int), **options)
        inputs = self._inputs(scored, training)
        if hasattr(model, "predict_proba"):
            chances = np.asarray(model.predict_proba(inputs))
            scores = chances if chances.ndim == 1 else chances[:, 1]  # LightGBM's custom objective gives one margin
        else:
            scores = np.ravel(getattr(model, "decision_function", model.predict)(inputs))
        if len(scores) != len(scored) or not np.isfinite(scores).all():
            raise InputError("it did not give every row a finite score.")
        return np.asarray(scores, float)

    def _inputs(self, rows: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
        inputs = rows[[name for name in rows if name in self.columns or name in self._constant]].copy()
        for name in self._constant:
            inputs[name] = pd.Series(self._constant_of(name), inputs.index, inputs[name].dtype)
        if not self._reads_categories:
            medians = training.select_dtypes("number").median().fillna(0.0)
            return pd.get_dummies(inputs.fillna(medians), dtype=float)
        if _is_a(self._estimator, "LGBMModel", "XGBModel"):
            return inputs.rename(columns=lambda name: _REFUSED_IN_NAMES.sub("_", name))
        return inputs

    def _constant_of(self, name: str) -> Any:
        """A value that the column really has, so that a step such as a logarithm accepts it."""
        known = self._features[name].dropna()
        if isinstance(known.dtype, pd.CategoricalDtype):
            return known.cat.categories[0]
        return float(known.median()) if len(known) else 0.0

    def recipe(self) -> dict[str, Any]:
        """What it takes to train this challenger again."""
        return {
            "columns": self.columns,
            "constant_columns": {name: self._constant_of(name) for name in self._constant},
            "encoding": "categories" if self._reads_categories else "one-hot, with medians for gaps",
            "estimator": _as_json(self._estimator),
            "seed": self.seed,
        }


def _is_a(part: object, *names: str) -> bool:
    """`isinstance`, without importing a library that may not be installed."""
    return any(kind.__name__ in names for kind in type(part).__mro__)


def _parts(estimator: Any) -> list[Any]:
    """The estimator, and every one inside it."""
    return [estimator, *(each for each in estimator.get_params().values() if _is_estimator(each))]


def _is_estimator(value: object) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _refers_to_columns(estimator: Any) -> bool:
    settings = [value for name, value in estimator.get_params().items() if name.endswith(_SETTINGS_BY_COLUMN)]
    is_set = [value is not None and str(value) not in ("from_dtype", "auto") for value in settings]
    return any(is_set) or any(_is_a(part, "Pipeline") for part in _parts(estimator))


def _set_seed(estimator: Any, offset: int) -> int:
    """Gives every part one seed, which is `offset` past the estimator's own, and returns it."""
    states = {name: value for name, value in estimator.get_params().items() if name.endswith("random_state")}
    seed = offset + next((value for value in states.values() if isinstance(value, int)), 0)
    estimator.set_params(**dict.fromkeys(states, seed))
    return seed


def _weight_option(estimator: Any) -> str:
    if _is_a(estimator, "Pipeline"):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_option(last)}"
    return "sample_weight"


def _as_json(value: Any) -> Any:
    """A parameter's value. What JSON cannot hold is given as Python prints it."""
    if _is_estimator(value):
        kind = type(value)
        return {"class": f"{kind.__module__}.{kind.__qualname__}", "parameters": _as_json(value.get_params(deep=False))}
    if isinstance(value, np.ndarray | np.generic):
        return _as_json(value.tolist())
    if isinstance(value, dict):
        return {str(name): _as_json(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if hasattr(value, "__qualname__"):  # a function, which Python prints with its address
        return f"{getattr(value, '__module__', '')}.{value.__qualname__}"
    return repr(value)


class Retraining:
    """Trains challengers, each beside the first estimator on all columns."""

    def __init__(self, folds: Folds, trainer: Trainer, columns: Sequence[str]) -> None:
        self._folds, self._trainer = folds, trainer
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
