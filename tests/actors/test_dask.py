"""ML's pool of workers on a real Dask cluster on loopback: workers that stall or fail, and who sees plain rows."""

import queue
import signal
import sys
import threading
from contextlib import ExitStack, closing, contextmanager

import distributed
import pytest
from fairfhe.actors import _dask
from fairfhe.actors._dask import DaskPool

from fairfhe import PeerError
from fairfhe._ckks.table import TableShard
from tests.support.commands import Running, comp, finish, listening, sets
from tests.support.parties import MemoryWire, open_shards, run_comp, run_ml, task_of
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import loans

pytestmark = pytest.mark.slow

FRAME = loans(300)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client, and each worker's process by its address."""
    folder, local = tmp_path_factory.mktemp("dask"), ["--host", "127.0.0.1", "--no-dashboard"]
    with ExitStack() as stack:

        def start(*command):
            return stack.enter_context(Running(sys.executable, "-m", "dask", *command, *local, cwd=folder))

        scheduler = start("scheduler", "--port", 0, "--dashboard-address", "127.0.0.1:0")
        address = scheduler.wait_for("Scheduler at").split()[-1]
        # With no memory limit, a worker stays paused until the test resumes it.
        workers = [start("worker", address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0) for _ in range(2)]
        processes = {worker.wait_for("Start worker at").split()[-1]: worker.process for worker in workers}
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2)
        yield client, dict(sorted(processes.items()))


def pool_on(client):
    return closing(DaskPool(client.scheduler.address, 10**9, None))


@contextmanager
def paused(client, workers):
    def set_status(name, dask_worker):
        dask_worker.status = distributed.Status[name]

    client.run(set_status, "paused", workers=workers)
    try:
        yield
    finally:
        client.run(set_status, "running", workers=workers)


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("stall", ["paused", "stopped"])
def test_a_stalled_workers_shard_moves_to_another(cluster, monkeypatch, stall):
    client, processes = cluster
    first = next(iter(processes))  # it gets the one chunk of rows
    there, back = queue.Queue(), queue.Queue()
    with ExitStack() as stack:

        def stall_in_training(label):
            if label == "Round 1: training the model":
                monkeypatch.setattr(_dask, "_SILENCE_SECONDS", 3)
                stack.enter_context(paused(client, [first]) if stall == "paused" else stopped(processes[first]))

        pool = stack.enter_context(pool_on(client))
        threading.Thread(target=run_ml, args=(MemoryWire(there, back), pool), daemon=True).start()
        data = {"features": ["tenure"], "target": "approved", "positive": "yes"}
        study = task_of(FRAME, data=data, model={"kind": "logistic"})
        outcome = run_comp(study, MemoryWire(back, there), stall_in_training)
        assert first not in [shard.worker for shard in pool._shards]
    assert_equals_statsmodels(outcome.report.as_dict(), FRAME, FRAME.approved == "yes", "logistic")


def test_a_cluster_that_is_all_paused_is_named(cluster, monkeypatch):
    client, processes = cluster
    with pool_on(client) as pool:
        open_shards(pool)
        monkeypatch.setattr(_dask, "_VACANCY_SECONDS", 0)
        with paused(client, list(processes)), pytest.raises(PeerError, match="no workers that can .* was paused"):
            while True:  # until the scheduler has heard of the pause
                pool.everyone(TableShard.begin_sums, ())


def test_an_error_in_a_task_is_reported_as_that_error(cluster):
    with pool_on(cluster[0]) as pool:
        open_shards(pool)
        with pytest.raises(PeerError, match="failed: KeyError: 7"):  # a chunk that the worker was never given
            pool.everyone(TableShard.add_weighted, 7, None)


@pytest.mark.parametrize("flags", [[], ["--dask-plain-rows"]])
def test_plain_rows_reach_dask_only_on_request(cluster, home, tmp_path, flags):
    client = cluster[0]
    FRAME[["age"]].to_csv(tmp_path / "comp.csv", index_label="id")
    FRAME.drop(columns="age").to_csv(tmp_path / "ml.csv", index_label="id")
    options = sets(f"data.path={tmp_path}/comp.csv", "split.key=id", "crypto.backend=clear")

    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_run()
    with listening(home, "--dask", client.scheduler.address, "--data", tmp_path / "ml.csv", *flags) as ml:
        assert_equals_statsmodels(finish(comp(home, ml.endpoint, tmp_path / "out", *options)), FRAME, FRAME.y)
    assert (tasks_run() > before) == bool(flags)


def test_a_split_logistic_fit_runs_on_dask(cluster, home, tmp_path):
    frame = loans(9000)
    frame[["age"]].to_csv(tmp_path / "comp.csv", index_label="id")
    frame.drop(columns="age").to_csv(tmp_path / "ml.csv", index_label="id")
    options = sets(f"data.path={tmp_path}/comp.csv", "split.key=id", "crypto.backend=clear", "model.kind=logistic")
    options += sets("data.target=approved", "data.positive=yes")
    with listening(
        home, "--dask", cluster[0].scheduler.address, "--data", tmp_path / "ml.csv", "--dask-plain-rows"
    ) as ml:
        report = finish(comp(home, ml.endpoint, tmp_path / "out", *options))
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")


def test_the_flag_needs_a_cluster(command, capsys):
    assert command("ml", "--dask-plain-rows") == 2
    assert "needs --dask" in capsys.readouterr().err
