"""One party's end of a conversation, over any wire that carries frames."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

from .._errors import InputError, PeerError
from . import frames
from .messages import Batch, Failure, Message, Terminate

PIECE_BYTES = 16 << 20

M = TypeVar("M", bound=Message)


class Wire(Protocol):
    """Sending and receiving raise PeerError once the other party is gone."""

    def has_frame(self) -> bool: ...

    def send(self, frame: bytes) -> None: ...

    def receive(self) -> bytes | memoryview: ...


class Terminated(PeerError):
    """Comp ended the audit."""


class Link:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._sent = self._received = 0
        self._spoke_last = False
        self.bytes_sent = self.bytes_received = self.round_trips = 0
        self.has_message = wire.has_frame

    def send(self, message: Message) -> None:
        frame = frames.encode(message, self._sent)
        self._sent += 1
        self._spoke_last = True
        self.bytes_sent += len(frame)
        self._wire.send(frame)

    def receive(self, *expected: type[M]) -> M:
        """The next message, which must be of a type whose turn it is."""
        self.round_trips += self._spoke_last
        self._spoke_last = False
        frame = self._wire.receive()
        self.bytes_received += len(frame)
        message = frames.decode(frame, self._received)
        self._received += 1
        if isinstance(message, expected):
            return message
        if isinstance(message, Failure):
            raise (InputError if message.bad_input else PeerError)(f"ML stopped: {message.reason}")
        if isinstance(message, Terminate):
            raise Terminated("The other party ended the audit.")
        wanted = " or ".join(kind.__name__ for kind in expected)
        raise PeerError(f"The other party sent {type(message).__name__} out of turn; {wanted} was due.")

    def send_parts(self, kind: type[Batch], parts: Iterable[bytes]) -> None:
        for piece in pieces(parts):
            self.send(kind(parts=piece))

    def receive_parts(self, kind: type[Batch], count: int) -> Iterator[bytes]:
        return gather(lambda: self.receive(kind), count)


def gather(receive: Callable[[], Batch], count: int) -> Iterator[bytes]:
    """Exactly `count` ciphertexts, from as many messages as they take."""
    while count:
        parts = receive().parts
        if len(parts) > count:
            raise PeerError("The other party sent more ciphertexts than were due.")
        count -= len(parts)
        yield from parts


def pieces(parts: Iterable[bytes]) -> Iterator[tuple[bytes, ...]]:
    """Runs of ciphertexts that each fit a frame."""
    piece: list[bytes] = []
    size = 0
    for part in parts:
        if piece and size + len(part) > PIECE_BYTES:
            yield tuple(piece)
            piece, size = [], 0
        piece.append(part)
        size += len(part)
    if piece:
        yield tuple(piece)
