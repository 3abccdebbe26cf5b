"""Slow and cut links, and stopped processes. The waits are shortened, so these run in this process."""

import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import pytest
import zmq
from fairfhe.actors import _transport
from fairfhe.actors._launcher import local_ml
from fairfhe.actors._transport import CompWire, Fragments, KeyPair, MlWire
from fairfhe.actors._workers import ProcessPool

from fairfhe import PeerError
from fairfhe._protocol import link as frames
from tests.support.commands import COMMAND, Running
from tests.support.parties import open_shards

SPEED_UP = 8  # of the link, and of every clock that watches it


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(_transport, "_GRACE_SECONDS", 0.1)
    monkeypatch.setattr(_transport, "_HEARTBEAT_MS", _transport._HEARTBEAT_MS // SPEED_UP)
    monkeypatch.setattr(_transport, "_SILENCE_MS", _transport._SILENCE_MS // SPEED_UP)
    monkeypatch.setattr(_transport, "_SIGNAL_SECONDS", _transport._SIGNAL_SECONDS / SPEED_UP)


@contextmanager
def slow_link(cut, patience):
    """Both ends of a link of 1 Mbit/s, sped up. Once cut, it holds its connections open and passes nothing."""

    def pump(source, sink):
        with suppress(OSError):
            while not cut.is_set() and (data := source.recv(1 << 14)):
                sink.sendall(data)
                time.sleep(len(data) * 8 / 1e6 / SPEED_UP)

    ml_keys, comp_keys = KeyPair(*zmq.curve_keypair()), KeyPair(*zmq.curve_keypair())
    with ExitStack() as stack:
        keep = stack.enter_context
        ml = keep(MlWire("tcp://127.0.0.1:*", keys=ml_keys, allowed=[comp_keys.public], patience=patience))
        relay = keep(socket.create_server(("127.0.0.1", 0)))
        endpoint = f"tcp://127.0.0.1:{relay.getsockname()[1]}"
        comp = keep(CompWire(endpoint, keys=comp_keys, server_key=ml_keys.public, patience=patience))
        inner = keep(relay.accept()[0])
        outer = keep(socket.create_connection(("127.0.0.1", int(ml.endpoint.rpartition(":")[2]))))
        for ends in ((inner, outer), (outer, inner)):
            threading.Thread(target=pump, args=ends, daemon=True).start()
        yield comp, ml


@pytest.mark.slow
def test_a_frame_may_take_longer_than_every_timeout_in_both_directions():
    frame = os.urandom(4 << 20)  # 34 seconds at 1 Mbit/s

    def echo(ml):
        ml.await_client()
        ml.send(bytes(ml.receive()))
        return bytes(ml.receive())

    with slow_link(threading.Event(), patience=20 / SPEED_UP) as (comp, ml), ThreadPoolExecutor(1) as pool:
        last = pool.submit(echo, ml)
        comp.send(frame)
        assert bytes(comp.receive()) == frame
        comp.send(b"done")
        assert last.result() == b"done"


@pytest.mark.slow
def test_a_cut_is_noticed_by_senders_whose_writes_are_stuck():
    cut = threading.Event()
    with slow_link(cut, patience=60) as (comp, ml):
        comp.send(bytes(16 << 20))
        ml.await_client()
        ml.send(bytes(16 << 20))
        time.sleep(0.1)  # for the kernel's buffers to fill
        cut.set()
        for wire in (comp, ml):
            with pytest.raises(PeerError, match="was lost"):
                wire.receive()


@pytest.mark.parametrize("size", [0, 7, 8, 9, 16, 17])
def test_fragments_join_to_their_frame(size):
    fragments, frame = Fragments(8), os.urandom(size)
    *unfinished, whole = map(fragments.join, fragments.cut(frame))
    assert unfinished == [None] * (size // 8)
    assert whole == frame


def test_endless_fragments_are_refused():
    fragments, full = Fragments(16 << 20), memoryview(bytes(16 << 20))
    *_, frame = (fragments.join(full) for _ in range(5))
    with pytest.raises(PeerError, match="above the limit"):
        frames.decode(frame, 0)


@pytest.mark.slow
def test_a_stopped_worker_is_named():
    with closing(ProcessPool(2, 0)) as pool:
        pid = pool._workers[1].process.pid
        os.kill(pid, signal.SIGSTOP)
        with pytest.raises(PeerError, match=rf"worker process \(pid {pid}\) was stopped by a signal"):
            open_shards(pool)


def test_a_stopped_local_ml_is_named():
    before = set(psutil.Process().children())
    with local_ml(1) as wire:
        (ml,) = set(psutil.Process().children()) - before
        ml.suspend()
        with pytest.raises(PeerError, match="ML process .* was stopped by a signal"):
            wire.receive()
    assert not ml.is_running()


@pytest.mark.slow
def test_a_local_ml_admits_only_its_launcher_and_shows_no_key(monkeypatch):
    own, ml_keys, stranger = (KeyPair.fresh() for _ in range(3))
    monkeypatch.setattr(KeyPair, "fresh", iter([own, ml_keys]).__next__)
    before = set(psutil.Process().children())
    with local_ml(1) as wire:
        (ml,) = set(psutil.Process().children()) - before
        endpoint = wire._find_endpoint()
        assert endpoint.startswith("tcp://127.0.0.1:")
        assert ml.cmdline()[1:] == ["-m", "fairfhe.actors._local_ml", ml.cwd()]
        with (
            CompWire(endpoint, keys=stranger, server_key=ml_keys.public) as other,
            pytest.raises(PeerError, match="refused this key"),
        ):
            other.receive()


@pytest.mark.slow
def test_a_stopped_ml_at_a_local_socket_is_named(tmp_path):
    with Running(*COMMAND, "ml", "--listen", "ipc://ml", "--workers", 1, cwd=tmp_path) as ml:
        ml.wait_for("Waiting")
        ml.process.send_signal(signal.SIGSTOP)
        with CompWire(f"ipc://{tmp_path}/ml") as wire, pytest.raises(PeerError, match="stopped by a signal"):
            wire.receive()
