"""Where a table's numbers sit in ciphertexts, and how their cross-products are summed.

A ciphertext is cut into `lanes` equal runs of slots. It holds one *group* of `lanes` adjacent columns, one
to a lane, for one *block* of rows. Two blocks make a *chunk*, the unit that is sent and given to a worker.
Padding is zero, so it adds nothing to any sum. One number for each row, such as a prediction, takes one lane
for each block, so its slots are simply the rows in order.

A square matrix has each row in `width` adjacent slots, in the lane of that row's column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from .._types import Complexes, Floats, Ints
from .backend import Backend, Parameters, Raw
from .cipher import Cipher, pack_pair

_MOST_SUMS = 1500  # a worker keeps every running sum in memory, at 0.4 MB each
# Rough costs in the kernel's multiplications, at ring 8,192.
_ROTATION = 15
_ENCRYPTION = 170  # of a group's two blocks
_FINISHING = 110  # a sum that is relinearised by each worker, sent and decrypted
_GATHERING = 500  # one that is instead moved into a matrix
GRADIENTS_PER_HESSIAN = 4  # of a logistic fit, as counted on Adult
_BLOCKS_AT_ONCE = 8  # the kernel reads and writes each sum once for so many


class Product(NamedTuple):
    """Two groups, each rotated by some lanes, multiplied and summed over all blocks."""

    left: int
    left_shift: int
    right: int
    right_shift: int


@dataclass(frozen=True)
class Layout:
    rows: int
    columns: int
    slots: int
    lanes: int

    @property
    def lane_size(self) -> int:
        return self.slots // self.lanes

    @property
    def groups(self) -> int:
        return -(-self.columns // self.lanes)

    @property
    def chunks(self) -> int:
        return -(-self.rows // (2 * self.lane_size))

    @property
    def row_parts(self) -> int:
        """The count of ciphertexts that one number for each row takes."""
        return -(-2 * self.chunks // self.lanes)

    @property
    def width(self) -> int:
        return 1 << (self.columns - 1).bit_length()

    @property
    def matrix_parts(self) -> int:
        return -(-self.groups * self.width // self.lane_size)

    @cached_property
    def cells(self) -> Ints:
        """The slot of each entry of a square matrix, counted through all the matrix's parts."""
        group, lane = np.divmod(np.arange(self.columns), self.lanes)
        part, offset = np.divmod(group * self.width, self.lane_size)
        return np.asarray(np.add.outer(part * self.slots + lane * self.lane_size + offset, np.arange(self.columns)))

    def pack_matrix(self, matrix: Floats) -> Floats:
        packed = np.zeros(self.matrix_parts * self.slots)
        packed[self.cells] = matrix
        return packed.reshape(-1, self.slots)

    def pack_vector(self, values: Floats) -> Floats:
        """One number for each column, repeated all along that column's row of a matrix."""
        return np.repeat(self.pack_matrix(values[:, None])[:, :: self.width], self.width, axis=1)

    def pack_rows(self, values: Floats) -> Floats:
        """One number for each row."""
        return np.pad(values, (0, self.row_parts * self.slots - self.rows)).reshape(-1, self.slots)

    def pack_coefficients(self, values: Floats) -> Floats:
        """One number for each column, repeated along that column's lane."""
        padded = np.pad(values, (0, self.groups * self.lanes - self.columns))
        return np.repeat(padded, self.lane_size).reshape(self.groups, self.slots)

    @property
    def giant_step(self) -> int:
        """The step that gives every offset in few rotations. Left factors shift by less, right ones by multiples."""
        return 1 << (self.lanes.bit_length() - 1) // 2

    def chunk_rows(self, chunk: int) -> slice:
        return slice(2 * self.lane_size * chunk, 2 * self.lane_size * (chunk + 1))

    def pack(self, rows: Floats) -> Floats:
        """A chunk's rows as slot vectors: the first block's groups, then the second's."""
        padded = np.zeros((2 * self.lane_size, self.groups * self.lanes))
        padded[: len(rows), : self.columns] = rows
        return padded.reshape(2, self.lane_size, -1).transpose(0, 2, 1).reshape(-1, self.slots)

    def pairs(self, key: Product) -> list[tuple[int, int]]:
        """The two columns that meet in each lane of a product."""
        lanes = self.lanes
        return [
            (
                key.left * lanes + (lane + key.left_shift) % lanes,
                key.right * lanes + (lane + key.right_shift) % lanes,
            )
            for lane in range(lanes)
        ]

    def plan(self, sources: Sequence[int]) -> list[Product]:
        """The products that give every cross-product of the columns.

        Columns with the same source are levels of one feature. They never meet in a row, so their
        cross-product is known to be zero and is skipped.
        """
        every_pair = combinations_with_replacement(range(self.columns), 2)
        missing = {(a, b) for a, b in every_pair if a == b or sources[a] != sources[b]}
        plan = []
        shifts = list(product(range(self.giant_step), range(0, self.lanes, self.giant_step)))
        for left, right in combinations_with_replacement(range(self.groups), 2):
            for left_shift, right_shift in shifts:
                key = Product(left, left_shift, right, right_shift)
                if found := missing.intersection((min(pair), max(pair)) for pair in self.pairs(key)):
                    missing -= found
                    plan.append(key)
        return plan

    @property
    def sums(self) -> int:
        """The most products that a plan can hold."""
        return self.groups * (self.groups - 1) // 2 * self.lanes + self.groups * (self.lanes // 2 + 1)

    def work(self, reweighted: bool, inverted: bool) -> float:
        """The cost of one matrix of cross-products, with what comes along, in multiplications."""
        rotations = self.giant_step + self.lanes // self.giant_step - 2
        chunk: float = self.groups * (_ENCRYPTION + _ROTATION * rotations) + self.sums
        if reweighted:
            chunk += GRADIENTS_PER_HESSIAN * 2 * (2.5 * self.groups + _ROTATION * (1 + 2 * self.lanes.bit_length()))
        return self.chunks * chunk + self.sums * (_GATHERING if inverted else _FINISHING)


