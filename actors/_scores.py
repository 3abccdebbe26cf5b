"""The score under review, as a column: from a name, from values, or from a fitted model.

A model is also searched for the sensitive columns that it reads, as they stand or through their one-hot columns.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairfhe._errors import InputError, listing
from fairfhe._scenario.data import Data
from fairfhe._stats.arrays import as_decimals, widened
from fairfhe._stats.parity_result import SMALL_GROUP
from fairfhe._tables.columns import match_key
from fairfhe._tables.files import from_frame
from fairfhe._types import Bools, Floats
from fairfhe.model import Model

from ._models import FittedModel, adapted

_ROWS_PER_VALUE = 10  # a sensitive number whose values are rarer than this would seem to settle any column
_CALLER = 4  # the stack level of whoever called `review`, from a function that `with_score` calls


@runtime_checkable
class Estimator(Protocol):
    def predict(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True)
class ScoredFrame:
    frame: pd.DataFrame
    score: str  # the column
    features: Sequence[str] | None
    reads: Sequence[str] = ()  # the sensitive columns, or share columns, that a model was found to read


def with_score(
    source: Estimator | ArrayLike, comp_frame: pd.DataFrame, ml_frame: pd.DataFrame | None, data: Data, key: str | None
) -> ScoredFrame:
    """ML's table, or the only one, with the score as a column. The caller's frame is left as it was."""
    frame = comp_frame if ml_frame is None else ml_frame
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
    model = adapted(source, [str(column) for column in frame.columns])
    inputs = _inputs(model, frame, data.features)
    positives = _as_classes(source, data.positives)
    score = partial(_predicted, model, positives)
    scores = score(inputs)
    _check_direction(model, positives, scores, frame, data)
    suspects = dict(_suspects(inputs, data, comp_frame, pooled=ml_frame is None))
    reads = _reads(suspects, score, inputs, scores)
    other_roles = set(map(match_key, [data.target, data.weights or "", key or "", *data.protected_columns]))
    features = [str(column) for column in data.features or inputs if match_key(column) not in other_roles]
    return ScoredFrame(frame.assign(**{name: scores}), name, features, reads)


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
        if isinstance(scores, pd.Series):
            values = widened(scores).to_numpy(float, na_value=np.nan)
        else:
            values = as_decimals(np.asarray(scores))
    except (TypeError, ValueError) as error:
        raise InputError("`review` takes a fitted estimator, a number for each row, or a column's name.") from error
    if values.shape not in ((len(frame),), (len(frame), 1)):
        raise InputError(f"The scores have the shape {values.shape}. Give one for each of {len(frame):,} rows.")
    return values.ravel()


def _inputs(model: FittedModel, frame: pd.DataFrame, features: Sequence[str] | None) -> pd.DataFrame:
    """The columns that the model reads, in its own order."""
    if model.names is not None:
        return frame[_columns_named(model.names, frame, features or [], model.underscores)]
    if features is None:
        raise InputError(
            "The estimator does not name its columns. Fit it on a DataFrame, or list them in `features`, in its order."
        )
    if model.width not in (None, len(features)):
        raise InputError(f"The estimator reads {model.width} columns, and `features` lists {len(features)}.")
    warnings.warn(
        f"The estimator does not name its columns, so the order of `features` is used: {listing(features)}.",
        stacklevel=_CALLER,
    )
    return frame[_columns_named(features, frame, features, underscores=False)]


def _columns_named(names: Sequence[str], frame: pd.DataFrame, features: Sequence[str], underscores: bool) -> list[str]:
    spelt: dict[str, list[str]] = {}
    for column in frame.columns:
        spelt.setdefault(str(column).replace(" ", "_") if underscores else str(column), []).append(column)
    if absent := [name for name in names if name not in spelt]:
        raise InputError(f"The estimator reads {listing(absent)}, which the table of its features lacks.")
    columns = []
    for name in names:
        candidates = [column for column in spelt[name] if column in features] or spelt[name]
        if len(candidates) > 1:
            raise InputError(f"The estimator's {name!r} may be any of {listing(candidates)}. List one in `features`.")
        columns += candidates
    return columns


def _predicted(model: FittedModel, positives: Sequence[str], inputs: pd.DataFrame) -> Floats:
    """A classifier's score rises with the chance of a positive label."""
    if not model.classes:
        return _aligned(np.asarray(model.predict(inputs)), inputs)
    positive = _positive_classes(model.classes, positives)
    return _aligned(as_decimals(np.asarray(model.predict(inputs)))[:, positive].sum(axis=1), inputs)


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


