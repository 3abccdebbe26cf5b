"""The workers that hold ML's shards."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from .._errors import PeerError
from .._protocol.messages import Job
from .shard import Shard

DEFAULT_MEMORY = 4 * 10**9


class Desk:
    """What a worker runs: it keeps the current job's shard and passes calls on to it."""

    def __init__(self, shard: Shard | None = None) -> None:
        self._shard = shard

    def call(self, method: str, arguments: Sequence[Any]) -> Any:
        try:
            if method == "open":
                self._shard = Shard(*arguments)
                return None
            return getattr(self._shard, method)(*arguments)
        except OSError as error:
            raise PeerError(f"A worker cannot use its temporary folder: {error.strerror}.") from error


class Crew(ABC):
    """Each worker runs its calls in the order given."""

    size: int

    def __init__(self, memory: int = DEFAULT_MEMORY) -> None:
        """`memory` is how many bytes of rows the workers together may hold."""
        self.memory = memory
        self.check_peer: Callable[[], None] = lambda: None

    @abstractmethod
    def submit(self, worker: int, method: str, *arguments: Any) -> "Future[Any]": ...

    def cpu_seconds(self) -> float:
        """Processor time that ML and its workers have used so far."""
        return time.process_time()

    def open(self, job: Job) -> None:
        self.everyone("open", job, self.memory // self.size)

    def for_plain_rows(self) -> "Crew":
        """The crew that may see ML's own rows unencrypted, as split data needs. It is closed with this one."""
        return self

    def check_workers(self) -> None:  # noqa: B027 - not every crew has to look
        """Raises PeerError if a worker will never answer."""

    def close(self) -> None:  # noqa: B027 - not every crew holds something
        """Lets the workers go."""

    def everyone(self, method: str, *arguments: Any) -> list[Any]:
        return [self.result(call) for call in [self.submit(w, method, *arguments) for w in range(self.size)]]

    def first_done(self, calls: Collection["Future[Any]"]) -> "Future[Any]":
        self.check_peer()
        while not (done := wait(calls, timeout=1, return_when=FIRST_COMPLETED).done):
            self.check_peer()
            self.check_workers()
        return next(iter(done))

    def result(self, call: "Future[Any]") -> Any:
        return self.first_done([call]).result()


class InlineCrew(Crew):
    """Does each call at once, in this process."""

    def __init__(self, shards: Sequence[Shard | None]) -> None:
        super().__init__()
        self.size, self._desks = len(shards), [Desk(shard) for shard in shards]

    def submit(self, worker: int, method: str, *arguments: Any) -> "Future[Any]":
        call: Future[Any] = Future()
        call.set_result(self._desks[worker].call(method, arguments))
        return call
