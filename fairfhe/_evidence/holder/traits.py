"""What the holder can see of a score that would make its figures mislead. The verdict's checks read these."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..._design.controls import ControlColumns
from ..._drafting.vocabulary import LABELLING, mentions, words_of
from ..._protocol.questions import ScoreTraits
from ..._scenario.settings import Scenario
from ..._stats.codes import codes_in, seem_labels
from ..._tables.columns import quantities_in
from ..._tables.names import setting_for
from ..._types import Floats
from .score import ExaminedScore

_FARTHEST = 10  # from the median, in spans of the middle 80 % of the scores
_MOST_INFLATION = 1.25  # of the standard deviation, by such scores
_LABELS = f"{LABELLING}|ids|officer|dealer|broker|agent|lender"  # a number of that name is no quantity


def traits_of(examined: ExaminedScore, scenario: Scenario) -> ScoreTraits:
    numbers = quantities_in(ControlColumns.of(examined.given, scenario.parity).given)
    labels = [name for name, values in numbers.items() if _is_label(name, values)]
    if examined.name:
        numbers[examined.name] = examined.score
        if examined.cut_off is None and not scenario.pricing and seem_labels(examined.score):
            labels.append(examined.name)
    approved = examined.approved(scenario.parity.favourable)
    return ScoreTraits(
        is_decision=len(pd.unique(examined.score)) == 2,
        approval_rate=None if approved is None else _rate(approved, examined.weights),
        possible_rates=_possible_rates(examined, scenario),
        falls_with_target=examined.falls,
        outlying_rows=0 if examined.noise else _outlying_rows(examined.score),
        coded_columns=_coded(numbers, scenario),
        labels_as_numbers=[name for name in labels if setting_for(name, scenario.data.codes) != []],
        controlled_rows=None,
        contributions=list(examined.contributed),
        contributions_fit=examined.contributions_fit,
    )


def _rate(approved: Floats, weights: Floats | None) -> float:
    return round(float(np.clip(np.average(approved, weights=weights), 0, 1)), 6)  # noise can take it beyond


def _coded(numbers: Mapping[str, Floats], scenario: Scenario) -> list[str]:
    """An empty list in data.codes says that a column has none."""
    return [
        name for name, values in numbers.items() if setting_for(name, scenario.data.codes) != [] and codes_in(values)
    ]


def _is_label(name: str, values: Floats) -> bool:
    last_word = words_of(name).rpartition(" ")[2]
    return mentions(last_word, _LABELS) and not (values % 1).any() and len(pd.unique(values)) > 2


def _possible_rates(examined: ExaminedScore, scenario: Scenario) -> tuple[float, float] | None:
    """The approval rates on either side of the wanted one that the score's ties allow."""
    if (wanted := scenario.parity.approval_rate) is None:
        return None
    _, place = np.unique(
        -examined.score if scenario.parity.favourable == "high" else examined.score, return_inverse=True
    )
    totals = np.cumsum(np.bincount(place, examined.weights))
    rates = np.append(0, totals / totals[-1])
    above = int(np.searchsorted(rates, wanted))
    return round(float(rates[above - 1]), 2), round(float(rates[above]), 2)


def _outlying_rows(score: Floats) -> int:
    """How many scores lie far from the rest, if they are enough to shrink a gap. A probability never does."""
    low, middle, high = np.quantile(score, [0.1, 0.5, 0.9])
    if low == high or (score.min() >= 0 and score.max() <= 1):
        return 0
    far = np.abs(score - middle) > _FARTHEST * (high - low)
    scaled = score / np.abs(score).max()  # so that no square overflows
    return int(far.sum()) if scaled.std() > _MOST_INFLATION * scaled[~far].std() else 0
