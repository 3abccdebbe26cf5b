"""`fairfhe ml` and `fairfhe comp` over CURVE on loopback, with faults."""

import json
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from unittest import mock

import psutil
import pytest
import zmq
from fairfhe.actors._transport import CompWire, own_pair, public_keys

from fairfhe._errors import PeerError
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from tests.support.commands import COMMAND, Running, comp, fairfhe, finish, listening, run_audit, sets
from tests.support.reference import assert_equals_statsmodels, assert_fit
from tests.support.tables import HOME_LOANS, write_scenario

pytestmark = pytest.mark.slow

LOGISTIC = sets("model.kind=logistic", "data.target=approved", "data.positive=yes", "data.features=job,tenure")
VICTIMS = ["ml", "worker", "comp"]


def assert_same(report, expected, kind="linear"):
    for found, wanted in zip(report["rounds"], expected["rounds"], strict=True):
        assert_fit(found["model"], wanted["model"], kind)
        assert_fit(found["tests"]["age"], wanted["tests"]["age"], kind)
        assert found["flagged"] == wanted["flagged"]


@pytest.fixture(scope="module")
def unbroken(home):
    report = run_audit(home / "loans.toml", home / "unbroken", *LOGISTIC, "--memory", 0)  # every row goes to disk
    assert_equals_statsmodels(report, HOME_LOANS, HOME_LOANS.approved == "yes", "logistic")
    assert len(report["rounds"]) == 2
    return report


def assert_a_late_send_says_why(refused):
    """The refusal arrives just after a poll has found the connection open."""
    while refused._socket.poll(0, zmq.POLLOUT):
        time.sleep(0.05)
    with mock.patch.object(refused, "_socket", wraps=refused._socket) as closed:
        closed.poll.return_value = zmq.POLLOUT
        with pytest.raises(PeerError, match="ML refused this key"):
            refused.send(b"hello")


def test_strangers_and_bad_clients_get_nothing_and_stop_nobody(home, tmp_path):
    assert (home / "ml.key_secret").stat().st_mode & 0o777 == 0o600
    with listening(home, "--timeout", 8) as ml:
        for keys, message in (({"own": "stranger"}, "ML refused this key"), ({"server": "stranger"}, "did not prove")):
            done = fairfhe(*comp(home, ml.endpoint, tmp_path, **keys))
            assert done.returncode == 4
            assert message in done.stderr
        keys = {"keys": own_pair(home / "comp.key_secret"), "server_key": public_keys([home / "ml.key"])[0]}
        with CompWire(ml.endpoint, **keys | {"keys": own_pair(home / "stranger.key_secret")}) as refused:
            assert_a_late_send_says_why(refused)
        assert ml.lines.empty()
        job = {"method": "linear_at_comp", "refresh": "none"}
        for frame, message in (
            (b"nonsense", "damaged"),
            (
                frames.encode(m.Proposal(kind="audit", backend="tenseal", library="0.1", **job), 0),
                "Comp has tenseal 0.1",
            ),
            (
                frames.encode(m.Proposal(kind="audit", backend="openfhe", library="", **job), 0),
                "does not serve the openfhe",
            ),
        ):
            with CompWire(ml.endpoint, **keys) as wire:
                wire.send(frame)
                assert message in frames.decode(wire.receive(), 0).reason
            ml.wait_for("Waiting")
        with CompWire(ml.endpoint, **keys) as silent, CompWire(ml.endpoint, **keys) as second:
            silent.send(frames.encode(m.Proposal(kind="audit", backend="clear", library="", **job), 0))
            assert frames.decode(silent.receive(), 0) == m.Ready()
            second.send(b"hello")
            assert "busy" in frames.decode(second.receive(), 0).reason
            ml.wait_for("sent nothing for 8 seconds")
        assert_same(
            finish(comp(home, ml.endpoint, tmp_path / "tcp")), run_audit(home / "loans.toml", tmp_path / "local")
        )


@pytest.mark.parametrize("command", [["ml"], ["comp", "german-linear"]])
def test_tcp_without_keys_is_refused(tmp_path, command):
    done = fairfhe(*command, cwd=tmp_path)
    assert done.returncode == 2
    assert "needs keys" in done.stderr


class Hosts:
    """An ML that the kills share. It is started again whenever it is the victim."""

    def __init__(self, home, stack):
        self._home, self._stack = home, stack
        self._ml = stack.enter_context(listening(home))

    def comp(self, out, *options):
        return comp(self._home, self._ml.endpoint, out, *LOGISTIC, *options)

    def kill(self, victim, phase, out, *options):
        """Kills one process in a phase of an audit. The others must notice, and no worker may stay."""
        with Running(*COMMAND, *self.comp(out, *options)) as client:
            client.wait_for(phase)
            family = self._ml.family()
            workers = [child for child in family if "spawn_main" in " ".join(child.cmdline())]
            {"ml": self._ml.process, "worker": workers[0], "comp": client.process}[victim].kill()
            assert client.process.wait(30) == (-signal.SIGKILL if victim == "comp" else 4)
        if victim == "ml":
            self._ml = self._stack.enter_context(listening(self._home))
        else:
            self._ml.wait_for("Waiting", 30)
        assert still_running(family if victim == "ml" else workers) == []