def powers_below(power_of_two: int) -> list[int]:
    return [1 << bits for bits in range(power_of_two.bit_length() - 1)]


def cheapest(rows: int, columns: int, slots: int, reweighted: bool, inverted: bool) -> Layout:
    """The layout that costs least. More lanes mean fewer sums to finish and send, but more rotations and padding."""
    layouts = [Layout(rows, columns, slots, lanes) for lanes in powers_below(slots)]
    fitting = [layout for layout in layouts if not inverted or layout.width <= layout.lane_size]
    return min(fitting, key=lambda layout: (max(layout.sums, _MOST_SUMS), layout.work(reweighted, inverted)))


@dataclass(frozen=True)
class TableShape:
    """The facts about a pooled table from which both parties derive its layout."""

    parameters: Parameters
    rows: int
    sources: tuple[int, ...]  # for each column; equal for levels of one feature
    reweighted: bool  # whether the rows are kept and summed again with new weights, as a logistic fit needs
    inverted: bool  # whether ML inverts the matrix of sums itself

    @property
    def chunk_parts(self) -> int:
        """A chunk's two blocks share their ciphertexts, where slots are complex."""
        return self.layout.groups * (1 if self.parameters.complex_slots else 2)

    @property
    def rotation_steps(self) -> list[int]:
        """The rotations that need a key. That by 0 stands for conjugation."""
        lane_size = self.layout.lane_size
        steps = [step for step in powers_below(self.layout.slots) if step >= lane_size]
        if self.inverted:
            steps += [sign * step for step in powers_below(lane_size) for sign in (1, -1)]
        return [*steps, 0] if self.parameters.complex_slots else steps

    @cached_property
    def plan(self) -> list[Product]:
        return self.layout.plan(self.sources)

    def pack(self, rows: Floats) -> Floats | Complexes:
        """One chunk. Blocks that ML will part again are halved for that."""
        blocks = self.layout.pack(rows * np.sqrt(self.parameters.gain))
        if not self.parameters.complex_slots:
            return blocks
        return pack_pair(*np.split(blocks / 2 if self.reweighted else blocks, 2))

    @cached_property
    def layout(self) -> Layout:
        return cheapest(self.rows, len(self.sources), self.parameters.slots, self.reweighted, self.inverted)


class RunningSums:
    """Sums of products that stay unfinished until every row is in. They are the inner loop of all training."""

    def __init__(self, backend: Backend, layout: Layout, plan: Sequence[Product]) -> None:
        self._backend, self._layout = backend, layout
        self._plan = [((key.left, key.left_shift), (key.right, key.right_shift)) for key in plan]
        self._sums: list[Raw] = []
        self._waiting: list[list[tuple[Raw, Raw]]] = []

    def add(self, pairs: list[tuple[Raw, Raw]]) -> None:
        """One more product for each sum."""
        self._waiting.append(pairs)
        if len(self._waiting) == _BLOCKS_AT_ONCE:
            self._multiply()

    def _multiply(self) -> None:
        if self._waiting:
            self._sums = self._backend.add_products(self._sums, list(zip(*self._waiting, strict=True)))
            self._waiting = []

    def add_pairs(self, left: Cipher, right: Cipher) -> None:
        """Adds every planned product of two blocks' groups."""
        layout = self._layout
        a = self._shifted(left, 1, layout.giant_step)
        b = self._shifted(right, layout.giant_step, layout.lanes)
        self.add([(a[i], b[j]) for i, j in self._plan])

    def finish(self, count: int) -> list[bytes]:
        """The next `count` sums."""
        self._multiply()
        done, self._sums = self._sums[:count], self._sums[count:]
        return [self._backend.dump(self._backend.finish(product)) for product in done]

    def _shifted(self, block: Cipher, step: int, end: int) -> dict[tuple[int, int], Raw]:
        """The block's groups, rotated by each shift of lanes, and keyed by group and shift."""
        factors: dict[tuple[int, int], Raw] = {}
        for shift in range(0, end, step):
            block = block.rotate(step * self._layout.lane_size) if shift else block
            factors |= {(group, shift): raw for group, raw in enumerate(block.parts)}
        return factors
