"""ML's plain vectors times Comp's encrypted columns, summed over the workers and sent to Comp."""

import math
import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from itertools import chain, cycle, pairwise
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np
from scipy.special import ndtri

from .._ckks.backend import Parameters
from .._ckks.cipher import Cipher, Engine, stack
from .._ckks.workers import Shard, WorkerPool
from .._errors import PeerError
from .._limits import MAX_TERMS
from .._protocol import messages as m
from .._protocol.link import Link
from .._protocol.questions import Answer, Vectors
from .._protocol.vectors import ColumnSet
from .._stats.blocks import LazyMatrix, Matrix, column_lengths, dense, row_blocks
from .._types import Floats
from .packing import Placement, Stacking, by_sets
from .totals import ColumnShard, Piece

# The flooding noise's standard deviation in a slot, by ring. That leaves 8e-12 of a cosine, which is a coefficient, and
# 2e-10 of an entry of a Hessian, which is a mean of slots. Much more would refuse fits with nearly collinear terms.
_FLOOD = {8192: 5e-10, 16384: 1.2e-6}
S = TypeVar("S", bound=Shard)
P = ParamSpec("P")
Finishing = Sequence["Future[list[bytes]]"]  # each worker's part of some sums
_CALLS_AHEAD = 4  # for each worker; it bounds the rows in transit
_VECTORS_AT_ONCE = 128
_BLOCKS_IN_RUN = 8  # which go to one worker. The kernel adds up so many products before it writes their sum
_MOST_COPIED_ROWS = 1 << 18  # over all workers, if each is to hold the whole of Comp's columns


def flood_bits(parameters: Parameters) -> int:
    """The size of the flooding noise in a coefficient of the polynomial."""
    return round(math.log2(_FLOOD[parameters.ring] / parameters.slots**0.5) + parameters.prime_bits[1])


def concealed(totals: Cipher) -> list[bytes]:
    """Each part plus a fresh public-key encryption of noise, which re-randomises and floods it at once.

    Without that, a result would be a fixed function of ML's numbers and of randomness that Comp knows.
    """
    engine, parameters = totals.engine, totals.engine.parameters
    fresh = []
    for _ in totals:
        uniform = (np.frombuffer(os.urandom(8 * parameters.slots), np.uint32) + 0.5) / 2**32
        noise = _FLOOD[parameters.ring] * ndtri(uniform).view(np.complex128)
        fresh.append(engine.backend.encrypt_publicly(noise, totals.level))
    return (totals + Cipher(engine, fresh, totals.level)).dump()


