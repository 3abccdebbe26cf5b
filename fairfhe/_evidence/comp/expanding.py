"""Odds ratios from the sums of an expansion of the likelihood, where a bound shows them to be accurate.

On split data that spares the encrypted fit, with its deeper ring and its steps.
"""

from collections.abc import Iterator, Sequence
from math import factorial

import numpy as np

from ..._errors import PeerError
from ..._protocol.questions import ControlFacts, ExpansionQuestion, ScoreQuestion
from ..._stats.expansion import Expansion
from ..._sums.comp import CompColumns, SumSource
from ..._types import Floats, Ints
from .expanded_likelihood import ExpandedLikelihood, LogOddsRatios, NoOptimum

# Each has the last order, the largest shift of a group's log-odds, and the size of x·δ that it is made for.
_SIZES = ((5, 2.0, 0.25), (7, 3.0, 0.5), (9, 5.0, 0.8))
_FEWEST_NODES, _MOST_NODES = 4, 80
_ERROR = 1.5e-7  # of an interpolation, in each row
_MANY_ROWS = 1e6  # beyond which that must fall as the standard errors do


class ExpansionFitter:
    """Fits one score's approvals. The sets of columns in `awaited` are summed together, as their turns will come."""

    def __init__(self, source: SumSource, score: ScoreQuestion, awaited: Sequence[CompColumns]) -> None:
        self._source, self._score, self._awaited = source, score, list(awaited)
        self._sums: dict[tuple[Expansion, CompColumns], Floats] = {}

    def fit(self, controls: ControlFacts, groups: CompColumns, reference: int, others: Ints) -> LogOddsRatios | None:
        """The `others` against the reference, or None if no expansion is accurate enough. Every row has one group."""
        if not self._source.has_room_for(groups):
            return None
        rows = np.asarray(groups.matrix.sum(axis=0))
        try:
            for expansion in _expansions(controls, int(rows.sum())):
                likelihood = ExpandedLikelihood(expansion, self._summed(expansion, groups), rows, [reference, *others])
                if found := likelihood.solve():
                    return found
        except NoOptimum:
            return None
        finally:
            self._awaited = [each for each in self._awaited if each is not groups]
        return None

    def _summed(self, expansion: Expansion, groups: CompColumns) -> Floats:
        if (expansion, groups) not in self._sums:
            sets = [each for each in dict.fromkeys([groups, *self._awaited]) if (expansion, each) not in self._sums]
            question = ExpansionQuestion(score=self._score, reach=expansion.reach, nodes=expansion.nodes)
            replies = self._source.ask_each(question, [{"controlled groups": each} for each in sets])
            self._sums |= {(expansion, each): reply["expansion"] for each, reply in zip(sets, replies, strict=True)}
        if len(self._sums[expansion, groups]) != expansion.count:
            raise PeerError("ML's expansion does not fit its controls.")
        return self._sums[expansion, groups]


def _expansions(controls: ControlFacts, rows: int) -> Iterator[Expansion]:
    """The expansions that the holder allows, smallest first. They follow from nothing that it does not know."""
    error = _ERROR * min(1.0, _MANY_ROWS / rows) ** 0.5
    for last, reach, size in _SIZES:
        nodes = tuple(_nodes(order, reach, size, error) for order in range(last + 1))
        expansion = Expansion(controls.terms - 1, reach, nodes)
        if expansion.count <= controls.most_expanded:
            yield expansion


def _nodes(order: int, reach: float, size: float, error: float) -> int:
    """About how many nodes keep one order's part of the gradient within that error. The poles at ±iπ decide it."""
    distance, power, counts = np.hypot(np.pi, reach), max(0, order - 1), np.arange(_FEWEST_NODES, _MOST_NODES)
    errors = (size * counts / distance) ** power / factorial(power) * (reach / (np.pi + distance)) ** counts
    return int(counts[errors > error].max(initial=_FEWEST_NODES - 1)) + 1
