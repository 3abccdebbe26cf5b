"""The rows on which a search fits its candidates, so that every measured row is out of sample."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..._design.sample import Sample, lots
from ..._evidence.holder.score import dividing
from ..._types import Bools, Floats
from .data import SearchData
from .trial import Outcomes

_FOLDS = 3


class Folds:
    """The division of a search's rows into those that each fit learns from and those that it scores.

    With test rows there is one fold. Otherwise each training row is scored by a fit on the other folds.
    """

    def __init__(self, data: SearchData) -> None:
        self.data = data
        self.sign = 1.0 if data.scenario.parity.favourable == "high" else -1.0  # of a refit's score, as a merit
        self.sample = data.test or data.training  # the rows that are measured
        self.whole = data.known  # the training rows of a fit that can be deployed
        self._fold = np.zeros(self.sample.rows, np.int64)
        self.fitted: list[Bools] = [self.whole]  # the training rows of each fold's fit
        if not data.test:
            self._fold = lots(data.training, [data.scenario.parity.seed, 1]) % _FOLDS
            self.fitted = [self.whole & (self._fold != fold) for fold in range(_FOLDS)]

    @property
    def outside(self) -> list[Bools]:
        """The measured rows outside each fold, whether or not they have an outcome."""
        return [self._fold != fold for fold in range(len(self.fitted))]

    def out_of_sample(self, scores_by_fold: Sequence[Floats]) -> Floats:
        """Each measured row's score from the fold that did not fit it."""
        return np.asarray(np.choose(self._fold, scores_by_fold))

    @cached_property
    def outcomes(self) -> Outcomes:
        known = np.ones(self.sample.rows, bool) if self.data.test else self.whole
        favoured = (self.sample.target == 1) == (self.sign > 0)
        return Outcomes(weights_of(self.sample), known & favoured, known & ~favoured)

    def cut_off(self, score: Floats, rate: float, *, high: bool = True) -> float:
        """The cut-off at which a score of the measured rows approves that share of them."""
        return dividing(score, self.outcomes.weights, 1 - rate if high else rate)


def weights_of(sample: Sample) -> Floats:
    return np.ones(sample.rows) if sample.weights is None else sample.weights
