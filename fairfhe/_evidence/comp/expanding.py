"""Odds ratios and sandwich errors from the sums of expansions, where a bound shows them to be accurate.

On split data that spares the encrypted fit and the encrypted sandwich, with their deeper ring and their steps.
"""

from collections.abc import Iterator, Sequence
from math import factorial

import numpy as np

from ..._errors import PeerError
from ..._fitting.check import LINEAR
from ..._protocol.questions import ControlFacts, ExpansionQuestion, ScoreQuestion
from ..._stats.expansion import Expansion
from ..._sums.comp import CompColumns, SumSource
from ..._types import Floats
from .expanded_likelihood import LogOddsRatios, NoOptimum, maximise
from .expanded_sum import ExpandedSum

# Each has the last order, the largest shift of a group's log-odds, and the size of x·δ that it is made for.
_SIZES = ((5, 2.0, 0.25), (7, 3.0, 0.5), (9, 5.0, 0.8))
_FEWEST_NODES, _MOST_NODES = 4, 80
_ERROR = 1.5e-7  # of an interpolation, in each row
_MANY_ROWS = 1e6  # beyond which that must fall as the standard errors do
_MEAT_ERROR = 2e-6  # the same for the squared misses, whatever the rows
_RESIDUAL_NODES = (3, 3, 3, 2, 1)  # which are exact, since the summand is a polynomial


class ExpansionFitter:
    """Serves one score. The sets of columns in `awaited` are summed together, as their turns will come.

    In any set of groups here, every row has one group.
    """

    def __init__(self, source: SumSource, score: ScoreQuestion, awaited: Sequence[CompColumns]) -> None:
        self._source, self._score, self._awaited = source, score, list(awaited)
        self._sums: dict[tuple[Expansion, CompColumns], ExpandedSum] = {}

    def fit(
        self, controls: ControlFacts, groups: CompColumns, fitted: Sequence[int], *, robust: bool
    ) -> LogOddsRatios | None:
        """Each later group in `fitted` against the first, or None if no expansion is accurate enough."""
        if not self._source.has_room_for(groups):
            return None
        rows = np.asarray(groups.matrix.sum(axis=0))
        try:
            for likelihood, misses in _expansions(controls, int(rows.sum())):
                optimum = maximise(self._summed(likelihood, groups).of_groups(fitted), rows[fitted])
                if optimum and not robust:
                    return optimum.classical
                if optimum and (found := optimum.robust(self._summed(misses, groups).of_groups(fitted))):
                    return found
        except NoOptimum:
            return None
        finally:
            self._awaited = [each for each in self._awaited if each is not groups]
        return None

    def linear_sandwich(
        self, controls: ControlFacts, groups: CompColumns, point: Floats, directions: Floats
    ) -> Floats | None:
        """The sandwich variance for each of these rows of the inverse Hessian, or None if noise could spoil one."""
        expansion = Expansion(controls.terms - 1, 1.0, _RESIDUAL_NODES, "squared residuals")
        if expansion.count > controls.most_expanded:
            return None
        residuals = self._summed(expansion, groups)
        (_, meat), (_, noise) = residuals.derivatives(point), residuals.noise_in_derivatives(point)
        variances = np.diag(directions @ meat @ directions.T)
        errors = np.diag(np.abs(directions) @ noise @ np.abs(directions).T)
        return variances if (errors < LINEAR.se * variances).all() else None

    def _summed(self, expansion: Expansion, groups: CompColumns) -> ExpandedSum:
        if (expansion, groups) not in self._sums:
            sets = [each for each in dict.fromkeys([groups, *self._awaited]) if (expansion, each) not in self._sums]
            question = ExpansionQuestion(
                score=self._score, summand=expansion.summand, reach=expansion.reach, nodes=expansion.nodes
            )
            replies = self._source.ask_each(question, [{"controlled groups": each} for each in sets])
            for each, reply in zip(sets, replies, strict=True):
                if len(reply["expansion"]) != expansion.count:
                    raise PeerError("ML's expansion does not fit its controls.")
                self._sums[expansion, each] = ExpandedSum(expansion, reply["expansion"], reply.noise["expansion"])
        return self._sums[expansion, groups]


def _expansions(controls: ControlFacts, rows: int) -> Iterator[tuple[Expansion, Expansion]]:
    """The likelihoods that the holder allows, smallest first, each with its squared misses, which are fewer vectors.

    They follow from nothing that the holder does not know.
    """
    error = _ERROR * min(1.0, _MANY_ROWS / rows) ** 0.5
    for last, reach, size in _SIZES:
        nodes = tuple(_nodes(order - 1, reach, size, error) for order in range(last + 1))
        meat_nodes = tuple(_nodes(order - 2, reach, size, _MEAT_ERROR) for order in range(last + 1))
        likelihood = Expansion(controls.terms - 1, reach, nodes)
        misses = Expansion(controls.terms - 1, reach, meat_nodes, "squared misses")
        if likelihood.count <= controls.most_expanded:
            yield likelihood, misses


def _nodes(power: int, reach: float, size: float, error: float) -> int:
    """About how many nodes keep a term with that power of x·δ within that error. The poles at ±iπ decide it."""
    distance, power, counts = np.hypot(np.pi, reach), max(0, power), np.arange(_FEWEST_NODES, _MOST_NODES)
    errors = (size * counts / distance) ** power / factorial(power) * (reach / (np.pi + distance)) ** counts
    return int(counts[errors > error].max(initial=_FEWEST_NODES - 1)) + 1
