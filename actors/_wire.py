"""Frames over ZeroMQ: ML listens on a ROUTER socket and Comp connects with a DEALER."""

from collections.abc import Callable
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from fairfhe._errors import PeerError
from fairfhe._protocol.frames import MAX_FRAME

_POLL_MS = 200


class _Socket:
    def __init__(self, kind: int) -> None:
        self._context = zmq.Context()
        self._socket: zmq.Socket[bytes] = self._context.socket(kind)
        self._socket.maxmsgsize = MAX_FRAME + 1024
        self._socket.linger = 2000  # long enough for a last message, short enough to exit promptly

    def has_frame(self) -> bool:
        return bool(self._socket.poll(0))

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy()


class CompWire(_Socket):
    """`check_peer` raises once ML is known to be gone."""

    def __init__(self, endpoint: str, check_peer: Callable[[], None]) -> None:
        super().__init__(zmq.DEALER)
        self._check_peer = check_peer
        self._socket.reconnect_ivl = 20
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._socket.connect(endpoint)

    def _check(self) -> None:
        self._check_peer()
        if self._monitor.poll(0):
            recv_monitor_message(self._monitor)
            self._socket.linger = 0
            raise PeerError("The connection to ML was lost.")

    def send(self, frame: bytes) -> None:
        while not self._socket.poll(_POLL_MS, zmq.POLLOUT):
            self._check()
        self._socket.send(frame, copy=False)

    def receive(self) -> memoryview:
        while not self._socket.poll(_POLL_MS):
            self._check()
        return self._socket.recv(copy=False).buffer


class MlWire(_Socket):
    def __init__(self, endpoint: str) -> None:
        super().__init__(zmq.ROUTER)
        self._socket.router_mandatory = True
        self._socket.bind(endpoint)
        self._client = b""

    def send(self, frame: bytes) -> None:
        try:
            self._socket.send_multipart([self._client, frame], copy=False)
        except zmq.ZMQError as error:
            raise PeerError("The connection to Comp was lost.") from error

    def receive(self) -> memoryview:
        client, frame = self._socket.recv_multipart(copy=False)
        self._client = client.bytes
        return frame.buffer
