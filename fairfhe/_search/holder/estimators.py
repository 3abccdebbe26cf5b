"""Fits an estimator with scikit-learn's interface on some of the feature columns, in the form that it can read."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._types import Bools, Floats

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


class Challenger:
    """One estimator with one seed, which does not read the dropped columns."""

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
