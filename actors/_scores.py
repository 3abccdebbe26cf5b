"""The score under review, as a column: from a name, from values, or from a scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairfhe._errors import InputError, listing
from fairfhe._scenario.settings import Data
from fairfhe._tables.names import match_key
from fairfhe._tables.readers.files import from_frame
from fairfhe._types import Bools, Floats
from fairfhe.model import Model

_CALLER = 4  # the stack level of whoever called `review`, from a function that `with_score` calls


@runtime_checkable
class Estimator(Protocol):
    def predict(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True)
class ScoredFrame:
    frame: pd.DataFrame
    score: str  # the column
    features: Sequence[str] | None


def with_score(source: Estimator | ArrayLike, frame: pd.DataFrame, data: Data, key: str | None) -> ScoredFrame:
    """The caller's frame is left as it was."""
    table = from_frame(frame)
    if isinstance(source, str):
        return ScoredFrame(frame, source, data.features)
    if isinstance(source, pd.Series) and source.name in frame.columns and source.equals(frame[source.name]):
        return ScoredFrame(frame, str(source.name), data.features)  # a copy would leave the original among the features
    name = "score"
    while name in table:
        name = f"reviewed {name}"
    if isinstance(source, pd.Series | pd.DataFrame) or not isinstance(source, Estimator):
        return ScoredFrame(frame.assign(**{name: _aligned(source, frame)}), name, data.features)
    inputs = _inputs(source, frame, data.features)
    scores = _predicted(source, inputs, data.positives)
    _check_direction(source, scores, frame, data)
    _warn_of_sensitive(source, inputs, scores, data)
    return ScoredFrame(frame.assign(**{name: scores}), name, _features(data.features or list(inputs), data, key))


def _aligned(scores: object, frame: pd.DataFrame) -> Floats:
    if isinstance(scores, pd.DataFrame) and scores.shape[1] == 1:
        scores = scores.iloc[:, 0]
    if isinstance(scores, pd.Series) and not scores.index.equals(frame.index):
        if not (scores.index.is_unique and frame.index.is_unique and frame.index.isin(scores.index).all()):
            raise InputError(
                "A Series of scores is matched by index, and needs each of the table's labels once. "
                "To match by position, pass `scores.to_numpy()`."
            )
        scores = scores.reindex(frame.index)
    try:
        values = scores.to_numpy(float, na_value=np.nan) if isinstance(scores, pd.Series) else np.asarray(scores, float)
    except (TypeError, ValueError) as error:
        raise InputError("`review` takes a fitted estimator, a number for each row, or a column's name.") from error
    if values.shape not in ((len(frame),), (len(frame), 1)):
        raise InputError(f"The scores have the shape {values.shape}. Give one for each of {len(frame):,} rows.")
    return values.ravel()


def _inputs(estimator: Estimator, frame: pd.DataFrame, features: Sequence[str] | None) -> pd.DataFrame:
    names = getattr(estimator, "feature_names_in_", features)
    if names is None:
        raise InputError(
            "The estimator does not name its columns. Fit it on a DataFrame, or list them in `features`, in its order."
        )
    if absent := [name for name in names if name not in frame.columns]:
        raise InputError(f"The estimator reads {listing(absent)}, which the table of its features lacks.")
    return frame[list(names)]


def _predicted(estimator: Any, inputs: pd.DataFrame, positives: Sequence[str]) -> Floats:
    """A classifier's score rises with the chance of a positive label."""
    fitted_on_array = hasattr(estimator, "n_features_in_") and not hasattr(estimator, "feature_names_in_")
    rows = inputs.to_numpy() if fitted_on_array else inputs
    if not hasattr(estimator, "classes_"):
        return _aligned(np.asarray(estimator.predict(rows)), inputs)
    classes = np.asarray(estimator.classes_)
    positive = _positive_classes(classes.tolist(), _as_classes(estimator, positives))
    if hasattr(estimator, "predict_proba"):
        return np.asarray(np.asarray(estimator.predict_proba(rows), float)[:, positive].sum(axis=1))
    if hasattr(estimator, "decision_function") and len(classes) == 2:
        for_second_class = _aligned(estimator.decision_function(rows), inputs)
        return for_second_class if positive[1] else -for_second_class
    return np.isin(estimator.predict(rows), classes[positive]).astype(float)


def _as_classes(estimator: Any, positives: Sequence[str]) -> Sequence[str]:
    """An accepted model calls its positive label 1, even if that label is 0."""
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    own = last.as_dict()["positive"] if isinstance(last, Model) else None
    if own is None or not positives:
        return positives
    if not _named([own] if isinstance(own, str) else own, positives).all():
        raise InputError(f"The model gives the chance of {own!r}. Set `positive` to that.")
    return ["1"]


def _named(classes: Sequence[object], positives: Sequence[str]) -> Bools:
    """Which classes are among the positives. True and 1 are one label, as they are to scikit-learn."""

    def key(label: object) -> str:
        return {"true": "1", "false": "0"}.get(match_key(label), match_key(label))

    return np.isin([key(label) for label in classes], [key(label) for label in positives])


def _positive_classes(classes: Sequence[object], positives: Sequence[str]) -> Bools:
    named = _named(classes, positives)
    if named.any() and not named.all():
        return named
    if list(classes) == [0, 1] and not named.any():  # fitted on coded labels, such as `y == "good"`
        return np.array([False, True])
    raise InputError(
        f"The estimator's classes are {listing(map(str, classes))}. Set `positive` to the one to be scored."
    )


def _check_direction(estimator: Any, scores: Floats, frame: pd.DataFrame, data: Data) -> None:
    """The chance of the wrong class would turn every disparity round."""
    if not (hasattr(estimator, "classes_") and data.positives):
        return
    table = from_frame(frame)
    guessed = not _named(list(estimator.classes_), _as_classes(estimator, data.positives)).any()
    if not (data.target and data.target in table):
        if guessed:
            raise InputError("The estimator's classes are 0 and 1. Set `positive` to one of them, or give `target`.")
        return
    positive = table.which(data.target, data.positives) >= 0
    scored = pd.Series(scores)
    if not scored[positive].mean() < scored[~positive].mean():
        return
    problem = f"The estimator scores the rows labelled {listing(data.positives)} lower than the rest."
    if guessed:
        raise InputError(f"{problem} Set `positive` to the label that its class 1 stands for, or pass the scores.")
    warnings.warn(f"{problem} Check that its classes mean what the target's labels do.", stacklevel=_CALLER)


def _warn_of_sensitive(estimator: Estimator, inputs: pd.DataFrame, scores: Floats, data: Data) -> None:
    """A Pipeline lists the columns that it drops too, so only a change in the scores shows that one is read."""
    order = np.random.default_rng(0).permutation(len(inputs))
    sensitive = set(map(match_key, _sensitive_columns(data)))
    for name in inputs.columns:
        if match_key(name) in sensitive:
            shuffled = inputs.assign(**{name: inputs[name].array[order]})
            if not np.allclose(_predicted(estimator, shuffled, data.positives), scores, equal_nan=True):
                warnings.warn(f"The estimator itself reads the sensitive column {name!r}.", stacklevel=_CALLER)


def _sensitive_columns(data: Data) -> list[str]:
    return [*data.sensitive, *(column for columns in data.shares.values() for column in columns)]


def _features(inputs: Sequence[object], data: Data, key: str | None) -> list[str]:
    other_roles = set(map(match_key, [data.target, data.weights or "", key or "", *_sensitive_columns(data)]))
    return [str(name) for name in inputs if match_key(name) not in other_roles]
