"""Finds the sensitive columns that a model reads, as they stand or through their one-hot columns."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from fairfhe._scenario.data import Data
from fairfhe._stats.parity_result import SMALL_GROUP
from fairfhe._tables.names import match_key
from fairfhe._tables.readers.files import from_frame
from fairfhe._types import Floats

_ROWS_PER_VALUE = 10  # a sensitive number whose values are rarer than this would seem to settle any column


def sensitive_inputs(
    score: Callable[[pd.DataFrame], Floats], inputs: pd.DataFrame, data: Data, comp_frame: pd.DataFrame, pooled: bool
) -> dict[str, str]:
    """Each input that the score reads, and that is or encodes a sensitive column, with the name of that column.

    A Pipeline lists the columns that it drops too, so only a change in the scores shows that one is read.
    """
    suspects = dict(_suspects(inputs, data, comp_frame, pooled))
    if not suspects:
        return {}
    scores = score(inputs)
    order = np.random.default_rng(0).permutation(len(inputs))
    read = {}
    for name, sensitive in suspects.items():
        shuffled = inputs.copy()
        shuffled[name] = inputs[name].array[order]
        if not np.allclose(score(shuffled), scores, equal_nan=True):
            read[name] = sensitive
    return read


def _suspects(inputs: pd.DataFrame, data: Data, comp_frame: pd.DataFrame, pooled: bool) -> Iterator[tuple[str, str]]:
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
