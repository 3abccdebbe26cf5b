"""A worker's blocks of one regression, and of its sandwich."""

import math
import pickle
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import expit

from .._ckks.backend import Parameters, deep, open_backend
from .._ckks.cipher import Cipher, Engine, stack
from .._ckks.workers import Budget, Effect, Store, effect
from .._protocol import messages as m
from .._protocol.messages import Hessians
from .._stats.blocks import RotatedIndicators, row_blocks
from .._types import Floats
from .packing import Packing
from .regression_layout import (
    COLUMN_LEVEL,
    FACTOR_LEVEL,
    ROTATION_STEPS,
    WIDEST_SERIES,
    WITNESS_POWER,
    DeepLayout,
    RegressionPlan,
    RowsAtMl,
    Series,
    deep_packing,
)
from .totals import ColumnShard, RunningSum, Totals, baby_steps, diagonals, over_periods

_LEAF = 4  # terms. Longer leaves spare products, and need more powers
_MOST_ROTATED = 300 * 10**6  # bytes of rotated coefficients that a worker keeps
_DIAGONALS_AT_ONCE = 8  # which stay in the processor's cache while they are encoded


class Coefficients:
    """Encrypted coefficients, whose product with ML's plain rows gives each row its own slot.

    That takes a rotation by every number below the layout's width. Each is a baby step, by which the coefficients are
    rotated once for all blocks, plus a giant step, by which each block's products are.
    """

    def __init__(self, repeated: Cipher, layout: DeepLayout) -> None:
        self._layout, self._engine, self._level = layout, repeated.engine, repeated.level
        width, keyed = layout.width, layout.packing.baby_steps
        size = 16 * layout.parameters.ring * (repeated.level + 1) * len(repeated)  # in bytes
        stride = keyed * math.ceil(width * size / (keyed * _MOST_ROTATED))
        if stride < width // keyed:  # with hundreds of terms, the long steps are better taken only once
            self._babies, self._giants = range(0, width, stride), range(stride)
        else:
            self._babies, self._giants = range(keyed), range(0, width, keyed)
        self._steps = [repeated]
        for _ in self._babies[1:]:
            self._steps.append(_rotated(self._steps[-1], self._babies.step))

    def times(self, *pieces: Floats) -> Cipher:
        """One block of rows times the coefficients and √rows, by its diagonals. The result is one level lower.

        The pieces are the block's columns, side by side.
        """
        layout, start = self._layout, 0
        padded = np.zeros((layout.parameters.slots, 2 * layout.width))
        for piece in pieces:
            np.multiply(piece, layout.rows**0.5 / 2, out=padded[: len(piece), start : start + piece.shape[1]])
            start += piece.shape[1]
        paired, slots = padded.view(np.complex128).ravel(), np.arange(len(padded))
        places = slots * layout.width + (slots + np.array(self._babies)[:, None]) % layout.width
        half: Cipher | None = None
        for giant in reversed(self._giants):
            count = len(range(giant, layout.width, self._babies.step)[: len(self._babies)])
            total = RunningSum(self._engine, self._level)
            for some in row_blocks(count, _DIAGONALS_AT_ONCE):
                diagonals = paired.take(places[:count][some] - giant * layout.width, mode="wrap")
                total.add_prepared(self._steps[:count][some], self._engine.backend.prepare_each(diagonals, self._level))
            half = total.finish() if half is None else total.finish() + _rotated(half, self._giants.step)
        assert half is not None
        return half + half.conjugate()


def _rotated(x: Cipher, step: int) -> Cipher:
    """A rotation by any multiple of a step that has a key."""
    keyed = max(each for each in ROTATION_STEPS if step % each == 0)
    for _ in range(step // keyed):
        x = x.rotate(keyed)
    return x


def coefficients(values: Floats) -> Floats:
    """The Chebyshev coefficients of each column of `values`, which has a row for each node."""
    size = len(values)
    return np.asarray(np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(size), size - 1)) @ values)


def _by_slot(values: Floats, like: Cipher) -> Floats:
    return np.pad(values, [(0, 0), (0, like.engine.parameters.slots - values.shape[1])])