def _check_direction(
    model: FittedModel, positives: Sequence[str], scores: Floats, frame: pd.DataFrame, data: Data
) -> None:
    """The chance of the wrong class would turn every disparity round."""
    if not (positives and (model.classes or model.may_hide_classes)):
        return
    table = from_frame(frame)
    has_target = bool(data.target and data.target in table)
    contradicted = False
    if has_target:
        positive = table.which(data.target, data.positives) >= 0
        contradicted = pd.Series(scores[positive]).mean() < pd.Series(scores[~positive]).mean()
    if not model.classes:
        if contradicted or not has_target:
            raise InputError(
                "The Booster's objective has no classes, and no `target` shows that its score rises with `positive`. "
                "Leave `positive` out, or pass the scores."
            )
        return
    guessed = not _named(model.classes, positives).any()
    if guessed and not has_target:
        raise InputError("The estimator's classes are 0 and 1. Set `positive` to one of them, or give `target`.")
    if not contradicted:
        return
    problem = f"The estimator scores the rows labelled {listing(data.positives)} lower than the rest."
    if guessed:
        raise InputError(f"{problem} Set `positive` to the label that its class 1 stands for, or pass the scores.")
    warnings.warn(f"{problem} Check that its classes mean what the target's labels do.", stacklevel=_CALLER)


def _reads(
    suspects: Mapping[str, str], score: Callable[[pd.DataFrame], Floats], inputs: pd.DataFrame, scores: Floats
) -> list[str]:
    """The sensitive columns behind those suspects that the score reads. It warns of each.

    A Pipeline lists the columns that it drops too, so only a change in the scores shows that one is read.
    """
    order = np.random.default_rng(0).permutation(len(inputs))
    reads = []
    for name, sensitive in suspects.items():
        shuffled = inputs.copy()
        shuffled[name] = inputs[name].array[order]
        if not np.allclose(score(shuffled), scores, equal_nan=True):
            reads.append(sensitive)
            through = "" if match_key(name) == match_key(sensitive) else f", as {name!r}"
            warning = f"The estimator itself reads the sensitive column {sensitive!r}{through}."
            warnings.warn(warning, stacklevel=_CALLER)
    return reads


def _suspects(inputs: pd.DataFrame, data: Data, comp_frame: pd.DataFrame, pooled: bool) -> Iterator[tuple[str, str]]:
    """Each input that is or encodes a sensitive column, with the name of that column."""
    stated = {match_key(name): name for name in data.protected_columns}
    held = {match_key(name): column for name, column in from_frame(comp_frame).cells().items()}
    for name in inputs.columns:
        if match_key(name) in stated:
            yield name, stated[match_key(name)]
        elif inputs[name].nunique() == 2:
            for sensitive in dict.fromkeys([*data.sensitive, *data.parts]):
                values = held.get(match_key(sensitive))
                labels = data.share_columns if values is None else values.dropna().unique().tolist()
                settled = pooled and values is not None and _is_settled_by(inputs[name], values)
                if settled or _names_a_label(name, sensitive, labels):
                    yield name, sensitive


def _names_a_label(name: str, sensitive: str, labels: list[str]) -> bool:
    """Whether the name ends as encoders write it: race_Black, race=Black, cat__race_Black or C(race)[T.Black]."""
    spelt = _words(re.sub(r"\[T\.", "[", str(name)))
    return any(spelt.endswith(_words(sensitive) + _words(label)) for label in labels)


def _words(text: object) -> str:
    """The words of a name, each after a space."""
    return "".join(f" {word}" for word in re.findall(r"[^\W_]+", match_key(text)))


def _is_settled_by(indicator: pd.Series, sensitive: pd.Series) -> bool:
    """Whether the sensitive column alone gives each row's value, as it does for `is_female` or `over_62`."""
    pairs = pd.DataFrame({"indicator": indicator.array, "sensitive": sensitive.array}).dropna()
    counts = pairs.indicator.value_counts()
    if (counts >= SMALL_GROUP).sum() < 2 or pairs.sensitive.nunique() * _ROWS_PER_VALUE > len(pairs):
        return False
    return len(pairs.drop_duplicates()) == pairs.sensitive.nunique()
