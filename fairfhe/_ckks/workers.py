"""The pool of workers among which ML divides its rows: the calls that they take, and what they keep."""

import tempfile
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import IO, Any, Concatenate, Generic, ParamSpec, TypeVar

from .._errors import PeerError
from .backend import Backend, Parameters, open_backend
from .cipher import Engine

DEFAULT_MEMORY = 4 * 10**9

T = TypeVar("T")
R = TypeVar("R", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound="Shard")
P = ParamSpec("P")


class Budget:
    """An allowance of memory in bytes, which several stores may share."""

    def __init__(self, room: int) -> None:
        self._room = room

    def grants(self, size: int) -> bool:
        if size > self._room:
            return False
        self._room -= size
        return True


class Store(Generic[T]):
    """What a worker keeps of the rows: in memory up to a budget, and on disk beyond it."""

    def __init__(self, parse: Callable[[Sequence[bytes]], T], budget: Budget) -> None:
        self._parse, self._budget = parse, budget
        self._held: dict[Hashable, T] = {}
        self._spilled: dict[Hashable, tuple[int, list[int]]] = {}  # offset, and the size of each part

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - nameless, so it vanishes however the process ends
        weakref.finalize(self, file.close)
        return file

    def put(self, key: Hashable, parts: Sequence[bytes]) -> None:
        parsed, sizes = self._parse(parts), [len(part) for part in parts]
        if self._budget.grants(sum(sizes)):
            self._held[key] = parsed
        else:
            self._spilled[key] = self._file.seek(0, 2), sizes
            self._file.writelines(parts)
            self._file.flush()

    def __getitem__(self, key: Hashable) -> T:
        if key in self._held:
            return self._held[key]
        offset, sizes = self._spilled[key]
        self._file.seek(offset)
        return self._parse([self._file.read(size) for size in sizes])


class Effect(Enum):
    """What a call leaves behind in its worker. A pool that loses a worker replays the calls that still matter."""

    OPENS = auto()  # makes the worker's shard anew
    KEEPS = auto()  # something that lasts for the whole audit
    RESTARTS_SUMS = auto()  # after which earlier sums no longer matter
    CHANGES_SUMS = auto()
    NONE = auto()


_EFFECTS: dict[Callable[..., Any], Effect] = {}


def effect(kind: Effect) -> Callable[[F], F]:
    """Makes a shard's method callable through a pool."""

    def declare(method: F) -> F:
        _EFFECTS[method] = kind
        return method

    return declare


@dataclass(frozen=True)
class Call(Generic[R]):
    function: Callable[..., R]  # a method of the shard, or its class
    arguments: tuple[object, ...]

    @property
    def effect(self) -> Effect:
        return Effect.OPENS if isinstance(self.function, type) else _EFFECTS[self.function]


class Shard:
    """One worker's part of the ciphertexts, with the public keys. Ciphertexts come and go as bytes."""

    def __init__(self, parameters: Parameters, backend: Backend | None = None) -> None:
        self._engine = Engine(backend or open_backend(parameters))

    @effect(Effect.KEEPS)
    def load_key(self, name: str, pieces: Sequence[bytes]) -> None:
        self._engine.backend.load_key(name, pieces)


class CallRunner:
    """The holder of a worker's current shard, which passes calls on to it."""

    def __init__(self) -> None:
        self._shard: object = None

    def run(self, call: Call[object]) -> object:
        try:
            if call.effect is Effect.OPENS:
                self._shard = call.function(*call.arguments)
                return None
            return call.function(self._shard, *call.arguments)
        except OSError as error:
            raise PeerError(f"A worker cannot use its temporary folder: {error.strerror}.") from error


class WorkerPool(ABC):
    """ML's workers, each of which runs its calls in the order given."""

    size: int

    def __init__(self, memory: int = DEFAULT_MEMORY) -> None:
        """`memory` is how many bytes of rows the workers together may hold."""
        self.memory = memory
        self.check_peer: Callable[[], None] = lambda: None

    @abstractmethod
    def _submit(self, worker: int, call: Call[object]) -> "Future[Any]": ...

    def submit(
        self, worker: int, method: Callable[Concatenate[S, P], T], /, *arguments: P.args, **_: P.kwargs
    ) -> "Future[T]":
        """Calls a method of that worker's shard. Arguments go by position."""
        return self._submit(worker, Call(method, arguments))

    def cpu_seconds(self) -> float:
        """The processor time that ML and its workers have used so far."""
        return time.process_time()

    def assemble(self) -> None:  # noqa: B027 - most pools are whole from the start
        """Settles `size`. It comes before `open`."""

    def open(self, kind: Callable[P, Shard], /, *arguments: P.args, **_: P.kwargs) -> None:
        """Gives each worker a new shard of this class."""
        self._run_everywhere(Call(kind, arguments))

    def for_plain_rows(self) -> "WorkerPool":
        """The pool that may see ML's own rows unencrypted, as split data needs. It is closed with this one."""
        return self

    def check_workers(self) -> None:  # noqa: B027 - not every pool has to look
        """Raises PeerError if a worker will never answer."""

    def close(self) -> None:  # noqa: B027 - not every pool holds something
        """Lets the workers go."""

    def everyone(self, method: Callable[Concatenate[S, P], None], /, *arguments: P.args, **_: P.kwargs) -> None:
        self._run_everywhere(Call(method, arguments))

    def _run_everywhere(self, call: Call[object]) -> None:
        for submitted in [self._submit(worker, call) for worker in range(self.size)]:
            self.result(submitted)

    def first_done(self, calls: Collection["Future[T]"]) -> "Future[T]":
        self.check_peer()
        while not (done := wait(calls, timeout=1, return_when=FIRST_COMPLETED).done):
            self.check_peer()
            self.check_workers()
        return next(iter(done))

    def result(self, call: "Future[T]") -> T:
        return self.first_done([call]).result()


class InlinePool(WorkerPool):
    """A pool that does each call at once, in this process."""

    def __init__(self, size: int = 1, memory: int = DEFAULT_MEMORY) -> None:
        super().__init__(memory)
        self.size = size
        self._runners = [CallRunner() for _ in range(size)]

    def _submit(self, worker: int, call: Call[object]) -> "Future[Any]":
        done: Future[object] = Future()
        done.set_result(self._runners[worker].run(call))
        return done
