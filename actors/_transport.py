"""The link between the parties: frames over ZeroMQ, and the keys that authenticate it.

ML listens on a ROUTER socket, and Comp connects with a DEALER. Over TCP, ZeroMQ's own thread exchanges heartbeats, so
they go on however long Python computes. ML also sends an empty message each second, because a failed send is how a
ROUTER learns that its client is gone.

Only a whole message resets ZeroMQ's heartbeat timer, so over TCP a frame travels in small fragments. Its receiver
sends a receipt now and then, so that the time on a slow link counts as neither party's silence.
"""

import asyncio
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import psutil
import zmq
from zmq import auth
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from fairfhe._errors import InputError, PeerError
from fairfhe._files import write_files
from fairfhe._private import command_to_make_private, is_private
from fairfhe._protocol.link import MAX_FRAME, PIECE_BYTES, encode
from fairfhe._protocol.messages import Failure

_POLL_MS = 200
_HEARTBEAT_MS, _SILENCE_MS = 2000, 15_000
_CONNECT_SECONDS = 10
_FRAGMENT_BYTES = 128 << 10  # about a second at 1 Mbit/s
_SIGNAL_SECONDS = 1.0  # between two pings, or two receipts
_PING, _RECEIPT = b"", b"."  # shorter than any frame, and sent only between frames
_UNREAD_AT_ML = 100  # pieces: above what Comp's window ever leaves unread
_UNREAD_AT_COMP = 1000
_GRACE_SECONDS = 10.0  # a profiler, or Ctrl-Z and then `bg`, stops a process for less
LOOPBACK = "tcp://127.0.0.1:*"  # on a port that the system picks

S = TypeVar("S", bound="_Socket")


