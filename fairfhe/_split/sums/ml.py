"""ML's plain vectors times Comp's encrypted columns, summed over the crew and sent to Comp."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from ..._algebra.crew import Crew
from ..._ckks.cipher import Engine
from ..._protocol import messages as m
from ..._protocol.link import Link
from ..._types import Floats
from ..privacy.concealing import concealed
from .blocks import Blocks, Finishing
from .packing import for_sums
from .share import ColumnShare

Vectors = Floats | sparse.csr_array  # a row for each person
Product = tuple[Vectors, Sequence[int]]  # W, and those of Comp's columns C for which WᵀC is wanted


class SumServer:
    def __init__(self, link: Link, crew: Crew, engine: Engine) -> None:
        self._link, self._crew, self._engine = link, crew, engine
        self._packing = for_sums(engine.parameters)
        self._by_rows: dict[int, Blocks] = {}  # training rows and test rows differ in number

    def _blocks(self, rows: int) -> Blocks:
        if rows not in self._by_rows:
            self._by_rows[rows] = Blocks(self._crew, self._engine, rows, self._packing.slots)
        return self._by_rows[rows]

    def keep(self, request: m.SensitiveColumn) -> None:
        blocks = self._blocks(request.rows)
        for part in request.parts:
            blocks.call(ColumnShare.keep_column, blocks.next_of(request.column), request.column, part)
        self._link.send(m.Ready())

    def send(self, products: Iterable[Product]) -> None:
        """For each, the lengths of W's columns, and WᵀC over those. Length 1 keeps a total within the modulus."""
        due: deque[m.Lengths | tuple[Blocks, Finishing]] = deque()  # the workers stay a little ahead of the link
        for vectors, columns in products:
            blocks = self._blocks(vectors.shape[0])
            lengths = _lengths(vectors, blocks)
            due.append(m.Lengths(values=tuple(lengths.tolist())))
            divisors = np.where(lengths > 0, lengths, 1)
            for bundle in self._packing.bundles(len(lengths)) if columns else ():
                own = slice(bundle.start, bundle.stop)
                blocks.begin(ColumnShare.begin_totals, len(bundle), columns)
                for block in blocks.numbers:
                    unit = _dense(vectors[blocks.rows_of(block), own]) / divisors[own]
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


def _dense(vectors: Vectors) -> Floats:
    return np.asarray(vectors.toarray() if isinstance(vectors, sparse.csr_array) else vectors, dtype=np.float64)


def _lengths(vectors: Vectors, blocks: Blocks) -> Floats:
    lengths = np.zeros(vectors.shape[1])
    for block in blocks.numbers:
        rows = _dense(vectors[blocks.rows_of(block)])
        largest = np.abs(rows).max(axis=0).clip(np.finfo(float).tiny)  # squares alone could overflow
        lengths = np.hypot(lengths, largest * np.linalg.norm(rows / largest, axis=0))
    return lengths
