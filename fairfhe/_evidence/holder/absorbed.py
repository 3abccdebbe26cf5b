"""A factor whose fixed effects are taken out by subtracting each level's mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._stats.rotated import RotatedIndicators
from ..._types import Floats, Ints


@dataclass(frozen=True)
class Absorbed:
    """The factor of the fixed effects. Each level has a row, and each row a positive weight."""

    codes: Ints  # each row's level, from 0
    weights: Floats  # of the rows

    @cached_property
    def level_weights(self) -> Floats:
        return np.asarray(np.bincount(self.codes, self.weights), float)

    @property
    def count(self) -> int:
        return len(self.level_weights)

    @cached_property
    def indicators(self) -> sparse.csr_array:
        """A column for each level. They are orthonormal under the weights, and span the constant."""
        rows = len(self.codes)
        entries = self.level_weights[self.codes] ** -0.5
        return sparse.csr_array((entries, self.codes, np.arange(rows + 1)), (rows, self.count))

    @property
    def weighted_indicators(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.diags_array(self.weights) @ self.indicators)

    @cached_property
    def rotated(self) -> RotatedIndicators:
        """The indicators under one secret rotation, for split data. `rotated[rows, :]` is a block of rows."""
        return RotatedIndicators.drawn(self.codes, self.level_weights**-0.5)

    def demeaned(self, values: Floats) -> Floats:
        """A vector, or each column of a matrix, less its weighted mean in each level."""
        return np.asarray(values - self.indicators @ (self.weighted_indicators.T @ values))
