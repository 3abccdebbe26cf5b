"""Moves sums over rows from their lanes into the layout of a square matrix, under encryption."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._ckks.backend import Plain
from .._ckks.cipher import Cipher, dot, stack
from .._types import Floats
from .layout import Layout, Product
from .slots import fill, total


def gather_matrix(sums: Iterable[Cipher], plan: Sequence[Product], layout: Layout) -> Cipher:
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
    """The reverse: each row's value, all along its column's lane."""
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
