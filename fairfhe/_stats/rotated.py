"""The indicators of a factor's levels, under a rotation that hides which level is which."""

from dataclasses import dataclass, replace

import numpy as np

from .._types import Floats, Ints
from .blocks import LazyMatrix

_MOST_IN_BLOCK = 1000  # levels. Drawing a rotation takes time in proportion to the cube


@dataclass(frozen=True)
class RotatedIndicators(LazyMatrix):
    """DR, where D has a scaled indicator for each level and R is a secret orthogonal matrix.

    R is block-diagonal. The sums of any columns by these vectors tell the inner products of the columns' totals by
    level, over each block of levels, and nothing else.
    """

    places: Ints  # of each row's level, among the rows of R
    blocks: tuple[Floats, ...]  # of R, with each row multiplied by its level's scale
    weights: Floats | None = None  # by which the rows are multiplied

    @classmethod
    def drawn(cls, codes: Ints, scales: Floats) -> "RotatedIndicators":
        """Never seeded. Levels fall into the blocks at random, and the blocks are of nearly one size."""
        from scipy.stats import ortho_group  # slow to load, and most jobs absorb nothing

        rng, count = np.random.default_rng(), len(scales)
        order = rng.permutation(count)
        members = np.array_split(order, -(-count // _MOST_IN_BLOCK))
        blocks = tuple(scales[each, None] * ortho_group.rvs(len(each), random_state=rng) for each in members)
        return cls(np.argsort(order)[codes], blocks)

    def weighted(self, weights: Floats) -> "RotatedIndicators":
        return replace(self, weights=weights)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), sum(map(len, self.blocks))

    def __getitem__(self, part: tuple[slice, slice]) -> Floats:
        """Some consecutive columns of some rows."""
        places, (first, last, _) = self.places[part[0]], part[1].indices(self.shape[1])
        values, start = np.zeros((len(places), last - first)), 0
        for block in self.blocks:
            end = start + len(block)
            low, high = max(first, start), min(last, end)
            if low < high:
                inside = np.flatnonzero((start <= places) & (places < end))
                values[inside, low - first : high - first] = block[places[inside] - start, low - start : high - start]
            start = end
        return values if self.weights is None else values * self.weights[part[0], None]
