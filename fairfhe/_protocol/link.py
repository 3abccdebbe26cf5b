"""One party's end of a conversation, over any wire that carries frames.

A frame is a CRC-32, and then msgpack's [version, sequence number, type, fields].
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

import msgpack

from .._errors import InputError, PeerError
from .._notes import RefusedByMl
from .messages import TYPES, Batch, Declined, Failure, Message, Terminate
from .tally import Tally
from .transitions import TRANSITIONS, Party, State, legal

VERSION = 15
MAX_FRAME = 64 << 20
PIECE_BYTES = 16 << 20
MOST_ITEMS = 1 << 14  # in one list, for which msgpack makes room before it reads them
_LIMITS = {"max_array_len": MOST_ITEMS, "max_map_len": MOST_ITEMS, "max_str_len": 1 << 20, "max_ext_len": 0}


M = TypeVar("M", bound=Message)


class Wire(Protocol):
    """A carrier of frames. Sending and receiving raise PeerError once the other party is gone."""

    def has_frame(self) -> bool: ...

    def send(self, frame: bytes) -> None: ...

    def receive(self) -> bytes | memoryview: ...


class Terminated(PeerError):
    """Comp ended the job while ML was waiting for something else."""


class FailedOnce(PeerError):
    """ML failed at one of several reviews, and can go on with the next."""


class FewRows(InputError):
    """One of several reviews has too few rows to be run."""


class FewRowsAtMl(RefusedByMl, FewRows):
    """It is ML that found them too few."""


class OutOfTurn(PeerError):
    """The other party sent a message that the protocol does not allow now."""


class LocalProtocolError(RuntimeError):
    """This party was about to do so, which is a fault in our own code."""


class Link:
    """A wire whose messages are numbered, and held to the table of transitions."""

    def __init__(self, wire: Wire, party: Party) -> None:
        self._wire, self._party = wire, party
        self._peer = Party.ML if party is Party.COMP else Party.COMP
        self._sent = self._received = 0
        self._spoke_last = False
        self.state = State.IDLE
        self.bytes_sent = self.bytes_received = self.round_trips = 0
        self.sent, self.received = Tally(), Tally()
        self.has_message = wire.has_frame

    def may_send(self, kind: type[Message]) -> bool:
        return kind in legal(self.state, self._party)

    def send(self, message: Message) -> None:
        kind = type(message)
        if not self.may_send(kind):
            raise LocalProtocolError(f"{self._party.value} may not send {kind.__name__} in state {self.state.name}.")
        frame = encode(message, self._sent)
        self.state = TRANSITIONS[self.state][kind]
        self._sent += 1
        self._spoke_last = True
        self.bytes_sent += len(frame)
        self.sent.add(message, len(frame))
        self._wire.send(frame)

    def next_message(self) -> Message:
        """Whatever the table allows. One that ends the job is raised."""
        if isinstance(message := self._incoming(), Terminate):
            raise Terminated("The other party ended the audit.")
        return message

    def requests(self) -> Iterator[Message]:
        """Comp's messages, until it ends the job."""
        while not isinstance(message := self._incoming(), Terminate):
            yield message

    def _incoming(self) -> Message:
        if self._spoke_last:
            self.round_trips += 1
        self._spoke_last = False
        frame = self._wire.receive()
        self.bytes_received += len(frame)
        message = decode(frame, self._received)
        self._received += 1
        self.received.add(message, len(frame))
        if type(message) not in legal(self.state, self._peer):
            raise OutOfTurn(
                f"{self._peer.value} sent {type(message).__name__} out of turn, in state {self.state.name}."
            )
        self.state = TRANSITIONS[self.state][type(message)]
        if isinstance(message, Declined) and message.few_rows:
            raise FewRowsAtMl(message.reason)
        if isinstance(message, Failure | Declined):
            if message.bad_input:
                raise RefusedByMl(message.reason)
            raise (FailedOnce if isinstance(message, Declined) else PeerError)(f"ML stopped: {message.reason}")
        return message

    def receive(self, kind: type[M]) -> M:
        """The next message, where the job leaves only one type due."""
        return expect(self.next_message(), kind)

    def send_parts(self, kind: type[Batch], parts: Iterable[bytes]) -> None:
        for piece in pieces(parts):
            self.send(kind(parts=piece))

    def receive_parts(self, kind: type[Batch], count: int) -> Iterator[bytes]:
        return gather(lambda: self.receive(kind), count)


def encode(message: Message, sequence: int) -> bytes:
    body: bytes = msgpack.packb([VERSION, sequence, type(message).__name__, message.model_dump()])
    return zlib.crc32(body).to_bytes(4, "big") + body


def decode(frame: bytes | memoryview, sequence: int) -> Message:
    """The message in a frame, which must be number `sequence` from its sender."""
    if len(frame) > MAX_FRAME:
        raise PeerError(f"The other party sent a frame above the limit of {MAX_FRAME >> 20} MB.")
    body = memoryview(frame)[4:]
    if zlib.crc32(body).to_bytes(4, "big") != frame[:4]:
        raise PeerError("A frame arrived damaged.")
    try:
        version, *envelope = msgpack.unpackb(body, use_list=False, **_LIMITS)
        if type(version) is int and version != VERSION:
            raise PeerError(f"Protocol versions differ: {version} was sent to a party that speaks {VERSION}.")
        number, name, fields = envelope
        if (version, number) != (VERSION, sequence):
            raise PeerError("A frame was lost, repeated or reordered.")
        return TYPES[name].model_validate(fields)
    except (ValueError, TypeError, KeyError, msgpack.UnpackException) as error:
        raise PeerError("The other party sent a malformed message.") from error


def expect(message: Message, kind: type[M]) -> M:
    if not isinstance(message, kind):
        raise OutOfTurn(f"The other party sent {type(message).__name__} where this job needs {kind.__name__}.")
    return message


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
