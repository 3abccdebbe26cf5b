"""The workers that share ML's rows."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Concatenate, ParamSpec, TypeVar

from .worker import Call, CallRunner, WorkerShare

DEFAULT_MEMORY = 4 * 10**9

S = TypeVar("S", bound=WorkerShare)
P = ParamSpec("P")
R = TypeVar("R")


class Crew(ABC):
    """Each worker runs its calls in the order given."""

    size: int

    def __init__(self, memory: int = DEFAULT_MEMORY) -> None:
        """`memory` is how many bytes of rows the workers together may hold."""
        self.memory = memory
        self.check_peer: Callable[[], None] = lambda: None

    @abstractmethod
    def _submit(self, worker: int, call: Call[object]) -> "Future[Any]": ...

    def submit(
        self, worker: int, method: Callable[Concatenate[S, P], R], /, *arguments: P.args, **_: P.kwargs
    ) -> "Future[R]":
        """Calls a method of that worker's share. Arguments go by position."""
        return self._submit(worker, Call(method, arguments))

    def cpu_seconds(self) -> float:
        """The processor time that ML and its workers have used so far."""
        return time.process_time()

    def assemble(self) -> None:  # noqa: B027 - most crews are whole from the start
        """Settles `size`. It comes before `open`."""

    def open(self, kind: Callable[P, WorkerShare], /, *arguments: P.args, **_: P.kwargs) -> None:
        """Gives each worker a new share of this class."""
        self._wait_for([self._submit(worker, Call(kind, arguments)) for worker in range(self.size)])

    def for_plain_rows(self) -> "Crew":
        """The crew that may see ML's own rows unencrypted, as split data needs. It is closed with this one."""
        return self

    def check_workers(self) -> None:  # noqa: B027 - not every crew has to look
        """Raises PeerError if a worker will never answer."""

    def close(self) -> None:  # noqa: B027 - not every crew holds something
        """Lets the workers go."""

    def everyone(self, method: Callable[Concatenate[S, P], None], /, *arguments: P.args, **_: P.kwargs) -> None:
        self._wait_for([self._submit(worker, Call(method, arguments)) for worker in range(self.size)])

    def _wait_for(self, calls: Sequence["Future[None]"]) -> None:
        for call in calls:
            self.result(call)

    def first_done(self, calls: Collection["Future[R]"]) -> "Future[R]":
        self.check_peer()
        while not (done := wait(calls, timeout=1, return_when=FIRST_COMPLETED).done):
            self.check_peer()
            self.check_workers()
        return next(iter(done))

    def result(self, call: "Future[R]") -> R:
        return self.first_done([call]).result()


class InlineCrew(Crew):
    """A crew that does each call at once, in this process."""

    def __init__(self, size: int = 1, memory: int = DEFAULT_MEMORY) -> None:
        super().__init__(memory)
        self.size = size
        self._runners = [CallRunner() for _ in range(size)]

    def _submit(self, worker: int, call: Call[object]) -> "Future[Any]":
        done: Future[object] = Future()
        done.set_result(self._runners[worker].run(call))
        return done
