"""ML's plain vectors times Comp's encrypted columns, summed over the crew and sent to Comp."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from ..._algebra.crew import Crew
from ..._ckks.cipher import Engine
from ..._protocol import messages as m
from ..._protocol.link import Link
from ..._sums.vectors import Answer, Vectors, dense
from ..._types import Floats
from ..privacy.concealing import concealed
from ..privacy.guard import Guard
from .blocks import Blocks, Finishing
from .packing import by_columns, for_sums
from .share import ColumnShare

_VECTORS_AT_ONCE = 128


class _SideBySide:
    """Several sets of vectors as one matrix, which is read a piece at a time."""

    def __init__(self, sets: Sequence[Vectors]) -> None:
        self._matrices = [each.matrix for each in sets]
        self._starts = np.cumsum([0, *(matrix.shape[1] for matrix in self._matrices)]).tolist()
        self.rows, self.count = self._matrices[0].shape[0], self._starts[-1]

    def piece(self, rows: slice, vectors: range) -> Floats:
        pieces = []
        for matrix, (start, end) in zip(self._matrices, pairwise(self._starts), strict=True):
            if start < vectors.stop and vectors.start < end:
                pieces.append(dense(matrix[rows, max(0, vectors.start - start) : min(end, vectors.stop) - start]))
        return np.hstack(pieces)


class SumServer:
    def __init__(self, link: Link, crew: Crew, engine: Engine, guard: Guard) -> None:
        self._link, self._crew, self._engine, self._guard = link, crew, engine, guard
        self._columns: set[int] = set()
        self._packing = for_sums(engine.parameters)
        self._by_rows: dict[int, Blocks] = {}  # training rows and test rows differ in number

    def _blocks(self, rows: int) -> Blocks:
        if rows not in self._by_rows:
            self._by_rows[rows] = Blocks(self._crew, self._engine, rows, self._packing.slots)
        return self._by_rows[rows]

    def keep(self, request: m.SensitiveColumn) -> None:
        if request.column not in self._columns:
            self._columns.add(request.column)
            self._guard.take_columns(1)
        blocks = self._blocks(request.rows)
        for part in request.parts:
            blocks.call(ColumnShare.keep_column, blocks.next_of(request.column), request.column, part)
        self._link.send(m.Ready())

    def send(self, answer: Answer, columns: Mapping[str, tuple[int, ...]]) -> None:
        """The one way out for every answer: its facts, and then the sums of the vectors that Comp has columns for."""
        wanted = {each.shape: each for each in answer.vectors if each.against in columns}
        # The last column of a set is its check, which tells nothing new.
        self._guard.release(sum(shape.count * max(1, len(columns[shape.against]) - 1) for shape in wanted), answer.rows)
        self._link.send(m.Answered(facts=answer.facts, shapes=tuple(wanted)))
        groups = by_columns(list(wanted), columns)
        self._send_sums((_SideBySide([wanted[shape] for shape in each]), columns[each[0].against]) for each in groups)

    def _send_sums(self, products: Iterable[tuple[_SideBySide, Sequence[int]]]) -> None:
        """Sends the vectors' lengths, and their sums at length 1, which keeps a total within the modulus."""
        due: deque[m.Lengths | tuple[Blocks, Finishing]] = deque()  # the workers stay a little ahead of the link
        for vectors, columns in products:
            blocks = self._blocks(vectors.rows)
            lengths = _lengths(vectors, blocks)
            due.append(m.Lengths(values=tuple(lengths.tolist())))
            divisors = np.where(lengths > 0, lengths, 1)
            for bundle in self._packing.bundles(len(lengths)):
                blocks.begin(ColumnShare.begin_totals, len(bundle), columns)
                for block in blocks.numbers:
                    unit = vectors.piece(blocks.rows_of(block), bundle) / divisors[bundle]
                    blocks.call(ColumnShare.add_to_totals, block, unit)
                due.append((blocks, blocks.finish(ColumnShare.finish_totals)))
                while len(due) > 2:
                    self._send_one(due.popleft())
        for each in due:
            self._send_one(each)

    def _send_one(self, due: m.Lengths | tuple[Blocks, Finishing]) -> None:
        if isinstance(due, m.Lengths):
            self._link.send(due)
        else:
            blocks, finishing = due
            self._link.send_parts(m.Sums, concealed(blocks.added(finishing)))


def _lengths(vectors: _SideBySide, blocks: Blocks) -> Floats:
    lengths = np.zeros(vectors.count)
    for start in range(0, vectors.count, _VECTORS_AT_ONCE):
        some = range(start, min(vectors.count, start + _VECTORS_AT_ONCE))
        for block in blocks.numbers:
            rows = vectors.piece(blocks.rows_of(block), some)
            largest = np.abs(rows).max(axis=0).clip(np.finfo(float).tiny)  # squares alone could overflow
            lengths[some] = np.hypot(lengths[some], largest * np.linalg.norm(rows / largest, axis=0))
    return lengths
