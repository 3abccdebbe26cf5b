"""An encrypted symmetric matrix, gathered from sums over rows and inverted by the sweep operator.

Once a set S of columns is swept, a matrix A holds −A_SS⁻¹ in that block, the coefficients of every other
column on S beside it, and the residual cross-products in the rest. Swept rows and columns are scaled by
√pivot_floor, which keeps every entry within the parameters' gain.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from .._types import Floats
from .backend import Plain
from .cipher import Cipher, dot, stack
from .functions import fill, inverse_sqrt, total
from .layout import Layout, Product, TableShape

_PIVOT_SCALE = 4.0  # keeps 1/√pivot within the room that the last level has
_ABOVE_NOISE = 64.0


class SweptMatrix:
    """An immutable encrypted matrix that solves regressions by sweeps.

    A *vector* below is a Cipher of the same layout with one value all along each row.
    """

    def __init__(self, cipher: Cipher, shape: TableShape, swept: frozenset[int] = frozenset()) -> None:
        self.cipher, self.swept = cipher, swept
        self._shape, self._layout = shape, shape.layout

    def sweep(self, column: int) -> SweptMatrix:
        """Adds a column to the regression, or takes it out if it is in."""
        layout, parameters, matrix = self._layout, self._shape.parameters, self.cipher
        matrix.engine.ensure([matrix], 2)
        sign = -1.0 if column in self.swept else 1.0  # a swept column's pivot is negative
        here = np.eye(layout.columns)[column]
        others = 1 - here
        part = self._part(column)
        corner = -sign * parameters.gain * parameters.pivot_floor**0.5
        # Pivots going in are mostly near the gain and those coming out near the floor; either is best near 1.
        largest = _PIVOT_SCALE if sign > 0 else parameters.gain
        shrink = largest / parameters.gain
        mask = self._mask

        root: Cipher | float = largest**-0.5
        if not self._pivot_is_gain(column):
            # Summing over slots also sums their noise, so the pivot is enlarged for that.
            pivot = total(matrix[part] * (_ABOVE_NOISE * mask(here, here)[part]), 1, layout.slots)
            root = inverse_sqrt(pivot * (sign * shrink / _ABOVE_NOISE), largest * parameters.pivot_floor, largest)
        # With v the pivot's column, and `corner` in the pivot's place, the update is −v vᵀ / pivot.
        across = (matrix[part] * (shrink * mask(here, others)[part]) + shrink * corner * mask(here, here)[part]) * root
        across = total(across, layout.width, layout.slots)
        if sign < 0:  # over so small a pivot, the row is too large for the last level
            matrix.engine.ensure([across], 2)
        across = across * root
        down = fill(matrix * mask(others, here) + corner * mask(here, here), column, 1, layout.width)
        updated = dot([(down, -across if sign > 0 else across), (matrix, mask(others, others))])
        return SweptMatrix(updated, self._shape, self.swept ^ {column})

    def regress_on(self, columns: Iterable[int]) -> SweptMatrix:
        """Sweeps until exactly these columns are in."""
        matrix, wanted = self, set(columns)
        sources = self._shape.sources
        most_levels_first = sorted(wanted - self.swept, key=lambda j: (-sources.count(sources[j]), j))
        siblings = [j for j in most_levels_first if sources[j] == sources[most_levels_first[0]]]
        if not self.swept and len(siblings) > 1:
            matrix = self._sweep_siblings(siblings)
        for column in sorted(self.swept - wanted):
            matrix = matrix.sweep(column)
        for column in most_levels_first:
            if column not in matrix.swept:
                matrix = matrix.sweep(column)
        return matrix

    def _sweep_siblings(self, columns: list[int]) -> SweptMatrix:
        """Sweeps the levels of one feature, in order, with nothing swept yet.

        None alters another's row, so they go in at once.
        """
        layout, parameters, matrix = self._layout, self._shape.parameters, self.cipher
        engine = matrix.engine
        engine.ensure([matrix], 2)
        block = np.isin(np.arange(layout.columns), columns).astype(float)
        others = 1 - block
        parts = slice(self._part(columns[0]), self._part(columns[-1]) + 1)
        corner = -parameters.gain * parameters.pivot_floor**0.5
        shrink = _PIVOT_SCALE / parameters.gain
        roots = self._roots(block, parts) if self._shape.reweighted else _PIVOT_SCALE**-0.5
        corners = layout.pack_matrix(np.diag(corner * block))
        rows = (matrix[parts] * (shrink * self._mask(block, others)[parts]) + shrink * corners[parts]) * roots
        engine.ensure([rows], 2)
        rows = rows * roots
        engine.ensure([rows], 2)
        updated = matrix * self._mask(others, others)
        for column in columns:
            here = np.eye(layout.columns)[column]
            part = self._part(column)
            row = rows[part - parts.start] * -self._mask(here, here + others)[part]
            down = fill(matrix * self._mask(others, here) + corner * self._mask(here, here), column, 1, layout.width)
            updated = updated + down * total(row, layout.width, layout.slots)
        return SweptMatrix(updated, self._shape, frozenset(columns))

    def _roots(self, block: Floats, parts: slice) -> Cipher:
        """The given parts of a vector that has 1/√pivot for each column of the block, at `_PIVOT_SCALE`."""
        layout, parameters = self._layout, self._shape.parameters
        diagonal = self.cipher[parts] * layout.pack_matrix(np.diag(_ABOVE_NOISE * block))[parts]
        at_start = total(diagonal, 1, layout.width)
        at_start.engine.ensure([at_start], 2)
        pivots = fill(at_start * self._mask(block, np.eye(layout.columns)[0])[parts], 0, 1, layout.width)
        padding = _PIVOT_SCALE * (1 - layout.pack_vector(block)[parts])  # a zero would have no root
        scaled = pivots * (_PIVOT_SCALE / parameters.gain / _ABOVE_NOISE) + padding
        return inverse_sqrt(scaled, _PIVOT_SCALE * parameters.pivot_floor, _PIVOT_SCALE)

    def _mask(self, rows: Floats, columns: Floats) -> Floats:
        return self._layout.pack_matrix(np.outer(rows, columns))

    def _part(self, column: int) -> int:
        """The part that holds this column's row."""
        return int(self._layout.cells[column, 0] // self._layout.slots)

    def _pivot_is_gain(self, column: int) -> bool:
        """Whether the pivot is known to be the gain.

        Levels of one feature are orthogonal and of one length, so their first pivots need no reciprocal.
        """
        shape = self._shape
        only_siblings = all(j != column and shape.sources[j] == shape.sources[column] for j in self.swept)
        return not shape.reweighted and only_siblings

    def plus_diagonal(self, vector: Cipher, factor: float) -> SweptMatrix:
        diagonal = self._layout.pack_matrix(factor * np.eye(self._layout.columns))
        self.cipher.engine.ensure([self.cipher])
        return SweptMatrix(self.cipher + vector * diagonal, self._shape)

    def solve(self, vector: Cipher, factor: float) -> Cipher:
        """Computes factor · A_SS⁻¹ v, for a vector that is zero outside the swept columns S."""
        layout, parameters = self._layout, self._shape.parameters
        across = total((self.cipher * vector).sum(), layout.width, layout.slots)
        chosen = np.isin(np.arange(layout.columns), list(self.swept))
        diagonal = layout.pack_matrix(np.diag(chosen * (-factor / (parameters.gain**2 * parameters.pivot_floor))))
        first = layout.pack_matrix(np.outer(chosen, np.eye(1, layout.columns)))
        return fill(total(across * diagonal, 1, layout.width) * first, 0, 1, layout.width)


def gather_matrix(sums: Iterable[Cipher], plan: Sequence[Product], layout: Layout) -> Cipher:
    """Moves sums over rows from their lanes into the layout of a square matrix."""
    starts = _lane_starts(layout)
    # For each group of rows and each column: the ciphertext that has each lane's entry at that lane's start.
    cells: dict[tuple[int, int], dict[int, Cipher]] = {}
    totals = (part for batch in sums for part in _lane_totals(batch, layout))
    for key, totalled in zip(plan, totals, strict=True):
        for shift, order in ((key.left_shift, 1), (key.right_shift, -1)):
            moved = _rotate_lanes(totalled, -shift % layout.lanes, layout)
            for row, column in (pair[::order] for pair in layout.pairs(key) if max(pair) < layout.columns):
                cells.setdefault((row // layout.lanes, column), {})[row % layout.lanes] = moved

    def cell(group: int, column: int) -> Cipher | None:
        pairs: list[tuple[Cipher, Plain]] = [(x, starts[lane]) for lane, x in cells.get((group, column), {}).items()]
        return dot(pairs) if pairs else None

    rows = [_chain([cell(group, column) for column in range(layout.columns)], 1) for group in range(layout.groups)]
    return _place(rows, layout)


def gather_vector(sums: Cipher, chosen: Sequence[int], layout: Layout) -> Cipher:
    """The total of each chosen column's lane, all along that column's row of a matrix; zero elsewhere."""
    wanted = np.isin(np.arange(layout.groups * layout.lanes), chosen).reshape(layout.groups, -1)
    rows = _lane_totals(sums, layout) * (wanted @ _lane_starts(layout))
    return fill(_place(list(rows), layout), 0, 1, layout.width)


def scatter_vector(vector: Cipher, layout: Layout) -> Cipher:
    """Reverses `gather_vector`, so that each row's value lies all along its column's lane."""
    vector.engine.ensure([vector])
    within_lane = np.arange(layout.slots) % layout.lane_size // layout.width * layout.width
    places = [divmod(group * layout.width, layout.lane_size) for group in range(layout.groups)]
    return stack(
        [
            fill(vector[part] * (within_lane == at).astype(float), at, layout.width, layout.lane_size)
            for part, at in places
        ]
    )


def _lane_starts(layout: Layout) -> Floats:
    return np.kron(np.eye(layout.lanes), np.eye(1, layout.lane_size))


def _lane_totals(sums: Cipher, layout: Layout) -> Cipher:
    totals = total(sums, 1, layout.lane_size)
    sums.engine.ensure([totals])
    return totals.lowered(max(1, sums.level))


def _rotate_lanes(x: Cipher, lanes: int, layout: Layout) -> Cipher:
    for bit in range(lanes.bit_length()):
        if lanes >> bit & 1:
            x = x.rotate(layout.lane_size << bit)
    return x


def _chain(items: Sequence[Cipher | None], step: int) -> Cipher:
    """Moves item i right by i steps and adds them up, by Horner's rule. None stands for zero."""
    chained = None
    for item in reversed(items):
        moved = None if chained is None else chained.rotate(-step)
        chained = moved if item is None else item if moved is None else moved + item
    assert chained is not None
    return chained


def _place(rows: Sequence[Cipher], layout: Layout) -> Cipher:
    per_part = layout.lane_size // layout.width
    return stack([_chain(rows[i : i + per_part], layout.width) for i in range(0, len(rows), per_part)])