class Unshifted:
    """The first point is ML's own fit, where it knows every row's values."""

    nodes = np.zeros(1)

    def __init__(self, zero: Cipher) -> None:
        self._zero = zero

    def function(self, values: Floats, level: int) -> Cipher:
        return self._zero.lowered(level) + _by_slot(values, self._zero)

    def root_of_witness(self) -> Cipher:
        return self._zero.lowered(1)


class Shifted:
    """Functions of each row's encrypted shift u, as Chebyshev series in x = u / reach that ML knows in plain.

    Each polynomial is made once at each level.
    """

    def __init__(self, x: Cipher, series: Series) -> None:
        self.nodes = series.reach * chebyshev.chebpts1(series.size)
        self._engine, self._top = x.engine, x.level
        self._square = x * x
        self._made = {(1, x.level): x, (2, x.level - 1): self._square + self._square - 1.0}

    def _highest_level(self, degree: int) -> int:
        return self._top - (degree - 1).bit_length()

    def _at(self, degree: int, level: int) -> Cipher:
        if (degree, level) not in self._made:
            highest = self._highest_level(degree)
            power = self._multiplied(degree) if level == highest else self._at(degree, highest).lowered(level)
            self._made[degree, level] = power
        return self._made[degree, level]

    def _multiplied(self, degree: int) -> Cipher:
        level, half = self._highest_level(degree), 1 << (degree - 1).bit_length() - 1
        product = self._at(half, level + 1) * self._at(degree - half, level + 1)
        return product + product - (self._at(2 * half - degree, level) if degree < 2 * half else 1.0)

    def function(self, values: Floats, level: int) -> Cipher:
        """Each row's own function, given by its values at the nodes."""
        return self._series(_by_slot(coefficients(values), self._square), level)

    def _series(self, coef: Floats, level: int) -> Cipher:
        """Splits the series only as far as `level` demands, so that 2ᵈ terms take d levels."""
        size = len(coef)
        if size <= _LEAF and self._highest_level(size - 1) > level:
            leaf = RunningSum(self._engine, level + 1)
            factors = [self._engine.backend.prepare(each, level + 1) for each in coef[1:]]
            leaf.add_prepared([self._at(degree, level + 1) for degree in range(1, size)], factors)
            return leaf.finish() + np.asarray(coef[0])
        half = size // 2
        quotient, remainder = 2 * coef[half:], coef[:half].copy()  # since T(h + j) = 2 T(h) T(j) − T(h − j)
        quotient[0] = coef[half]
        remainder[1:] -= coef[:half:-1]
        return self._series(quotient, level + 1) * self._at(half, level + 1) + self._series(remainder, level)

    def root_of_witness(self) -> Cipher:
        """The root of the witness, at the first level. If its squares add up to under 1, every |x| is under 1."""
        squarings = WITNESS_POWER.bit_length() - 3
        power = self._square.lowered(1 + squarings)
        for _ in range(squarings):
            power = power * power
        return power


