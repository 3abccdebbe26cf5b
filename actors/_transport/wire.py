"""Frames over ZeroMQ: ML listens on a ROUTER socket and Comp connects with a DEALER.

Over TCP, ZeroMQ's own thread exchanges heartbeats, so they go on however long Python computes. ML also sends
an empty message each second, because a failed send is how a ROUTER learns that its client is gone.

Only a whole message resets ZeroMQ's heartbeat timer, so there a frame travels in small fragments. Its receiver
sends a receipt now and then, so that the time on a slow link counts as neither party's silence.
"""

import socket
import struct
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from types import TracebackType
from typing import TypeVar

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils.monitor import recv_monitor_message

from fairfhe._errors import InputError, PeerError
from fairfhe._protocol import frames
from fairfhe._protocol.link import PIECE_BYTES
from fairfhe._protocol.messages import Failure

from .._stopped import StopWatcher
from .fragments import Fragments
from .keys import KeyPair

_POLL_MS = 200
_HEARTBEAT_MS, _SILENCE_MS = 2000, 15_000
_CONNECT_SECONDS = 10
_FRAGMENT_BYTES = 128 << 10  # about a second at 1 Mbit/s
_SIGNAL_SECONDS = 1.0  # between two pings, or two receipts
_PING, _RECEIPT = b"", b"."  # shorter than any frame, and sent only between frames
_UNREAD_AT_ML = 100  # pieces: above what Comp's window ever leaves unread
_UNREAD_AT_COMP = 1000

S = TypeVar("S", bound="_Socket")


