"""What a worker runs, and the calls that it takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from .._ckks.backend import Backend, open_backend
from .._ckks.cipher import Engine
from .._ckks.parameters import Parameters
from .._errors import PeerError

R = TypeVar("R", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])


class Effect(Enum):
    """What a call leaves behind in its worker. A crew that loses a worker replays the calls that still matter."""

    OPENS = auto()  # makes the worker's share anew
    KEEPS = auto()  # something that lasts for the whole audit
    RESTARTS_SUMS = auto()  # after which earlier sums no longer matter
    CHANGES_SUMS = auto()
    NONE = auto()


_EFFECTS: dict[Callable[..., Any], Effect] = {}


def effect(kind: Effect) -> Callable[[F], F]:
    """Makes a share's method callable through a crew."""

    def declare(method: F) -> F:
        _EFFECTS[method] = kind
        return method

    return declare


@dataclass(frozen=True)
class Call(Generic[R]):
    function: Callable[..., R]  # a method of the share, or its class
    arguments: tuple[object, ...]

    @property
    def effect(self) -> Effect:
        return Effect.OPENS if isinstance(self.function, type) else _EFFECTS[self.function]


class WorkerShare:
    """One worker's part of the ciphertexts, with the public keys. Ciphertexts come and go as bytes."""

    def __init__(self, parameters: Parameters, backend: Backend | None = None) -> None:
        self._engine = Engine(backend or open_backend(parameters))

    @effect(Effect.KEEPS)
    def load_key(self, name: str, pieces: Sequence[bytes]) -> None:
        self._engine.backend.load_key(name, pieces)


class CallRunner:
    """The holder of a worker's current share, which passes calls on to it."""

    def __init__(self) -> None:
        self._share: object = None

    def run(self, call: Call[object]) -> object:
        try:
            if call.effect is Effect.OPENS:
                self._share = call.function(*call.arguments)
                return None
            return call.function(self._share, *call.arguments)
        except OSError as error:
            raise PeerError(f"A worker cannot use its temporary folder: {error.strerror}.") from error
