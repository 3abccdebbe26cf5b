"""The clusters within which the errors of the adjusted figures may be correlated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._protocol.questions import ClusterFacts
from ..._stats.rotated import RotatedIndicators
from ..._types import Floats, Ints


@dataclass(frozen=True)
class Clusters:
    """The clusters of the holder's rows. Each has a row."""

    codes: Ints  # each row's cluster, from 0

    @cached_property
    def facts(self) -> ClusterFacts:
        sizes = np.bincount(self.codes).astype(float)
        return ClusterFacts(count=len(sizes), effective=int(sizes.sum() ** 2 // (sizes @ sizes)))

    def nests(self, levels: Ints) -> bool:
        """Whether each level of a factor lies within one cluster."""
        of_level = np.zeros(levels.max() + 1, np.int64)
        of_level[levels] = self.codes
        return bool((of_level[levels] == self.codes).all())

    def weighted_indicators(self, weights: Floats) -> sparse.csr_array:
        """A column for each cluster, with the weights of its rows."""
        return sparse.csr_array((weights, self.codes, np.arange(len(weights) + 1)), (len(weights), self.facts.count))

    def totals(self, values: Floats) -> Floats:
        """Each cluster's total of each column."""
        return np.column_stack([np.bincount(self.codes, column) for column in values.T])

    def rotated_anew(self) -> RotatedIndicators:
        """The clusters' indicators under a new secret rotation, which keeps the sum of their totals' squares."""
        return RotatedIndicators.drawn(self.codes, np.ones(self.facts.count))
