"""Conditional parity within ε, its instances, and neighbouring notions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._errors import InputError
from .._stats.arrays import Data, aligned, labels, numbers, vector
from .._types import Floats

Distance = Literal["total-variation", "kolmogorov", "wasserstein"]
Rule = Callable[[pd.DataFrame], Data]


@dataclass(frozen=True)
class Gaps:
    """For each stratum, the largest distance between two groups' laws, and the rows in each group.

    A stratum with fewer than two groups has an undefined gap, NaN.
    """

    gap: "pd.Series[float]"
    counts: pd.DataFrame

    @property
    def largest(self) -> float:
        return float(self.gap.max())

    def within(self, epsilon: float) -> bool:
        """Whether ε-conditional parity holds in this sample, in every stratum that has a gap."""
        return bool(self.largest <= epsilon)


def conditional_parity(
    score: Data, sensitive: Data, given: Data | None = None, *, distance: Distance = "total-variation"
) -> Gaps:
    """Compares the score's law across groups, in each stratum of the discrete `given`.

    Total variation suits discrete scores, and no later processing can enlarge it. Use one of the other two
    distances for a continuous score.
    """
    score, sensitive, given = aligned(score=score, sensitive=sensitive, given=given)
    if distance not in ("total-variation", "kolmogorov", "wasserstein"):
        raise InputError(f"There is no distance {distance!r}.")
    discrete = distance == "total-variation"
    x = labels(score, "The score")[0].astype(float) if discrete else vector(score, "The score")
    group, groups = labels(sensitive, "The sensitive feature")
    stratum, strata = labels(["all"] * len(x) if given is None else given, "What is given", 10_000)
    gaps, counts = [], []
    for code in range(len(strata)):
        samples = [np.sort(x[(stratum == code) & (group == g)]) for g in range(len(groups))]
        pairs = combinations([sample for sample in samples if len(sample)], 2)
        gaps.append(max((_distance(*pair, distance) for pair in pairs), default=np.nan))
        counts.append([len(sample) for sample in samples])
    return Gaps(pd.Series(gaps, strata), pd.DataFrame(counts, strata, groups))


def _distance(one: Floats, other: Floats, kind: Distance) -> float:
    support = np.union1d(one, other)
    gap = np.searchsorted(one, support, "right") / len(one) - np.searchsorted(other, support, "right") / len(other)
    if kind == "total-variation":
        return float(np.abs(np.diff(gap, prepend=0)).sum() / 2)
    return float(np.abs(gap).max() if kind == "kolmogorov" else np.abs(gap[:-1]) @ np.diff(support))


def demographic_parity(score: Data, sensitive: Data, *, distance: Distance = "total-variation") -> Gaps:
    """Parity given nothing."""
    return conditional_parity(score, sensitive, distance=distance)


def equalised_odds(score: Data, sensitive: Data, outcome: Data, *, distance: Distance = "total-variation") -> Gaps:
    """Parity given the true outcome."""
    return conditional_parity(score, sensitive, outcome, distance=distance)


def equal_opportunity(
    score: Data, sensitive: Data, outcome: Data, *, favourable: Any, distance: Distance = "total-variation"
) -> Gaps:
    """Parity among those whose true outcome is `favourable`."""
    gaps, (name,) = equalised_odds(score, sensitive, outcome, distance=distance), labels([favourable], "favourable")[1]
    if name not in gaps.gap.index:
        raise InputError(f"No row has the outcome {favourable!r}.")
    return Gaps(gaps.gap.loc[[name]], gaps.counts.loc[[name]])


def counterfactual_fairness(
    rule: Rule,
    data: pd.DataFrame,
    counterfactual: Callable[[pd.DataFrame, Any], pd.DataFrame],
    values: Sequence[Any],
) -> "pd.Series[float]":
    """For each row, how far the rule's output ranges as the sensitive feature is set to each of `values`.

    `counterfactual(data, value)` is your causal model: the rows as they would have been. Observed rows
    cannot show whether it is right. The rule is counterfactually fair when every range is 0.
    """
    answers = [aligned(data=data, output=rule(counterfactual(data.copy(), value)))[1] for value in values]
    outputs = [vector(answer, "The rule's output") for answer in answers]
    return pd.Series(np.ptp(outputs, axis=0), data.index)


def functional_blindness(rule: Rule, data: pd.DataFrame, sensitive: str) -> bool:
    """Whether changing only that column never changes the rule's output on these rows. Proxies pass."""
    seen = data[sensitive].drop_duplicates().sort_values()
    tried = [*seen.iloc[:: -(-len(seen) // 100)], seen.iloc[-1]]
    return not counterfactual_fairness(rule, data, lambda rows, value: rows.assign(**{sensitive: value}), tried).any()


def individual_fairness(
    outputs: Data, people: Data, metric: Callable[[Floats, Floats], Floats] | None = None
) -> pd.DataFrame:
    """Who is treated more differently from someone than their distance allows (Dwork et al., 2012).

    `outputs` has each person's chance of the favourable decision, or their whole law as a row; they are
    compared by total variation. `metric(person, others)` gives distances, by default Euclidean. The result
    has each such person's worst counterpart, and is empty if the rule is fair under that metric.
    """
    outputs, people = aligned(outputs=outputs, people=people)
    laws, points, found = numbers(outputs, "outputs"), numbers(people, "people"), []
    for i, point in enumerate(points):
        apart = metric(point, points) if metric else np.linalg.norm(points - point, axis=1)
        excess = np.abs(laws - laws[i]).sum(axis=1) / min(2, laws.shape[1]) - apart
        if excess.max() > 1e-12:
            found.append((i, excess.argmax(), excess.max()))
    return pd.DataFrame(found, columns=["person", "counterpart", "excess"])
