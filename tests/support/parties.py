"""Both parties joined in memory. Tests build the private objects of a job here and nowhere else."""

import queue
import threading
from contextlib import suppress

from fairfhe import FairfheError, InputError, PeerError
from fairfhe._ckks.table import TableShard
from fairfhe._ckks.workers import InlinePool
from fairfhe._jobs.comp import conduct, prepared
from fairfhe._jobs.job import Task, job_of, read_task
from fairfhe._jobs.ml import serve
from fairfhe._progress import Progress
from fairfhe._protocol.responder import MlSettings
from fairfhe._scenario.loading import validate
from fairfhe._tables.table import Table
from tests.support.tables import FEATURES, divide, loans


class MemoryWire:
    def __init__(self, inbox, outbox, alter=None):
        self.inbox, self.outbox, self.alter, self.sent = inbox, outbox, alter, []

    def send(self, frame):
        for altered in self.alter(frame, len(self.sent)) if self.alter else [frame]:
            self.outbox.put(altered)
        self.sent.append(frame)

    def has_frame(self):
        return True

    def receive(self):
        frame = self.inbox.get(timeout=120)
        if frame is None:
            raise PeerError("The other party is gone.")
        return frame


class StepWatcher(Progress):
    """Progress that passes the label of each step to a function."""

    def __init__(self, on_step):
        super().__init__()
        self.on_step = on_step

    def step(self, label, total=None):
        self.on_step(label)


def task_from_settings(settings, table):
    """The task of a scenario's raw settings, on a table that is already read."""
    scenario = validate(settings, "test")
    return Task(job_of(scenario), scenario, table)


def task_from_files(scenario, folder):
    """The task of a validated scenario, whose paths start from `folder`."""
    return read_task(scenario, folder)


def task_of(frame, data=None, model=None, audit=None, crypto=None, **tables):
    settings = {
        "data": {"path": "table", "target": "y", "sensitive": ["age"]} | (data or {}),
        "model": model or {},
        "audit": audit or {},
        "crypto": {"backend": "clear"} | (crypto or {}),
    }
    return task_from_settings(settings | tables, Table(frame, "table", ""))


def fitter_of(task):
    """The fitter of a pooled audit, before it encrypts."""
    with prepared(task, None, Progress()) as job:
        return job.fitter


def run_comp(task, wire, on_step=None):
    """Runs Comp's side of a task over a wire, and returns the outcome."""
    progress = StepWatcher(on_step) if on_step else Progress()
    return conduct(task, lambda: wire, progress)


def run_ml(wire, pool, **options):
    """Runs ML's side of one job over a wire."""
    serve(wire, pool, MlSettings(**options))


def join(task, to_ml=None, to_comp=None, **ml_options):
    """Runs both parties in memory. `to_ml` and `to_comp` may alter frames on their way."""
    there, back = queue.Queue(), queue.Queue()
    comp, ml = MemoryWire(back, there, to_ml), MemoryWire(there, back, to_comp)
    console = []

    def serve_until_done():
        try:
            with suppress(FairfheError):
                run_ml(ml, InlinePool(2), **ml_options, tell=console.append)
        finally:
            back.put(None)

    thread = threading.Thread(target=serve_until_done)
    thread.start()
    try:
        outcome = run_comp(task, comp)
    except InputError as error:  # a user of both sides reads ML's console too
        raise InputError("\n".join([str(error), *console])) from error
    finally:
        there.put(None)
        thread.join()
    return outcome.report.as_dict() | {
        "sent_to_ml": comp.sent,
        "sent_to_comp": ml.sent,
        "ml_console": console,
        "accepted": outcome.model,
    }


def audit(frame, **settings):
    return join(task_of(frame, **settings))


def open_shards(pool):
    pool.assemble()
    pool.open(TableShard, fitter_of(task_of(loans())).shape, 10**9)


def split_audit(folder, backend="clear", split=None, to_comp=None, limits=None, **tables):
    data = {"path": "comp.csv", "target": "y", "sensitive": ["age", "race"], "features": FEATURES}
    settings = {
        "data": data | tables.pop("data", {}),
        "split": {"key": "id"} | (split or {}),
        "crypto": {"backend": backend},
    }
    return join(
        task_from_files(validate(settings | tables, "test"), folder),
        to_comp=to_comp,
        data=folder / "ml.csv",
        policy=limits,
    )


def both_reviews(folder, frame, at_comp, limits=None, **tables):
    """The reports of one review on the pooled table, and on the same table split between the two parties."""
    frame.to_csv(folder / "pooled.csv", index=False)
    divide(folder, frame, at_comp)
    data = {"target": None, "features": None} | tables.pop("data")
    pooled = validate(tables | {"data": data | {"path": "pooled.csv"}}, "test")
    return join(task_from_files(pooled, folder)), split_audit(folder, data=data, limits=limits, **tables)


def reviewed(frame, score, sensitive="race", folder=None, **tables):
    """The report of a review. With `folder` the table is split there, and Comp keeps only the sensitive columns."""
    data = {"target": None, "features": None, "sensitive": sensitive} | tables.pop("data", {})
    tables["review"] = {"score": score} | tables.get("review", {})
    tables["parity"] = {"favourable": "high"} | tables.get("parity", {})
    if folder is None:
        return audit(frame, data=data, **tables)
    names = [sensitive] if isinstance(sensitive, str) else sensitive
    divide(folder, frame, [column for name in names for column in data.get("shares", {}).get(name, [name])])
    return split_audit(folder, data=data, **tables)


def group_of(report, label, feature="race"):
    (found,) = (group for group in report["review"]["sensitive"][feature]["groups"] if group["group"] == label)
    return found


def unheld(report):
    return {check["name"] for check in report["checks"] if not check["held"]}
