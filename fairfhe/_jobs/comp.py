"""Comp's driver, which composes a job and runs it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._ckks.backend import library_version
from .._errors import AuditError
from .._pooled.sums import PlainSums
from .._protocol import messages as m
from .._protocol.link import Wire
from .._session.progress import Progress
from .._session.session import Session
from .._split.comp import EncryptedSums
from .._split.sums.mix import Mismatch
from .._sums.comp import SumSource
from .._types import JobKind
from . import methods
from .audit import AuditJob
from .job import Job
from .outcome import Outcome, build_report
from .review import ReviewJob
from .score_test import ScoreTestJob
from .task import Task

_JOBS: dict[JobKind, type[Job]] = {"audit": AuditJob, "review": ReviewJob, "score test": ScoreTestJob}


@contextmanager
def prepared(task: Task, connect: Callable[[], Wire], progress: Progress) -> Iterator[Job]:
    """The job, with its rows and terms settled. However the block ends, ML is told that it is over."""
    scenario, backend = task.scenario, task.scenario.crypto.backend
    needs = methods.choose(scenario)
    refresh = scenario.crypto.refresh if needs and needs.refreshes else "none"
    proposal = m.Proposal(
        kind=task.kind,
        method=needs.name if needs else "",
        backend=backend,
        library=library_version(backend),
        refresh=refresh,
    )
    session = Session(proposal, connect, progress, scenario.crypto.solve)
    source = EncryptedSums(scenario, session) if scenario.split else PlainSums(task.kind, scenario, task.trainer)
    try:
        yield _counted(task, session, source)
        session.close()
    finally:
        session.abandon()


def _counted(task: Task, session: Session, source: SumSource) -> Job:
    try:
        return _JOBS[task.kind](task, session, source)
    except Mismatch as error:  # every report rests on the counts of rows
        reason = f"{error} This happened while the rows were counted, so there is no report."
        raise AuditError(reason, error.status) from error


def conduct(
    task: Task,
    connect: Callable[[], Wire],
    progress: Progress,
    *,
    folder: Path | None = None,
    started: float | None = None,
) -> Outcome:
    """Runs a task to its end. With `folder`, an audit goes on from the rounds saved there, and saves each new one.

    `started` is the `time.perf_counter` from which its seconds count.
    """
    started = started or time.perf_counter()
    cpu_started = time.process_time()
    with prepared(task, connect, progress) as job:
        results = job.results
        try:
            job.run(folder)
        except AuditError as error:
            results.failure, results.model = error, None
        farewell = job.session.close()
    report = build_report(job, farewell, time.perf_counter() - started, time.process_time() - cpu_started)
    alternatives = results.searched.models if results.searched else {}
    recipes = results.searched.recipes if results.searched else {}
    return Outcome(report, results.model, results.failure, alternatives, results.files, recipes)