class PointTotals:
    """The running totals at one point. `DeepLayout.periods` has their order."""

    def __init__(self, plan: RegressionPlan, engine: Engine, series: Series | None, hessian: Hessians) -> None:
        self._plan, self._engine, self._series, self._hessian = plan, engine, series, hessian
        self._packing = packing = plan.layout.packing
        self._with_own = Totals(plan.layout.terms, engine, packing)
        self._with_encrypted = RunningSum(engine, 1)
        self._bundles = packing.bundles(len(plan.own_pairs)) if hessian == "whole" else []
        self._among_own = [Totals(len(bundle), engine, packing) for bundle in self._bundles]

    def add(self, rows: RowsAtMl, columns: Cipher, damped: Cipher, shift: Cipher, mask: Cipher | None) -> None:
        """Comp's `columns` have a length of √rows, and `damped` of the layout's damping. `shift` is over the reach."""
        shifted = Shifted(shift, self._series) if self._series else Unshifted(shift)
        chance = expit(rows.predictor + shifted.nodes[:, None])
        misses = rows.weights * (rows.target - chance)
        residual = shifted.function(misses, 1) if mask is None else shifted.function(misses, COLUMN_LEVEL) * mask
        root = shifted.root_of_witness()
        left, right, with_own = [root, *damped], [root, *[residual] * len(damped)], [residual]
        if self._hessian != "none":
            slope = shifted.function(rows.weights * chance * (1 - chance), COLUMN_LEVEL)
            weighted = columns * slope
            with_own.append(weighted)
            left += [damped[j] for j, _ in self._plan.encrypted_pairs]
            right += [weighted[k] for _, k in self._plan.encrypted_pairs]
            self._add_own_pairs(rows.x, slope if mask is None else slope * mask)
        self._with_encrypted.add_products(stack(left), stack(right))
        self._add(self._with_own, baby_steps(stack(with_own), self._packing), rows.x * self._plan.layout.damping)

    def _add_own_pairs(self, x: Floats, slope: Cipher) -> None:
        steps = baby_steps(slope.lowered(1), self._packing) if self._bundles else []
        for bundle, totals in zip(self._bundles, self._among_own, strict=True):
            first, second = self._plan.own_pairs[bundle].T
            self._add(totals, steps, x.take(first, axis=1) * x.take(second, axis=1) * self._engine.parameters.gain)

    def _add(self, totals: Totals, steps: Sequence[Cipher], vectors: Floats) -> None:
        totals.add(steps, diagonals(vectors, self._engine, self._packing))

    def unfolded(self) -> Cipher:
        totals = [self._with_own, *self._among_own]
        return stack([self._with_encrypted.finish(), *(each.unfolded() for each in totals)])


class RegressionShard(ColumnShard):
    """A worker's blocks of one regression. Each fit begins anew, so nothing of the last one is kept."""

    def __init__(self, parameters: Parameters, memory: int) -> None:
        self._memory = memory // 2
        super().__init__(parameters, self._memory)

    @cached_property
    def _deep(self) -> Engine:
        return Engine(open_backend(deep(self._engine.parameters.backend)))

    @effect(Effect.KEEPS)
    def load_deep_key(self, name: str, pieces: Sequence[bytes]) -> None:
        self._deep.backend.load_key(name, pieces)

    @effect(Effect.RESTARTS_SUMS)
    def begin_regression(self, plan: RegressionPlan, probe: bytes) -> None:
        self._plan, budget = plan, Budget(self._memory)
        encrypted = self._deep.load([probe])
        self._probe, self._zero = Coefficients(encrypted, plan.layout), encrypted * 0.0
        self._encrypted = Store(self._deep.load, budget)
        self._rows: Store[RowsAtMl] = Store(lambda parts: pickle.loads(parts[0]), budget)  # this worker's own bytes

    @effect(Effect.CHANGES_SUMS)
    def keep_block(self, block: int, rows: RowsAtMl, parts: Sequence[bytes]) -> None:
        """Comp's last column is its part of the check, to which ML's columns times the probe are added.

        Any mask follows it. Comp's own columns are 0 already in the rows that are left out.
        """
        layout, columns = self._plan.layout, self._deep.load(parts[: self._plan.columns])
        length = layout.rows**0.5
        probed = self._probe.times(rows.x)
        if self._plan.masked:
            self._encrypted.put((block, "mask"), [parts[-1]])
            probed = probed * self._encrypted[block, "mask"]
        columns = stack([columns[:-1], columns[-1] + probed])
        self._rows.put(block, [pickle.dumps(rows)])
        self._encrypted.put((block, "columns"), columns.dump())
        self._encrypted.put((block, "damped"), (columns * (layout.damping / length)).dump())

    @effect(Effect.CHANGES_SUMS)
    def begin_unshifted(self) -> None:
        del self._probe  # every block has its check by now
        self._point = PointTotals(self._plan, self._deep, None, self._plan.first_hessian)

    @effect(Effect.CHANGES_SUMS)
    def add_unshifted(self, block: int) -> None:
        self._add(block, self._zero)

    @effect(Effect.CHANGES_SUMS)
    def begin_point(self, series: Series, hessian: Hessians, coef: bytes) -> None:
        self._point = PointTotals(self._plan, self._deep, series, hessian)
        self._coef = Coefficients(self._deep.load([coef]), self._plan.layout)

    @effect(Effect.CHANGES_SUMS)
    def add_block(self, block: int, from_comp: bytes) -> None:
        from_ml = self._coef.times(self._rows[block].x)
        self._add(block, from_ml + self._deep.load([from_comp]))

    def _add(self, block: int, shift: Cipher) -> None:
        columns, damped = self._encrypted[block, "columns"], self._encrypted[block, "damped"]
        mask = self._encrypted[block, "mask"] if self._plan.masked else None
        self._point.add(self._rows[block], columns, damped, shift, mask)

    @effect(Effect.CHANGES_SUMS)
    def finish_point(self) -> list[bytes]:
        return self._point.unfolded().dump()

    @effect(Effect.NONE)
    def fold_deep(self, part: bytes, period: int) -> list[bytes]:
        return over_periods(self._deep.load([part]), period, deep_packing(self._deep.parameters)).dump()


