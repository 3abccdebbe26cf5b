"""Odds ratios and sandwich errors from the sums of expansions, where a bound shows them to be accurate.

On split data that spares the encrypted fit and the encrypted sandwich, with their deeper ring and their steps.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import factorial

import numpy as np

from ..._errors import PeerError
from ..._fitting.check import LINEAR
from ..._protocol.questions import ControlFacts, ExpansionQuestion, ScoreFacts, ScoreQuestion
from ..._protocol.vectors import ColumnSet, VectorName
from ..._stats.expansion import Expansion
from ..._sums.comp import CompColumns, Summed, SumSource
from ..._types import Floats
from .expanded_likelihood import LogOddsRatios, NoOptimum, maximise
from .expanded_sum import ExpandedSum

# Each has the last order, the largest shift of a group's log-odds, and the size of x·δ that it is made for.
_SIZES = ((5, 2.0, 0.25), (7, 3.0, 0.5), (9, 5.0, 0.8))
_FEWEST_NODES, _MOST_NODES = 4, 80
_ERROR = 1.5e-7  # of an interpolation, in each row
_MANY_ROWS = 1e6  # beyond which that must fall as the standard errors do
_RESIDUAL_NODES = (3, 3, 3, 2, 1)  # which are exact, since the summand is a polynomial


class ExpansionFitter:
    """Serves one score, and every feature whose groups are certain. A mixing here gives each row at most one group."""

    def __init__(self, source: SumSource, score: ScoreQuestion, facts: ScoreFacts, columns: CompColumns) -> None:
        assert facts.controls is not None
        self._source, self._score, self._controls, self._columns = source, score, facts.controls, columns
        self._sums: dict[Expansion, Summed] = {}
        is_offered = facts.controls.most_expanded > 0 and not facts.controls.clusters
        self._logistic = list(_expansions(facts.controls, facts.rows)) if is_offered else []
        self._linear = Expansion(facts.controls.terms - 1, 1.0, _RESIDUAL_NODES, "squared residuals")
        self.has_odds = bool(self._logistic)
        self.has_linear_sandwich = is_offered and self._linear.count <= facts.controls.most_expanded

    def ask_for_first(self, *, odds: bool, robust: bool) -> None:
        """Asks for what any groups could need first, so that the holder cannot tell whether these do."""
        wanted = [self._linear] if robust and self.has_linear_sandwich else []
        if odds and self.has_odds:
            wanted.append(self._logistic[0])
        for expansion in wanted:
            self._ask(expansion)

    def fit(self, mixing: Floats, rows: Floats) -> LogOddsRatios | None:
        """Each later group against the first, or None if no expansion is accurate enough. `rows` has their sizes."""
        with suppress(NoOptimum):
            for likelihood in self._logistic:
                if optimum := maximise(self._summed(likelihood, mixing), rows):
                    return optimum.classical
        return None

    def linear_sandwich(self, mixing: Floats, point: Floats, directions: Floats) -> Floats | None:
        """The sandwich variance for each of these rows of the inverse Hessian, or None if noise could spoil one."""
        residuals = self._summed(self._linear, mixing)
        (_, meat), (_, noise) = residuals.derivatives(point), residuals.noise_in_derivatives(point)
        variances = np.diag(directions @ meat @ directions.T)
        errors = np.diag(np.abs(directions) @ noise @ np.abs(directions).T)
        return variances if (errors < LINEAR.se * variances).all() else None

    def _ask(self, expansion: Expansion) -> Summed:
        if expansion not in self._sums:
            question = ExpansionQuestion(
                score=self._score, summand=expansion.summand, reach=expansion.reach, nodes=expansion.nodes
            )
            reply = self._source.ask(question, {ColumnSet.GROUPS: self._columns})
            self._sums[expansion] = reply.by_groups.of(VectorName.EXPANSION)
            if len(self._sums[expansion].values) != expansion.count:
                raise PeerError("ML's expansion does not fit its controls.")
        return self._sums[expansion]

    def _summed(self, expansion: Expansion, mixing: Floats) -> ExpandedSum:
        summed = self._ask(expansion)
        return ExpandedSum(expansion, summed.values @ mixing, summed.noise @ np.abs(mixing))


def _expansions(controls: ControlFacts, rows: int) -> Iterator[Expansion]:
    """The likelihoods that the holder allows, smallest first. They follow only from what the holder knows."""
    error = _ERROR * min(1.0, _MANY_ROWS / rows) ** 0.5
    for last, reach, size in _SIZES:
        nodes = tuple(_nodes(order - 1, reach, size, error) for order in range(last + 1))
        if (likelihood := Expansion(controls.terms - 1, reach, nodes)).count <= controls.most_expanded:
            yield likelihood


def _nodes(power: int, reach: float, size: float, error: float) -> int:
    """About how many nodes keep a term with that power of x·δ within that error. The poles at ±iπ decide it."""
    distance, power, counts = np.hypot(np.pi, reach), max(0, power), np.arange(_FEWEST_NODES, _MOST_NODES)
    errors = (size * counts / distance) ** power / factorial(power) * (reach / (np.pi + distance)) ** counts
    return int(counts[errors > error].max(initial=_FEWEST_NODES - 1)) + 1
