"""Conditional parity within ε, its instances and neighbouring notions, and the figures by group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._errors import InputError
from .._stats.arrays import Data, aligned, index_of, labels, numbers, vector
from .._stats.figures import ShareRegression, approvals, figures_from_sums, outcome_terms, require_dividing, row_terms
from .._types import Favourable, Floats

_ROUNDING = 0.03  # of a row of shares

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


def cut(values: Data, at: float) -> "pd.Series[Any]":
    """Two groups, named after the rule. The value `at` itself is in the upper one."""
    upper = vector(values, "What is cut") >= at
    if not np.isfinite(at):
        raise InputError(f"A column cannot be cut at {at}.")
    names = pd.Index([f"under {at:g}", f"{at:g} and over"])
    return pd.Series(pd.Categorical.from_codes(upper.astype(int), names), index_of(values))


def intersection(*features: Data) -> "pd.Series[Any]":
    """A group for each combination that occurs."""
    matched = aligned(**{str(i): feature for i, feature in enumerate(features, 1)})
    codes, names = labels({i: pd.Series(feature).array for i, feature in enumerate(matched)}, "The intersection")
    index = next((feature.index for feature in matched if isinstance(feature, pd.Series)), None)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)), index)


def group_figures(
    score: Data,
    groups: Data,
    *,
    favourable: Favourable,
    cut_off: float | None = None,
    deserving: Data | None = None,
    reference: str | None = None,
    weights: Data | None = None,
) -> pd.DataFrame:
    """A row for each group, with 95 % intervals in the `_low` and `_high` columns.

    `groups` is a column of labels, or a DataFrame with each group's probability of membership. Probabilities
    pull groups together, so they tend to understate a disparity; `adverse_impact_ratio_linear` is then the
    estimate by regression on them. `favourable` says which scores are good for the applicant: a row is approved
    at or above `cut_off` for "high", and below it for "low". `deserving` is true where the real outcome was
    favourable. The reference is by default the largest group whose label does not mean "unknown". With sample
    `weights`, intervals rest on sandwich variances.
    """
    score, groups, deserving, weights = aligned(score=score, groups=groups, deserving=deserving, weights=weights)
    values = vector(score, "The score")
    require_dividing(cut_off, values)
    if deserving is not None and not np.isin(deserving := vector(deserving, "The outcome"), (0, 1)).all():
        raise InputError("`deserving` must be true or false in every row.")
    terms = row_terms(values, favourable, cut_off, deserving, None if weights is None else _weights(weights))
    if not (isinstance(groups, pd.DataFrame) and groups.shape[1] > 1):
        codes, names = labels(groups, "The sensitive feature")
        sums = {key: np.bincount(codes, term).astype(float) for key, term in terms.items()}
        return figures_from_sums(sums, names, reference)
    shares = numbers(groups, "The probabilities")
    if shares.min() < 0 or shares.sum(axis=1).max() > 1 + _ROUNDING:
        raise InputError("Probabilities of membership must be fractions that add up to at most 1 in each row.")
    share_sums = {key: term @ shares for key, term in terms.items()}
    figures = figures_from_sums(share_sums, list(map(str, groups.columns)), reference)
    if cut_off is not None:
        if (rest := 1 - shares.sum(axis=1)).max() > _ROUNDING:
            shares = np.column_stack([shares, rest.clip(0)])
        own = terms.get("weight", terms["rows"])
        regression = ShareRegression(
            figures, shares.T @ (own[:, None] * shares), terms["approved"] @ shares, ratio=True
        )
        outcomes = pd.DataFrame(outcome_terms(approvals(values, cut_off, favourable), own))
        regression.put("adverse_impact_ratio_linear", pd.DataFrame(outcomes.T @ regression.error_columns(shares)))
    return figures


def _weights(weights: Data) -> Floats:
    values = vector(weights, "The weights")
    if values.min() < 0 or not values.any():
        raise InputError("No weight may be negative, and some must be positive.")
    return np.asarray(values / values.mean())