def still_running(processes, seconds=3):
    """Those that have not ended in time. psutil's own wait would sit out a zombie that is not our child."""

    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while any(map(runs, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(runs, processes))


@pytest.fixture(scope="module")
def hosts(home):
    with ExitStack() as stack:
        yield Hosts(home, stack)


def left_in(folder):
    """The folder's files. A killed Comp also leaves its empty lock file, which the next run removes."""
    return [path.name for path in folder.iterdir() if path.name != ".fairfhe-lock" or path.stat().st_size]


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_kill_in_each_phase_of_the_first_round(hosts, tmp_path, victim):
    for phase in ("sending keys", "sending rows", "Round 1"):
        hosts.kill(victim, phase, tmp_path)
        assert left_in(tmp_path) == []


def test_each_kill_in_the_second_round_leaves_an_audit_that_resumes(hosts, tmp_path, unbroken):
    for victim in VICTIMS:  # each run goes on from what the last kill left, so the first round is trained once
        hosts.kill(victim, "Round 2: training the", tmp_path, "--resume")
        assert left_in(tmp_path) == ["checkpoint.json"]
    resumed = finish(hosts.comp(tmp_path, "--resume"))
    assert resumed["cost"]["resumed_rounds"] == 1
    assert not (tmp_path / "checkpoint.json").exists()
    assert_same(resumed, unbroken, "logistic")


def test_a_cut_link_is_noticed_by_both_sides(home, tmp_path):
    cut = threading.Event()

    def relay(near, port):  # once cut, it holds both connections open and passes nothing
        inner = near.accept()[0]
        outer = socket.create_connection(("127.0.0.1", port))
        held.extend([inner, outer])
        while not cut.is_set():
            for source in select.select([inner, outer], [], [], 0.05)[0]:
                (outer if source is inner else inner).sendall(source.recv(1 << 16))

    held = []
    with listening(home) as ml, socket.create_server(("127.0.0.1", 0)) as near:
        threading.Thread(target=relay, args=(near, int(ml.endpoint.rpartition(":")[2])), daemon=True).start()
        with Running(*COMMAND, *comp(home, f"tcp://127.0.0.1:{near.getsockname()[1]}", tmp_path, *LOGISTIC)) as client:
            client.wait_for("Round 1")
            cut.set()
            assert client.process.wait(30) == 4
            ml.wait_for("connection to Comp was lost", 12)
    for connection in held:
        connection.close()


def no_file_above(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_is_reported_and_resume_refuses_changes(tmp_path):
    scenario = write_scenario(tmp_path, HOME_LOANS)
    command = ["run", scenario, "--out", tmp_path / "out", *sets("crypto.backend=clear")]
    full = subprocess.run([*COMMAND, *command], capture_output=True, text=True, preexec_fn=no_file_above(9000))
    assert full.returncode == 2
    assert "cannot be written: File too large" in full.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["checkpoint.json"]
    assert "Add --resume" in fairfhe(*command).stderr
    assert "'audit.alpha' changed" in fairfhe(*command, "--resume", *sets("audit.alpha=0.1")).stderr
    write_scenario(tmp_path, HOME_LOANS[1:])
    assert "'the data' changed" in fairfhe(*command, "--resume").stderr
    write_scenario(tmp_path, HOME_LOANS)
    assert_equals_statsmodels(finish([*command, "--resume"]), HOME_LOANS, HOME_LOANS.y)


def test_a_full_disk_at_ml_is_reported(home, tmp_path):
    with listening(home, "--memory", 0, preexec_fn=no_file_above(9000)) as ml:
        done = fairfhe(*comp(home, ml.endpoint, tmp_path, *LOGISTIC))
        assert done.returncode == 4
        assert "temporary folder: File too large" in done.stderr
        ml.wait_for("Waiting")


def test_a_dask_cluster_that_loses_a_worker(home, tmp_path, unbroken):
    dask = [sys.executable, "-m", "dask"]
    with ExitStack() as stack:
        start = lambda *command: stack.enter_context(Running(*command, cwd=tmp_path))  # noqa: E731
        scheduler = start(
            *dask,
            "scheduler",
            "--host",
            "127.0.0.1",
            "--port",
            0,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )
        address = scheduler.wait_for("Scheduler at").split()[-1]
        options = ["--nthreads", 1, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [start(*dask, "worker", address, *options) for _ in range(2)]
        for worker in workers:
            worker.wait_for("Registered to")
        ml = stack.enter_context(listening(home, "--dask", address))
        client = start(*COMMAND, *comp(home, ml.endpoint, tmp_path / "out", *LOGISTIC))
        client.wait_for("Round 1: training with")
        workers[0].process.kill()
        assert client.process.wait(120) == 0, client.wait_for("Error")
        assert_same(json.loads((tmp_path / "out/report.json").read_text()), unbroken, "logistic")
        assert_equals_statsmodels(finish(comp(home, ml.endpoint, tmp_path / "linear")), HOME_LOANS, HOME_LOANS.y)