class Blocks:
    """Rows in blocks, each of which belongs to one worker: of the whole pool, or of this `team`."""

    def __init__(self, pool: WorkerPool, engine: Engine, rows: int, size: int, team: Sequence[int] = ()) -> None:
        self._pool, self._engine, self._size = pool, engine, size
        self.numbers = range(-(-rows // size))
        self._workers = (team or range(pool.size))[: len(self.numbers)]
        self._open: deque[Future[None]] = deque()

    def rows_of(self, block: int) -> slice:
        return slice(block * self._size, (block + 1) * self._size)

    def call(
        self, method: Callable[Concatenate[S, int, P], None], block: int, /, *arguments: P.args, **named: P.kwargs
    ) -> None:
        """Calls the method on the worker that has the block."""
        self._track(self._pool.submit(self._worker(block), method, block, *arguments, **named))

    def begin(self, method: Callable[Concatenate[S, P], None], /, *arguments: P.args, **named: P.kwargs) -> None:
        """Calls the method on every worker that has a block."""
        for worker in self._workers:
            self._track(self._pool.submit(worker, method, *arguments, **named))

    def finish(self, method: Callable[[S], list[bytes]]) -> Finishing:
        return [self._pool.submit(worker, method) for worker in self._workers]

    def added(self, finishing: Finishing) -> Cipher:
        """The sums over all workers' blocks."""
        dumps = [self._pool.result(call) for call in finishing]
        for call in self._open:
            if call.done():  # as are all that came before. One that failed would leave rows out in silence
                call.result()
        first, *rest = map(self._engine.load, dumps)
        return sum(rest, first)

    def folded(
        self, finishing: Finishing, fold: Callable[[S, bytes, int], list[bytes]], periods: Sequence[int]
    ) -> Cipher:
        """The same for sums that are still in parts. They are added first, so that each is folded only once."""
        parts = zip(self.added(finishing).dump(), periods, strict=True)
        folding = [self._pool.submit(self._worker(turn), fold, *each) for turn, each in enumerate(parts)]
        return stack([self.added([call]) for call in folding])

    def _worker(self, turn: int) -> int:
        return self._workers[turn % len(self._workers)]

    def _track(self, call: "Future[None]") -> None:
        self._open.append(call)
        if len(self._open) > _CALLS_AHEAD * len(self._workers):
            self._pool.result(self._open.popleft())


class _SideBySide:
    """Several sets of vectors as one matrix, which is read a piece at a time."""

    def __init__(self, sets: Sequence[Vectors]) -> None:
        self._matrices = [each.matrix for each in sets]
        self._starts = np.cumsum([0, *(matrix.shape[1] for matrix in self._matrices)]).tolist()
        self.count = self._starts[-1]

    def pieces(self, rows: slice, vectors: range) -> Iterator[Piece]:
        for matrix, (start, end) in zip(self._matrices, pairwise(self._starts), strict=True):
            if start < vectors.stop and vectors.start < end:
                own = slice(max(0, vectors.start - start), min(end, vectors.stop) - start)
                yield matrix.piece(rows, own) if isinstance(matrix, LazyMatrix) else dense(matrix[rows, own])

    def lengths(self) -> Floats:
        return np.concatenate([_lengths(matrix) for matrix in self._matrices])


class _Pass(NamedTuple):
    """One pass over the rows, whose totals the workers are still adding up."""

    blocks: Blocks
    finishing: Finishing


class SumServer:
    """Keeps Comp's columns as they arrive, and answers any number of questions with sums by them."""

    def __init__(self, link: Link, pool: WorkerPool, engine: Engine) -> None:
        self._link, self._pool, self._engine = link, pool, engine
        self._parameters = engine.parameters
        self._arrived: Counter[int] = Counter()  # the blocks of each stack
        self._rows: dict[int, int] = {}  # of each stack
        self._by_rows: dict[int, list[Blocks]] = {}  # a test file has rows of its own

    def _teams(self, rows: int) -> list[Blocks]:
        """The teams of workers, each of which holds all the rows in runs of blocks. They take the passes in turn.

        Every worker in a pass has to merge all its products. So with few rows, each worker is a team by itself.
        """
        if rows not in self._by_rows:
            size, workers = _BLOCKS_IN_RUN * Stacking.of(self._parameters, rows).block, range(self._pool.size)
            teams = [[each] for each in workers] if rows * len(workers) <= _MOST_COPIED_ROWS else [list(workers)]
            self._by_rows[rows] = [Blocks(self._pool, self._engine, rows, size, team) for team in teams]
        return self._by_rows[rows]

    def keep(self, request: m.SensitiveColumn) -> None:
        column, first = request.column, self._arrived[request.column]
        if self._rows.setdefault(column, request.rows) != request.rows:
            raise PeerError("Comp changed the length of a column.")
        self._arrived[column] += len(request.parts)
        if (self._arrived[column] - 1) * Stacking.of(self._parameters, request.rows).block >= request.rows:
            raise PeerError("Comp sent more rows than were matched.")
        for block, part in enumerate(request.parts, first):
            run, place = divmod(block, _BLOCKS_IN_RUN)
            for team in self._teams(request.rows):
                team.call(ColumnShard.keep_stack, run, place, column, part)
        self._link.send(m.Ready())

    def forget(self) -> None:
        self._arrived.clear()
        self._rows.clear()
        self._pool.everyone(ColumnShard.forget_stacks)

    def send(self, answer: Answer, placement: Placement, columns: Mapping[ColumnSet, Sequence[int]]) -> None:
        """The one way out for every answer: its facts, and then the sums of the vectors that Comp has columns for."""
        stacking = Stacking.of(self._parameters, placement.rows)
        stacks = {name: numbers[:: stacking.height] for name, numbers in columns.items()}
        numbers, firsts = list(chain(*columns.values())), list(chain(*stacks.values()))
        are_whole = numbers == [first + place for first in firsts for place in range(stacking.height)]
        if len(numbers) > MAX_TERMS + 1 or not are_whole or any(self._rows.get(j) != placement.rows for j in firsts):
            raise PeerError("Comp named columns that it has not sent for these rows.")
        by_shape = {each.shape: each for each in answer.vectors}
        groups = by_sets(list(by_shape), columns)
        self._link.send(m.Answered(facts=answer.facts, shapes=tuple(chain(*groups.values()))))
        products = (
            (_SideBySide([by_shape[shape] for shape in shapes]), [number for each in met for number in stacks[each]])
            for met, shapes in groups.items()
        )
        self._send_sums(products, placement, stacking)

    def _send_sums(
        self, products: Iterable[tuple[_SideBySide, Sequence[int]]], placement: Placement, stacking: Stacking
    ) -> None:
        """Sends the vectors' lengths, and their sums at length 1, which keeps a total within the modulus."""
        due: deque[m.Lengths | _Pass] = deque()  # the workers stay a little ahead of the link
        teams = self._teams(placement.rows)
        turns = cycle(teams)
        for vectors, stacks in products:
            lengths = vectors.lengths()
            due.append(m.Lengths(values=tuple(lengths.tolist())))
            divisors = np.where(lengths > 0, lengths, 1)
            for some in stacking.passes(vectors.count, len(stacks) * stacking.height):
                runs = next(turns)
                runs.begin(ColumnShard.begin_totals, stacking, divisors[some], stacks)
                for run in runs.numbers:
                    named = runs.rows_of(run)
                    pieces = list(vectors.pieces(placement.own(named), some))
                    runs.call(ColumnShard.add_to_totals, run, pieces, placement.used[named])
                due.append(_Pass(runs, runs.finish(ColumnShard.finish_totals)))
                while sum(isinstance(each, _Pass) for each in due) > len(teams):
                    self._send_one(due.popleft())
        for each in due:
            self._send_one(each)

    def _send_one(self, due: m.Lengths | _Pass) -> None:
        if isinstance(due, m.Lengths):
            self._link.send(due)
        else:
            self._link.send_parts(m.Sums, concealed(due.blocks.added(due.finishing)))


def count_sums(answer: Answer, columns: Mapping[ColumnSet, Sequence[int]]) -> int:
    """How many sums the answer gives Comp. The last column of a set is its check, which tells nothing new."""
    return sum(
        each.shape.count * (len(columns[met]) - 1)
        for each in answer.vectors
        for met in each.name.meets
        if met in columns
    )


def _lengths(matrix: Matrix | LazyMatrix) -> Floats:
    if isinstance(matrix, LazyMatrix):
        return matrix.lengths()
    lengths = np.zeros(matrix.shape[1])
    for some in row_blocks(len(lengths), _VECTORS_AT_ONCE):
        for rows in row_blocks(matrix.shape[0]):
            lengths[some] = np.hypot(lengths[some], column_lengths(dense(matrix[rows, some])))
    return lengths
