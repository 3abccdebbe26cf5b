"""The two ways to gather the rows' z. Each takes one level, and ends with a check for each of its totals."""

from ..._ckks.cipher import Cipher, Engine, stack
from ..._stats.rotated import RotatedIndicators
from ..sums.packing import Packing
from ..sums.totals import RunningSum, Totals, baby_steps, diagonals


class RowSquares:
    """The sum of z² over the rows, for each coefficient."""

    def __init__(self, engine: Engine) -> None:
        self._squares, self._mixed_squares = RunningSum(engine, 1), RunningSum(engine, 1)

    def add(self, rows: slice, h: Cipher, mixed: Cipher, residual: Cipher) -> None:
        """`mixed` has each h times its part of the mix."""
        z = h * residual
        self._squares.add_products(z, z)
        self._mixed_squares.add_products(mixed * residual, z)

    def unfolded(self) -> Cipher:
        return stack([self._squares.finish(), self._mixed_squares.finish().sum()])


class RotatedTotals:
    """The clusters' totals of z under a secret rotation, for each coefficient. Comp squares them."""

    def __init__(self, engine: Engine, packing: Packing, clusters: RotatedIndicators) -> None:
        self._engine, self._packing, self._clusters = engine, packing, clusters
        self._bundles = packing.bundles(clusters.shape[1])
        self._totals = [Totals(len(bundle), engine, packing) for bundle in self._bundles]

    def add(self, rows: slice, h: Cipher, mixed: Cipher, residual: Cipher) -> None:
        """`mixed` has each h times its part of the mix."""
        z = stack([h, mixed.sum()]) * residual
        steps = baby_steps(z.lowered(1), self._packing)
        for bundle, totals in zip(self._bundles, self._totals, strict=True):
            vectors = self._clusters[rows, bundle.start : bundle.stop]
            totals.add(steps, diagonals(vectors, self._engine, self._packing))

    def unfolded(self) -> Cipher:
        return stack([totals.unfolded() for totals in self._totals])
