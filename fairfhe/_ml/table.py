"""The encrypted table as ML sees it: sums over rows, spread over the crew."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from .._ckks.cipher import Cipher, Engine
from .._protocol.layout import Product
from .._protocol.messages import Job
from .crew import Crew

_SUMS_PER_CALL = 64


class EncryptedTable:
    def __init__(self, job: Job, engine: Engine, crew: Crew) -> None:
        self._job, self._engine, self._crew = job, engine, crew
        self._busy: dict[Future[Any], int] = {}
        self._plan = job.layout.plan(range(len(job.names)), job.sources)
        crew.everyone("begin_sums", self._plan)

    def _add(self, parts: Sequence[bytes]) -> None:
        """Gives a chunk to the first free worker; waits while there is none."""
        if len(self._busy) == self._crew.size:
            done = self._crew.first_done(self._busy)
            done.result()
            del self._busy[done]
        worker = min(set(range(self._crew.size)) - set(self._busy.values()))
        self._busy[self._crew.submit(worker, "add_rows", parts)] = worker

    def _cross_products(self) -> Iterator[Cipher]:
        """XᵀX over all columns, in the order of the layout's plan, a few products at a time."""
        return self._finish_sums(self._plan)

    def _finish_sums(self, plan: Sequence[Product]) -> Iterator[Cipher]:
        crew = self._crew
        turns = [
            [crew.submit(worker, "finish_sums", _SUMS_PER_CALL) for worker in range(crew.size)]
            for _ in range(0, len(plan), _SUMS_PER_CALL)
        ]
        while self._busy:
            crew.result(self._busy.popitem()[0])
        while turns:
            first, *rest = (self._engine.load(parts) for parts in map(crew.result, turns.pop(0)) if parts)
            yield sum(rest, first)