class _Socket:
    def __init__(self, kind: int, endpoint: str, keys: KeyPair | None, patience: float, unread_pieces: int) -> None:
        if not endpoint.startswith(("tcp://", "ipc://")):
            raise InputError(f"{endpoint!r} is no endpoint. Write it as tcp://HOST:PORT.")
        if endpoint.startswith("tcp://") and keys is None:
            raise InputError("A TCP link needs keys on both sides. Make them with `fairfhe keys`; see --help.")
        self._patience = patience
        self._context = zmq.Context()
        self._socket: zmq.Socket[bytes] = self._context.socket(kind)
        self._fragments = Fragments(_FRAGMENT_BYTES if keys else frames.MAX_FRAME + 1)
        self._heard = self._receipted = 0.0  # when the other party last made progress, and was last told of ours
        self._socket.setsockopt(zmq.MAXMSGSIZE, self._fragments.size + 1024)
        self._socket.setsockopt(zmq.RCVHWM, unread_pieces * max(1, PIECE_BYTES // self._fragments.size))
        # The protocol bounds what a party sends unasked. With a limit here, a slow link would look like a dead one.
        self._socket.setsockopt(zmq.SNDHWM, 0)
        self._socket.setsockopt(zmq.LINGER, 2000)  # long enough for a last message, short enough to exit promptly
        self._socket.setsockopt(zmq.SNDTIMEO, _SILENCE_MS)
        self._socket.setsockopt(zmq.IPV6, "[" in endpoint)
        if keys:
            self._socket.setsockopt(zmq.CURVE_PUBLICKEY, keys.public)
            self._socket.setsockopt(zmq.CURVE_SECRETKEY, keys.secret)
            self._socket.setsockopt(zmq.HEARTBEAT_IVL, _HEARTBEAT_MS)
            self._socket.setsockopt(zmq.HEARTBEAT_TIMEOUT, _SILENCE_MS)
            # No heartbeat starts while a write is stuck, so the kernel must give up on that write.
            self._socket.setsockopt(zmq.TCP_MAXRT, _SILENCE_MS)

    def _send_message(self, message: bytes | memoryview) -> None:
        raise NotImplementedError

    def send(self, frame: bytes) -> None:
        for fragment in self._fragments.cut(frame):
            self._send_message(fragment)

    def _take(self, message: memoryview) -> memoryview | None:
        """The frame that this message completes, if any."""
        between_frames = not self._fragments.within_frame
        if between_frames and message == _PING:
            return None
        self._heard = time.monotonic()
        if between_frames and message == _RECEIPT:
            return None
        frame = self._fragments.join(message)
        if frame is None and self._heard - self._receipted > _SIGNAL_SECONDS:
            self._receipted = self._heard
            self._send_message(_RECEIPT)
        return frame

    def _out_of_patience(self, waiting_since: float) -> bool:
        return time.monotonic() - max(waiting_since, self._heard) > self._patience

    def _attach(self, attach: Callable[[str], object], endpoint: str) -> None:
        try:
            attach(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"{endpoint} cannot be used: {zmq.strerror(error.errno or 0)}.") from error

    def close(self) -> None:
        self._context.destroy()

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()


class CompWire(_Socket):
    def __init__(
        self,
        endpoint: str,
        *,
        keys: KeyPair | None = None,
        server_key: bytes | None = None,
        patience: float = float("inf"),
        check_process: Callable[[], None] | None = None,
    ) -> None:
        """`check_process` raises once an ML on this machine has ended. `patience` is in seconds."""
        super().__init__(zmq.DEALER, endpoint, keys if server_key else None, patience, _UNREAD_AT_COMP)
        self._endpoint, self._check_process = endpoint, check_process
        self._opened, self._greeted, self._failure = time.monotonic(), False, ""
        self._next: memoryview | None = None
        self._watcher: StopWatcher | None = None
        self._socket.setsockopt(zmq.RECONNECT_IVL, 20 if check_process else 500)
        if keys and server_key:
            self._socket.setsockopt(zmq.CURVE_SERVERKEY, server_key)
        self._monitor = self._socket.get_monitor_socket()
        self._attach(self._socket.connect, endpoint)

    def _check(self) -> None:
        while not self._failure and self._monitor.poll(0):
            news = recv_monitor_message(self._monitor)
            event = news["event"]
            if event == zmq.EVENT_CONNECTED and self._endpoint.startswith("ipc://") and not self._check_process:
                self._watcher = _watch_peer(news["value"])
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._greeted = True
            elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                self._failure = "ML refused this key. Its --allow list needs the public half of your --key."
            elif event == zmq.EVENT_DISCONNECTED:
                wrong = f"The server at {self._endpoint} did not prove that it holds --server-key. Nothing was sent."
                lost = "The connection to ML was lost: ML has ended or been stopped, or the link is cut."
                self._failure = lost if self._greeted else wrong
        if not (self._greeted or self._check_process) and time.monotonic() - self._opened > _CONNECT_SECONDS:
            self._failure = self._failure or f"No ML answers at {self._endpoint}."
        try:
            if self._check_process:
                self._check_process()
            if self._watcher:
                self._watcher.check()
            if self._failure:
                raise PeerError(self._failure)
        except PeerError:
            self._socket.setsockopt(zmq.LINGER, 0)
            raise

    def _send_message(self, message: bytes | memoryview) -> None:
        while True:
            with suppress(zmq.Again):  # the connection can end just after a poll has found it open
                self._socket.send(message, zmq.DONTWAIT, copy=False)
                return
            self._check()
            self._socket.poll(_POLL_MS, zmq.POLLOUT)

    def has_frame(self, wait_ms: int = 0) -> bool:
        while not self._next and self._socket.poll(wait_ms):
            self._next, wait_ms = self._take(self._socket.recv(copy=False).buffer), 0
        return bool(self._next)

    def receive(self) -> memoryview:
        started = time.monotonic()
        while not self.has_frame(_POLL_MS):
            self._check()
            if self._out_of_patience(started):
                raise PeerError(f"ML sent nothing for {self._patience:g} seconds. --timeout sets that limit.")
        frame, self._next = self._next, None
        assert frame is not None
        return frame


def _watch_peer(descriptor: int) -> StopWatcher | None:
    """A local socket has no heartbeats, but Linux names the process at its other end."""
    if sys.platform != "linux":
        return None
    credentials = struct.Struct("3i")  # pid, user, group
    try:
        with socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as copy:
            pid, _, _ = credentials.unpack(copy.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size))
    except OSError:  # closed already, which the next event tells
        return None
    return StopWatcher(pid, "The ML process")


class MlWire(_Socket):
    """ML's end of the connection. It talks to one client at a time, and tells others that it is busy."""

    def __init__(
        self,
        endpoint: str,
        *,
        keys: KeyPair | None = None,
        allowed: Collection[bytes] = (),
        patience: float = float("inf"),
    ) -> None:
        super().__init__(zmq.ROUTER, endpoint, keys if allowed else None, patience, _UNREAD_AT_ML)
        self._allowed, self._client, self._dismissed = allowed, b"", b""
        self._inbox: list[memoryview] = []
        self._pinged = 0.0
        self.client_key: str | None = None  # as the authenticator verified it
        self._authenticator = ThreadAuthenticator(self._context) if keys and allowed else None
        if self._authenticator:  # CURVE admits any client unless this runs before the bind
            self._authenticator.start()
            self._authenticator.configure_curve_callback(credentials_provider=self)
            self._socket.setsockopt(zmq.CURVE_SERVER, True)
        self._socket.setsockopt(zmq.ROUTER_MANDATORY, True)
        self._attach(self._socket.bind, endpoint)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def callback(self, domain: str, key: bytes) -> bool:
        """The allow-list, under the name that the authenticator calls."""
        return key in self._allowed

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
        super().close()

    def await_client(self) -> None:
        """Forgets the last client, and waits for the next one's first message."""
        self._dismissed, self._client, self._inbox = self._client, b"", []
        self._fragments = Fragments(self._fragments.size)
        while not self._client:
            self._collect(_POLL_MS)

    def _collect(self, wait_ms: int) -> None:
        if not self._socket.poll(wait_ms):
            return
        sender, message, *_ = self._socket.recv_multipart(copy=False)
        if sender.bytes == self._dismissed:
            return
        if not self._client:
            self._client = sender.bytes
            self.client_key = str(message.get("User-Id")) if self._authenticator else None
        if sender.bytes == self._client:
            if (frame := self._take(message.buffer)) is not None:
                self._inbox.append(frame)
        else:
            with suppress(zmq.ZMQError):
                busy = frames.encode(Failure(reason="it is busy with another audit. Try again later."), 0)
                self._socket.send_multipart([sender.bytes, busy], zmq.DONTWAIT)

    def check_client(self) -> None:
        if time.monotonic() - self._pinged > _SIGNAL_SECONDS:
            if len(self._inbox) < _UNREAD_AT_ML:
                self._collect(0)
            self._pinged = time.monotonic()
            self._send_message(_PING)

    def _send_message(self, message: bytes | memoryview) -> None:
        try:
            self._socket.send_multipart([self._client, message], copy=False)
        except zmq.ZMQError as error:
            raise PeerError("The connection to Comp was lost.") from error

    def has_frame(self) -> bool:
        return bool(self._inbox)

    def receive(self) -> memoryview:
        started = time.monotonic()
        while not self._inbox:
            self._collect(_POLL_MS)
            if not self._inbox:
                self.check_client()
                if self._out_of_patience(started):
                    raise PeerError(f"Comp sent nothing for {self._patience:g} seconds.")
        return self._inbox.pop(0)
