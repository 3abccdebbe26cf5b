"""Fitted models of other libraries, behind one interface: their columns, their classes and their predictions."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from fairfhe._errors import InputError, described
from fairfhe._stats.arrays import as_decimals
from fairfhe._types import Floats

# A column in a formula is quoted, as in Q("annual income") or `annual income`, or is a word that is not called or set.
_FORMULA_COLUMN = re.compile(r"""Q\(\s*"(.*?)"|Q\(\s*'(.*?)'|`(.*?)`|(?<![\w.'"])(\w+)\b(?!\s*(?:\(|=[^=]))""")
_OUTCOME_LABEL = re.compile(r".*?\[(.*)\]")  # statsmodels writes the label "good" of an outcome as outcome[good]
_ASK_FOR_SCORES = "Pass the scores that the model gives in use, as a Series or a column, in place of the fit."


@dataclass(frozen=True)
class FittedModel:
    """What a review needs of a model, whichever library fitted it."""

    names: Sequence[str] | None  # of its columns, in its order; None if it was fitted on an array
    classes: Sequence[object]  # none, unless it is a classifier
    predict: Callable[[pd.DataFrame], Any]  # a classifier's gives a column for each class, which rises with its chance
    width: int | None = None  # the number of its columns, if that is known
    underscores: bool = False  # whether its names have underscores where the table's had spaces
    may_hide_classes: bool = False  # a Booster with a custom objective looks the same as one that predicts a quantity


def adapted(model: Any, columns: Collection[str]) -> FittedModel:
    """The model behind the common interface. `columns` are those of the table that it will score."""
    if _is_a(model, "lightgbm", "Booster"):
        return _lightgbm_booster(model)
    if _is_a(model, "xgboost", "Booster"):
        return _xgboost_booster(model)
    if any(kind.__module__.startswith("statsmodels.") for kind in type(model).__mro__):
        with _asking_for_scores():
            return _statsmodels_fit(model, columns)
    return _estimator(model)


def _is_a(model: object, library: str, name: str) -> bool:
    """`isinstance`, without importing a library that may not be installed."""
    return any((kind.__module__.partition(".")[0], kind.__name__) == (library, name) for kind in type(model).__mro__)


def _unless_numbered(names: Sequence[str] | None, prefix: str) -> Sequence[str] | None:
    """The names, unless they are the numbers that a library gives to the columns of an array."""
    numbered = [f"{prefix}{position}" for position in range(len(names or []))]
    return None if not names or list(names) == numbered else names


def _both_chances(of_second: Any) -> Floats:
    chance = as_decimals(np.asarray(of_second))
    return np.column_stack([1 - chance, chance])


def _both_margins(of_second: Any) -> Floats:
    margin = as_decimals(np.asarray(of_second))
    return np.column_stack([-margin, margin])


def _estimator(model: Any) -> FittedModel:
    """Anything with scikit-learn's interface."""
    reader = _first_reader(model)
    underscores = _is_a(reader, "lightgbm", "LGBMModel")
    if underscores:
        names = _unless_numbered(getattr(reader, "feature_name_", None), "Column_")
    elif _is_a(reader, "catboost", "CatBoost"):
        names = _unless_numbered(reader.feature_names_, "")
    else:
        names = [str(name) for name in getattr(model, "feature_names_in_", [])] or None
    width = getattr(model, "n_features_in_", None) or None  # a CatBoost model that was read from a file gives 0
    classes = np.asarray(getattr(model, "classes_", [])).tolist()

    def predict(inputs: pd.DataFrame) -> Any:
        rows = inputs.to_numpy() if names is None and hasattr(model, "n_features_in_") else inputs
        if not classes:
            return model.predict(rows)
        if hasattr(model, "predict_proba"):
            chances = model.predict_proba(rows)
            return _both_margins(chances) if np.ndim(chances) == 1 else chances  # as with LightGBM's custom objective
        if hasattr(model, "decision_function") and len(classes) == 2:
            return _both_margins(model.decision_function(rows))
        predicted = np.ravel(model.predict(rows))
        return np.column_stack([predicted == label for label in classes])

    return FittedModel(names, classes, predict, width, underscores)


def _first_reader(model: Any) -> Any:
    """The estimator that is handed the table, inside any of scikit-learn's wrappers that ask it for its names."""
    if hasattr(model, "best_estimator_"):
        return _first_reader(model.best_estimator_)
    if hasattr(model, "steps"):
        return _first_reader(model.steps[0][1])
    if hasattr(model, "calibrated_classifiers_"):
        return _first_reader(model.calibrated_classifiers_[0].estimator)
    if hasattr(model, "named_estimators_"):
        return _first_reader(model.estimators_[0])
    if _is_a(model, "sklearn", "BaseThresholdClassifier"):
        return _first_reader(getattr(model, "estimator_", model.estimator))
    if _is_a(model, "sklearn", "FrozenEstimator"):
        return _first_reader(model.estimator)
    return model


def _lightgbm_booster(booster: Any) -> FittedModel:
    names = _unless_numbered(booster.feature_name(), "Column_")
    objective = booster.dump_model(num_iteration=1).get("objective", "custom").split()[0]
    binary = objective in ("binary", "cross_entropy")
    count = 2 if binary else booster.num_model_per_iteration() if objective.startswith("multiclass") else 0

    def predict(inputs: pd.DataFrame) -> Any:
        predicted = booster.predict(inputs)
        return _both_chances(predicted) if binary else predicted

    return FittedModel(names, range(count), predict, booster.num_feature(), underscores=True, may_hide_classes=True)


def _xgboost_booster(booster: Any) -> FittedModel:
    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    binary = objective.startswith("binary:") or objective == "reg:logistic"
    count = 2 if binary else int(learner["learner_model_param"]["num_class"])

    def predict(inputs: pd.DataFrame) -> Any:
        predicted = booster.predict(import_module("xgboost").DMatrix(inputs, enable_categorical=True))
        if objective == "multi:softmax":
            return np.column_stack([predicted == label for label in range(count)])
        if objective == "binary:logitraw":
            return _both_margins(predicted)
        return _both_chances(predicted) if binary else predicted

    return FittedModel(booster.feature_names, range(count), predict, booster.num_features(), may_hide_classes=True)


def _statsmodels_fit(fit: Any, columns: Collection[str]) -> FittedModel:
    model = fit.model
    _require_own_values(fit)
    classes = _statsmodels_classes(model)
    formula = getattr(model, "formula", None)
    terms = [str(term) for term in model.data.xnames]
    constant = None if formula else _added_constant(model, terms, columns)
    if formula:
        words = ["".join(match) for match in _FORMULA_COLUMN.findall(str(formula).partition("~")[2])]
        # A column of the fit that this table lacks must be missed, or a variable of its name would stand in for it.
        known = {*columns, *getattr(getattr(model.data, "frame", None), "columns", ())}
        names = [word for word in dict.fromkeys(words) if word in known]
    else:
        names = [term for position, term in enumerate(terms) if position != constant]

    def predict(inputs: pd.DataFrame) -> Any:
        with _asking_for_scores():
            if formula:
                predicted = _by_formula(fit, inputs)
            else:
                rows = inputs.to_numpy(float, na_value=np.nan)
                predicted = fit.predict(rows if constant is None else np.insert(rows, constant, 1, axis=1))
        return _both_chances(predicted) if classes else predicted

    on_array = not formula and isinstance(model.data.orig_exog, np.ndarray | list)
    return FittedModel(None if on_array else names, classes, predict, len(names))


@contextmanager
def _asking_for_scores() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each kind of fit has its own errors, and a formula can run any code
        cause = " ".join(described(error).split())
        raise InputError(f"The fit cannot be scored from the table's columns ({cause}). {_ASK_FOR_SCORES}") from error


def _require_own_values(fit: Any) -> None:
    """Refuses a fit whose terms alone, which are all that a table can give it, do not yield its fitted values."""
    model = fit.model
    if model.exog is None:  # `remove_data` has left only the names of what the fit had
        is_plain = any(_is_a(model, "statsmodels", kind) for kind in ("RegressionModel", "GLM", "BinaryModel"))
        # A newer GLM has both attributes in any case, and a flag for each.
        if not is_plain or any(getattr(model, f"_has_{name}", hasattr(model, name)) for name in ("offset", "exposure")):
            raise InputError(
                f"The fit's data were removed, and it may have an offset or random effects. {_ASK_FOR_SCORES}"
            )
        return
    # A discrete model's `fittedvalues` are its linear predictor, without any offset.
    own = fit.predict() if _is_a(model, "statsmodels", "DiscreteModel") else fit.fittedvalues
    if not _agree(fit.predict(model.exog, transform=False), own):
        raise InputError(
            "The fit's columns alone do not give its fitted values, as when it has an offset, an exposure or random "
            f"effects. {_ASK_FOR_SCORES}"
        )


def _by_formula(fit: Any, inputs: pd.DataFrame) -> Floats:
    """The predictions, which must follow their rows through a shuffle. Values from outside the table would not."""
    order = np.random.default_rng(0).permutation(len(inputs))
    predicted, shuffled = (
        np.asarray(fit.predict(rows.reset_index(drop=True))) for rows in (inputs, inputs.iloc[order])
    )
    if len(predicted) != len(inputs) or not _agree(predicted[order], shuffled):
        raise InputError(
            "The fit's formula reads something other than each row's own columns, such as a variable of your program. "
            f"{_ASK_FOR_SCORES}"
        )
    return predicted


def _agree(first: Any, second: Any) -> bool:
    return np.shape(first) == np.shape(second) and np.allclose(first, second, rtol=1e-6, equal_nan=True)


def _added_constant(model: Any, terms: Sequence[str], columns: Collection[str]) -> int | None:
    """The position of the column of ones that was added for the fit, if there is one."""
    if "const" in terms:
        return terms.index("const")
    position = model.data.const_idx
    if position is None or model.exog is None or terms[position] in columns:
        return None
    return int(position) if (model.exog[:, position] == 1).all() else None


def _statsmodels_classes(model: Any) -> Sequence[object]:
    """The two classes of a binary fit, of which it predicts the second."""
    binomial = _is_a(getattr(model, "family", None), "statsmodels", "Binomial")
    binary = _is_a(model, "statsmodels", "BinaryModel") and not _is_a(model, "statsmodels", "MultinomialModel")
    if not (binomial or binary):
        return []
    outcomes = [] if isinstance(model.endog_names, str) else model.endog_names
    labels = [match[1] for name in outcomes if (match := _OUTCOME_LABEL.fullmatch(str(name)))]
    return labels[::-1] if len(labels) == 2 else [0, 1]  # a binomial fit on labels gives the chance of the first
