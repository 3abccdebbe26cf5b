"""Comp's driver, which composes a job, runs it and writes its report."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import TypeVar

from .._audit import methods
from .._ckks.backend import library_version
from .._errors import AuditError, PeerError
from .._pooled import PlainSums
from .._progress import Progress
from .._protocol import messages as m
from .._protocol.link import FailedOnce, Wire
from .._protocol.session import Session
from .._records.evidence import Evaluation, Group
from .._records.figures import Figure
from .._records.report import CkksParameters, Cost, Encryption, Report, RowCounts
from .._report.disclosure import screened_report
from .._report.results import save_results
from .._split.source import Connection, EncryptedSums
from .._split.sums_comp import Mismatch
from .._tables.sharing import for_one_review
from .._types import JobKind
from .._verdict.verdict import in_words, judge, uncovered_rows
from .audit import AuditJob
from .events import conduct_events
from .job import Job, Outcome, Task
from .redlining import conduct_redlining
from .review import PooledReview, ScoreTestJob, SplitReview
from .safeguards import safeguards_of
from .versions import library_versions

S = TypeVar("S")
_Jobs = dict[JobKind, Callable[[Task, Session, S], Job]]  # on one kind of source
_POOLED_JOBS: _Jobs[PlainSums] = {"audit": AuditJob, "review": PooledReview, "score test": ScoreTestJob}
_SPLIT_JOBS: _Jobs[EncryptedSums] = {"audit": AuditJob, "review": SplitReview, "score test": ScoreTestJob}


def _session(task: Task, connect: Callable[[], Wire], progress: Progress, *, several: bool = False) -> Session:
    scenario, backend = task.scenario, task.scenario.crypto.backend
    method = methods.choose(scenario)
    refresh = scenario.crypto.refresh if method and not method.split else "none"
    proposal = m.Proposal(
        kind=task.kind,
        method=method.name if method else "",
        backend=backend,
        library=library_version(backend),
        refresh=refresh,
        several=several,
    )
    return Session(proposal, connect, progress, scenario.crypto.solve)


@contextmanager
def prepared(task: Task, connect: Callable[[], Wire], progress: Progress) -> Iterator[Job]:
    """The job, with its rows and terms settled. However the block ends, ML is told that it is over.

    Of a review of several events, it is the first part.
    """
    session = _session(task, connect, progress)
    try:
        yield _set_up(replace(task, scenario=task.scenario.parts()[0]), Connection(session))
        session.close()
    finally:
        session.terminate()


def _set_up(task: Task, connection: Connection) -> Job:
    scenario, session = task.scenario, connection.session
    if not scenario.split:
        return _POOLED_JOBS[task.kind](task, session, PlainSums(task.kind, scenario, task.trainer))
    try:
        return _SPLIT_JOBS[task.kind](task, session, EncryptedSums(scenario, connection))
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
    if task.scenario.redlining or len(task.scenario.parts()) > 1:
        with Series(connect, progress) as series:
            return series.conduct(task)
    started = started or time.perf_counter()
    cpu_started = time.process_time()
    with prepared(task, connect, progress) as job:
        _run(job, folder)
        farewell = job.session.close()
    return _outcome(job, farewell, started, cpu_started)


class Series:
    """Reviews, one after another. Those of split data share a connection, which ends with the block."""

    def __init__(self, connect: Callable[[], Wire], progress: Progress) -> None:
        self._connect, self._progress = connect, progress
        self._connection: Connection | None = None
        self._loss: PeerError | None = None  # which ended the connection

    def __enter__(self) -> "Series":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._connection:
            session = self._connection.session
            if not (kind or self._loss) and session.may_inquire:
                session.close()
            session.terminate()

    def conduct(self, task: Task) -> Outcome:
        if task.scenario.redlining:
            return conduct_redlining(replace(task, table=for_one_review(task.table)))
        return conduct_events(task, self._conduct_one) if len(task.scenario.parts()) > 1 else self._conduct_one(task)

    def _conduct_one(self, task: Task) -> Outcome:
        started, cpu_started = time.perf_counter(), time.process_time()
        with self._connected(task) as connection:
            job = _set_up(replace(task, table=for_one_review(task.table)), connection)
            _run(job, None)
        return _outcome(job, None, started, cpu_started)

    def count_rows(self, task: Task) -> RowCounts:
        """The rows of a review, or of its first part, as a dry run counts them."""
        if task.scenario.redlining:  # which asks nobody, and writes nothing
            return self.conduct(task).report.rows
        first = replace(task, scenario=task.scenario.parts()[0], table=for_one_review(task.table))
        with self._connected(task) as connection:
            return _set_up(first, connection).rows.counts

    def levels_at_ml(self, task: Task, column: str) -> m.LevelCounts:
        with self._connected(task) as connection:
            return connection.count_levels(column, task.scenario.report.min_cell)

    @contextmanager
    def _connected(self, task: Task) -> Iterator[Connection]:
        if not task.scenario.split:  # its session never reaches ML
            yield Connection(_session(task, self._connect, self._progress))
            return
        self._connection = self._connection or Connection(_session(task, self._connect, self._progress, several=True))
        session = self._connection.session
        if self._loss or not session.may_inquire:
            raise PeerError(f"The connection to ML ended before this review. {self._loss or ''}".strip())
        session.begin_review()
        try:
            yield self._connection
        except PeerError as error:
            self._loss = None if isinstance(error, FailedOnce) else error
            raise


def _run(job: Job, folder: Path | None) -> None:
    try:
        job.run(folder)
    except AuditError as error:
        job.results.failure, job.results.model = error, None


def _outcome(job: Job, farewell: m.Farewell | None, started: float, cpu_started: float) -> Outcome:
    results = job.results
    report = _report(job, farewell, time.perf_counter() - started, time.process_time() - cpu_started)
    alternatives = results.searched.models if results.searched else {}
    recipes = results.searched.recipes if results.searched else {}
    return Outcome(report, results.model, results.failure, alternatives, results.files, recipes)


def save_outcome(folder: Path, outcome: Outcome, origin: Path) -> list[str]:
    """Writes a job's results, and returns their names. The scenario's paths start at `origin`."""
    alternatives = {path: model.model_dump() for path, model in outcome.alternatives.items()} | outcome.recipes
    accepted = outcome.model.model_dump() if outcome.model else None
    return save_results(folder, outcome.report, accepted, alternatives, outcome.files, origin=origin)


def _report(job: Job, farewell: m.Farewell | None, seconds: float, cpu_seconds: float) -> Report:
    results, rows = job.results, job.rows
    last = results.rounds[-1] if results.model else None
    final = None if results.failure else last.evaluation if last else results.review
    judgement = judge(final, last, results.scores, rows.left_out, job.scenario)
    now = datetime.now(timezone.utc)
    whole = Report(
        format=1,
        status=results.failure.status if results.failure else job.success,
        reason=str(results.failure) if results.failure else None,
        created=now.isoformat(timespec="seconds"),
        rows=rows.counts,
        test_rows=rows.test_counts,
        left_out=rows.left_out,
        min_cell=rows.floor,
        notes=list(dict.fromkeys(results.notes)),
        perfect_proxies=results.perfect_proxies,
        rounds=results.rounds,
        review=results.review and _with_harm_only_if_found(results.review, judgement.figures),
        search=results.searched.record if results.searched else None,
        **vars(judgement),
        checked=True,
        scores=results.scores,
        protections=job.source.protections(),
        safeguards=safeguards_of(job),
        crypto=_encryption(job, farewell),
        cost=_cost(job, farewell, seconds, cpu_seconds),
        scenario=job.scenario,
        data=rows.digests,
        seeds={"parity": job.scenario.parity.seed},
        versions=library_versions(job.scenario.crypto.backend),
    )
    return in_words(screened_report(whole), now.date(), uncovered_rows(rows.left_out, job.scenario))


def _with_harm_only_if_found(review: Evaluation, figures: Sequence[Figure]) -> Evaluation:
    """A sum of money beside a gap that is no finding would read as one."""
    found = {(each.sensitive, each.group) for each in figures if each.status == "beyond" and each.is_overall}

    def costed(name: str, group: Group) -> Group:
        return group.model_copy(update={"harm": None}) if group.harm and (name, group.group) not in found else group

    sensitive = {
        name: each.model_copy(update={"groups": [costed(name, group) for group in each.groups]})
        for name, each in review.sensitive.items()
    }
    return review.model_copy(update={"sensitive": sensitive})


def _encryption(job: Job, farewell: m.Farewell | None) -> Encryption:
    session, proposal, method = job.session, job.session.job, methods.choose(job.scenario)
    return Encryption(
        backend=proposal.backend,
        encrypted=proposal.backend != "clear" and method is not None,
        security_bits=session.parameters.security_bits if method else 0,
        refresh=proposal.refresh,
        solve=method.solve if method else "comp",
        refreshes=session.refreshes,
        refresh_budget=session.refresh_budget,
        bootstraps=farewell.bootstraps if farewell else 0,
        parameters=CkksParameters(**asdict(session.parameters), lanes=job.results.lanes),
        sums_backend=session.sums_backend if job.scenario.split else None,
    )


def _cost(job: Job, farewell: m.Farewell | None, seconds: float, cpu_seconds: float) -> Cost:
    to_ml, to_comp, round_trips = job.session.traffic
    return Cost(
        seconds=round(seconds, 2),
        comp_cpu_seconds=round(cpu_seconds, 2),
        bytes_to_ml=to_ml,
        bytes_to_comp=to_comp,
        round_trips=round_trips,
        fit_seconds=job.results.fit_seconds,
        phase_seconds={phase: round(spent, 2) for phase, spent in job.session.seconds.items()},
        resumed_rounds=job.results.resumed_rounds,
        ml_cpu_seconds=round(farewell.cpu_seconds, 2) if farewell else None,
    )