class RowSquares:
    """The sum of z² over the rows, for each coefficient. It takes one level, and ends with a check."""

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
    """The clusters' totals of z under a secret rotation, for each coefficient and a check. Comp squares them."""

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


class SandwichShard(RegressionShard):
    """A worker's blocks of one sandwich. Each block is forgotten once its squares are added."""

    @effect(Effect.RESTARTS_SUMS)
    def begin_sandwich(
        self,
        layout: DeepLayout,
        request: m.Sandwich,
        levels: RotatedIndicators | None,
        clusters: RotatedIndicators | None,
    ) -> None:
        """`levels` has an absorbed factor's columns, which follow those of each block."""
        self._levels = levels
        self._layout, self._logistic = layout, request.logistic
        # Vectors at one level share the encoding of the controls' diagonals.
        by_level = [request.coef[:1], request.coef[1:]] if request.logistic else [request.coef]
        self._vectors = [Coefficients(self._deep.load(parts), layout) for parts in by_level]
        self._mix = self._deep.load(request.mix)
        self._squares = RotatedTotals(self._deep, layout.packing, clusters) if clusters else RowSquares(self._deep)

    @effect(Effect.CHANGES_SUMS)
    def add_squares(self, block: int, rows: RowsAtMl, from_comp: Sequence[bytes]) -> None:
        """`from_comp` has the groups' part of the shift, then their part of each h, and a logistic fit's mask."""
        span = slice(block * self._layout.block_rows, (block + 1) * self._layout.block_rows)
        from_ml = self._controls_parts(rows.x, span)
        shift, *each_h = (own + self._deep.load([part]) for own, part in zip(from_ml, from_comp, strict=False))
        h = stack(each_h) * self._deep.load(from_comp[-1:]) if self._logistic else stack(each_h)
        self._squares.add(span, h, h * self._mix, self._weighted_residual(rows, shift))

    def _controls_parts(self, formed: Floats, span: slice) -> list[Cipher]:
        """The controls' part of the shift, and then of each h."""
        pieces = [formed, self._levels[span, :]] if self._levels else [formed]
        return [part for vectors in self._vectors for part in vectors.times(*pieces)]

    def _weighted_residual(self, rows: RowsAtMl, shift: Cipher) -> Cipher:
        if not self._logistic:
            return (self._by_slot(rows.target - rows.predictor) - shift) * self._by_slot(rows.weights)
        shifted = Shifted(shift, WIDEST_SERIES)
        chance = expit(rows.predictor + shifted.nodes[:, None])
        return shifted.function(rows.weights * (rows.target - chance), FACTOR_LEVEL)

    def _by_slot(self, values: Floats) -> Floats:
        return np.pad(values, (0, self._layout.parameters.slots - len(values)))

    @effect(Effect.CHANGES_SUMS)
    def finish_sandwich(self) -> list[bytes]:
        """Each slot has part of a total, so these must not leave ML yet."""
        self._vectors = []
        return self._squares.unfolded().dump()
