"""The repair of a discrete score."""

from typing import Literal

import numpy as np

from .._errors import InputError
from .._stats.arrays import Data, aligned, labels, vector
from .._types import Floats, Ints
from ._definitions import conditional_parity
from ._kernels import solve_kernels
from ._repair import Repair, two_or_more_groups

_MOST_SCORES = 50


class MarkovRepair(Repair):
    """A repair that redraws a discrete score, by group, so that its law given the outcome is the same in all groups."""

    method: Literal["markov"] = "markov"
    edges: list[float]  # a score at or above edge i is in bin i + 1
    values: list[float]  # what each bin stands for
    kernels: list[list[list[float]]]
    cost: float  # mean squared move, in bins

    @classmethod
    def fit(
        cls, score: Data, sensitive: Data, outcome: Data | None = None, *, bins: int = 10, epsilon: float = 0.0
    ) -> "MarkovRepair":
        """Fits for equalised odds or, with no outcome, demographic parity. For equal opportunity, pass only the rows
        with the favourable outcome. A score with more than `bins` values is first cut at its quantiles.
        """
        score, sensitive, outcome = aligned(score=score, sensitive=sensitive, outcome=outcome)
        if not (2 <= bins <= _MOST_SCORES and 0 <= epsilon < 1):
            raise InputError(f"`bins` must be from 2 to {_MOST_SCORES}, and `epsilon` from 0 to below 1.")
        x, (group, groups) = vector(score, "The score"), two_or_more_groups(sensitive)
        y, outcomes = labels(["any"] * len(x) if outcome is None else outcome, "The outcome", 20)
        edges = np.unique(x)
        if len(edges) > bins:
            edges = np.unique(np.quantile(x, np.arange(bins) / bins, method="higher"))
        if len(edges) < 2:
            raise InputError("The score is all but constant, so there is nothing to repair.")
        level = np.searchsorted(edges[1:], x, "right")
        counts = np.zeros((len(groups), len(outcomes), len(edges)))
        np.add.at(counts, (group, y, level), 1)
        for g, o in np.argwhere(counts.sum(axis=2) == 0):
            raise InputError(f"Group {groups[g]!r} has no row with outcome {outcomes[o]!r}, so its law is undefined.")
        laws = counts / counts.sum(axis=2, keepdims=True)
        kernels, cost = solve_kernels(laws, counts.sum(axis=1) / len(x), len(edges), epsilon=epsilon)
        values = [float(np.median(x[level == i])) for i in range(len(edges))]
        return cls(groups=groups, edges=edges[1:].tolist(), values=values, kernels=kernels.tolist(), cost=cost)

    def _bins(self, score: Data) -> Ints:
        return np.searchsorted(self.edges, vector(score, "The score"), "right")

    def apply(self, score: Data, sensitive: Data, *, seed: int) -> Floats:
        score, sensitive = aligned(score=score, sensitive=sensitive)
        chances = np.cumsum(self.kernels, axis=2)[self._group_codes(sensitive), self._bins(score), :-1]
        return np.asarray(
            np.array(self.values)[(np.random.default_rng(seed).random((len(chances), 1)) >= chances).sum(axis=1)]
        )

    def evaluate(self, score: Data, sensitive: Data, outcome: Data | None = None, *, seed: int) -> dict[str, float]:
        """The cost, and the largest gap in total variation before and after. Use held-out rows."""
        score, sensitive, outcome = aligned(score=score, sensitive=sensitive, outcome=outcome)
        before, after = self._bins(score), self._bins(self.apply(score, sensitive, seed=seed))
        return {
            "cost": float(np.mean((after - before) ** 2)),
            "gap_before": conditional_parity(before, sensitive, outcome).largest,
            "gap_after": conditional_parity(after, sensitive, outcome).largest,
        }
