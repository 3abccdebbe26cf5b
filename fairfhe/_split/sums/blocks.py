"""Rows in blocks, each of which belongs to one worker."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Concatenate, ParamSpec, TypeVar

from ..._algebra.crew import Crew
from ..._algebra.worker import WorkerShare
from ..._ckks.cipher import Cipher, Engine, stack

S = TypeVar("S", bound=WorkerShare)
P = ParamSpec("P")
Finishing = Sequence["Future[list[bytes]]"]  # each worker's part of some sums

_CALLS_AHEAD = 4  # for each worker; it bounds the rows in transit


class Blocks:
    def __init__(self, crew: Crew, engine: Engine, rows: int, size: int) -> None:
        self._crew, self._engine, self._size = crew, engine, size
        self.numbers = range(-(-rows // size))
        self._workers = range(min(crew.size, len(self.numbers)))
        self._open: deque[Future[None]] = deque()

    def rows_of(self, block: int) -> slice:
        return slice(block * self._size, (block + 1) * self._size)

    def call(
        self, method: Callable[Concatenate[S, int, P], None], block: int, /, *arguments: P.args, **named: P.kwargs
    ) -> None:
        """Calls the method on the worker that has the block."""
        self._track(self._crew.submit(block % self._crew.size, method, block, *arguments, **named))

    def begin(self, method: Callable[Concatenate[S, P], None], /, *arguments: P.args, **named: P.kwargs) -> None:
        """Calls the method on every worker that has a block."""
        for worker in self._workers:
            self._track(self._crew.submit(worker, method, *arguments, **named))

    def finish(self, method: Callable[[S], list[bytes]]) -> Finishing:
        return [self._crew.submit(worker, method) for worker in self._workers]

    def added(self, finishing: Finishing) -> Cipher:
        """The sums over all workers' blocks."""
        dumps = [self._crew.result(call) for call in finishing]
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
        folding = [self._crew.submit(turn % len(self._workers), fold, *each) for turn, each in enumerate(parts)]
        return stack([self.added([call]) for call in folding])

    def _track(self, call: "Future[None]") -> None:
        self._open.append(call)
        if len(self._open) > _CALLS_AHEAD * len(self._workers):
            self._crew.result(self._open.popleft())