class StopWatcher:
    """Notices a process on this machine that a signal has stopped. Its pipes stay open, so nothing else would."""

    def __init__(self, pid: int, name: str) -> None:
        self._pid, self._name = pid, name
        self._stopped_since: float | None = None

    def check(self) -> None:
        """Raises PeerError once the process has been found stopped for too long."""
        if not self._is_stopped():
            self._stopped_since = None
        elif self._stopped_since is None:
            self._stopped_since = time.monotonic()
        elif time.monotonic() - self._stopped_since > _GRACE_SECONDS:
            raise PeerError(f"{self._name} (pid {self._pid}) was stopped by a signal, and has not been continued.")

    def _is_stopped(self) -> bool:
        try:
            return psutil.Process(self._pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        except psutil.Error:  # its end shows in other ways
            return False


class Fragments:
    """Frames cut into fragments. A full fragment says that more follow, so a short frame travels as it is."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._held: list[memoryview] = []

    def cut(self, frame: bytes) -> Iterator[memoryview]:
        """The last fragment is never full, and may be empty."""
        for start in range(0, len(frame) + 1, self.size):
            yield memoryview(frame)[start : start + self.size]

    @property
    def within_frame(self) -> bool:
        return bool(self._held)

    def join(self, fragment: memoryview) -> memoryview | None:
        """The frame that this fragment completes. One above the limit is handed on at once, to be refused."""
        self._held.append(fragment)
        if len(fragment) == self.size and len(self._held) * self.size <= MAX_FRAME:
            return None
        held, self._held = self._held, []
        return fragment if len(held) == 1 else memoryview(b"".join(held))


@dataclass(frozen=True)
class KeyPair:
    """A CURVE key pair, which authenticates the link. It has nothing to do with a job's CKKS keys."""

    public: bytes
    secret: bytes = field(repr=False)

    @classmethod
    def fresh(cls) -> "KeyPair":
        return cls(*zmq.curve_keypair())


def create(stem: Path) -> tuple[str, str]:
    """Writes STEM.key, to hand to the other team, and STEM.key_secret."""
    keys = KeyPair.fresh()
    public = f'metadata\ncurve\n    public-key = "{keys.public.decode()}"\n'  # ZeroMQ's form of a certificate
    secret = f'{public}    secret-key = "{keys.secret.decode()}"\n'
    files = {
        f"{stem.name}.key": f"# A public key of fairfhe. Hand it to the other team.\n{public}",
        f"{stem.name}.key_secret": f"# A secret key of fairfhe. Give it to nobody.\n{secret}",
    }
    write_files(stem.parent, files)
    public_path, secret_path = (str(stem.with_name(name)) for name in files)
    return public_path, secret_path


def _read(path: Path) -> tuple[bytes, bytes | None]:
    try:
        public, secret = auth.load_certificate(path)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{path} cannot be read as a key file from `fairfhe keys`.") from error
    if any(len(key) != 40 or set(key) - set(z85.Z85CHARS) for key in (public, secret or public)):
        raise InputError(f"{path} holds a damaged key.")
    return public, secret


def own_pair(path: Path | None) -> KeyPair | None:
    if path is None:
        return None
    public, secret = _read(path)
    if secret is None:
        raise InputError(f"{path} is a public key. --key takes your own .key_secret file.")
    if not is_private(path):
        raise InputError(f"Other users can read {path}. Run: {command_to_make_private(path)}")
    return KeyPair(public, secret)


def public_keys(paths: Sequence[Path]) -> list[bytes]:
    """Reads public keys. A folder stands for its .key files."""
    return list(named_keys(paths))


def named_keys(paths: Sequence[Path]) -> dict[bytes, str]:
    """Reads public keys, each with the name of its file. Files that share a name are told apart by their paths."""
    files = [file for path in paths for file in (sorted(path.glob("*.key")) if path.is_dir() else [path])]
    by_key = {_read(file)[0]: file for file in files}
    stems = [file.stem for file in by_key.values()]
    return {key: file.stem if stems.count(file.stem) == 1 else str(file) for key, file in by_key.items()}


class _Socket:
    def __init__(
        self, kind: int, endpoint: str, keys: KeyPair | None, patience: float, unread_pieces: int, is_local: bool
    ) -> None:
        """Processes that watch each other need no heartbeats, which would end a run that Ctrl-Z has only paused."""
        if not endpoint.startswith(("tcp://", "ipc://")):
            raise InputError(f"{endpoint!r} is no endpoint. Write it as tcp://HOST:PORT.")
        if endpoint.startswith("tcp://") and keys is None:
            raise InputError("A TCP link needs keys on both sides. Make them with `fairfhe keys`; see --help.")
        self._patience = patience
        self._context = zmq.Context()
        self._socket: zmq.Socket[bytes] = self._context.socket(kind)
        self._fragments = Fragments(_FRAGMENT_BYTES if keys else MAX_FRAME + 1)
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
        if keys and not is_local:
            self._socket.setsockopt(zmq.HEARTBEAT_IVL, _HEARTBEAT_MS)
            self._socket.setsockopt(zmq.HEARTBEAT_TIMEOUT, _SILENCE_MS)
            # No heartbeat starts while a write is stuck, so the kernel must give up on that write.
            if sys.platform != "win32":  # Windows gives up by itself, and Wine cannot connect with this option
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

    def __exit__(self, *_: object) -> None:
        self.close()


class CompWire(_Socket):
    """Comp's end of the connection."""

    def __init__(
        self,
        endpoint: str,
        *,
        keys: KeyPair | None = None,
        server_key: bytes | None = None,
        patience: float = float("inf"),
        check_process: Callable[[], None] | None = None,
        find_endpoint: Callable[[], str] | None = None,
    ) -> None:
        """`check_process` raises once an ML on this machine has ended. `patience` is in seconds.

        `find_endpoint` waits until that ML has its port. The first message calls it, so Comp works on till then.
        """
        super().__init__(
            zmq.DEALER, endpoint, keys if server_key else None, patience, _UNREAD_AT_COMP, bool(check_process)
        )
        self._endpoint, self._check_process = endpoint, check_process
        self._opened, self._greeted, self._failure = time.monotonic(), False, ""
        self._next: memoryview | None = None
        self._watcher: StopWatcher | None = None
        self._socket.setsockopt(zmq.RECONNECT_IVL, 20 if check_process else 500)
        if keys and server_key:
            self._socket.setsockopt(zmq.CURVE_SERVERKEY, server_key)
        self._monitor = self._socket.get_monitor_socket()
        self._find_endpoint = find_endpoint
        if not find_endpoint:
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
        if self._find_endpoint:
            self._endpoint, self._find_endpoint = self._find_endpoint(), None
            self._attach(self._socket.connect, self._endpoint)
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


class _Gatekeeper:
    """Admits only the allowed keys, from a thread. pyzmq's own thread needs an event loop that Windows does not use."""

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]", allowed: Collection[bytes]) -> None:
        self._allowed, self._is_stopping = allowed, False
        self._authenticator = auth.Authenticator(context)
        self._authenticator.start()
        self._authenticator.configure_curve_callback(credentials_provider=self)
        self._thread = threading.Thread(target=self._answer, daemon=True)
        self._thread.start()

    def callback(self, domain: str, key: bytes) -> bool:
        """The allow-list, under the name that the authenticator calls."""
        return key in self._allowed

    def _answer(self) -> None:
        requests = self._authenticator.zap_socket
        while not self._is_stopping:
            if requests.poll(_POLL_MS // 4):
                asyncio.run(self._authenticator.handle_zap_message(requests.recv_multipart()))

    def stop(self) -> None:
        self._is_stopping = True
        self._thread.join()
        self._authenticator.stop()


class MlWire(_Socket):
    """ML's end of the connection. It talks to one client at a time, and tells others that it is busy."""

    def __init__(
        self,
        endpoint: str,
        *,
        keys: KeyPair | None = None,
        allowed: Collection[bytes] = (),
        patience: float = float("inf"),
        is_local: bool = False,
    ) -> None:
        super().__init__(zmq.ROUTER, endpoint, keys if allowed else None, patience, _UNREAD_AT_ML, is_local)
        self._client, self._dismissed = b"", b""
        self._inbox: list[memoryview] = []
        self._pinged = 0.0
        self.client_key: str | None = None  # as the authenticator verified it
        # CURVE admits any client unless this runs before the bind.
        self._authenticator = _Gatekeeper(self._context, allowed) if keys and allowed else None
        if self._authenticator:
            self._socket.setsockopt(zmq.CURVE_SERVER, True)
        self._socket.setsockopt(zmq.ROUTER_MANDATORY, True)
        self._attach(self._socket.bind, endpoint)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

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
                busy = encode(Failure(reason="it is busy with another audit. Try again later."), 0)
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
