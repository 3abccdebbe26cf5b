"""Comp's driver, which composes a job, runs it and writes its report."""

import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from .._audit import methods
from .._ckks.backend import library_version
from .._errors import AuditError
from .._pooled import PlainSums
from .._progress import Progress
from .._protocol import messages as m
from .._protocol.link import Wire
from .._protocol.session import Session
from .._records.evidence import Evaluation, Group
from .._records.figures import Figure
from .._records.report import CkksParameters, Cost, Encryption, Report
from .._report.disclosure import screened_report
from .._report.spreadsheet import MatchedFiles
from .._rows.models import Correction, SavedModel
from .._search.search import Recipe
from .._split.source import EncryptedSums
from .._split.sums_comp import Mismatch
from .._types import JobKind
from .._verdict.verdict import in_words, judge, uncovered_rows
from .audit import AuditJob
from .job import Job, Task
from .review import PooledReview, ScoreTestJob, SplitReview

_LIBRARIES = ("fairfhe", "numpy", "scipy", "pandas", "pyzmq", "msgpack")

S = TypeVar("S")
_Jobs = dict[JobKind, Callable[[Task, Session, S], Job]]  # on one kind of source
_POOLED_JOBS: _Jobs[PlainSums] = {"audit": AuditJob, "review": PooledReview, "score test": ScoreTestJob}
_SPLIT_JOBS: _Jobs[EncryptedSums] = {"audit": AuditJob, "review": SplitReview, "score test": ScoreTestJob}


@dataclass(frozen=True)
class Outcome:
    """What a job comes to. An audit that accepts no model has an outcome too."""

    report: Report
    model: SavedModel | None
    failure: AuditError | None
    alternatives: dict[str, SavedModel | Correction]  # by path
    files: MatchedFiles | None
    recipes: dict[str, Recipe]  # by path


@contextmanager
def prepared(task: Task, connect: Callable[[], Wire], progress: Progress) -> Iterator[Job]:
    """The job, with its rows and terms settled. However the block ends, ML is told that it is over."""
    scenario, backend = task.scenario, task.scenario.crypto.backend
    method = methods.choose(scenario)
    refresh = scenario.crypto.refresh if method and not method.split else "none"
    proposal = m.Proposal(
        kind=task.kind,
        method=method.name if method else "",
        backend=backend,
        library=library_version(backend),
        refresh=refresh,
    )
    session = Session(proposal, connect, progress, scenario.crypto.solve)
    try:
        yield _set_up(task, session)
        session.close()
    finally:
        session.terminate()


def _set_up(task: Task, session: Session) -> Job:
    scenario = task.scenario
    if not scenario.split:
        return _POOLED_JOBS[task.kind](task, session, PlainSums(task.kind, scenario, task.trainer))
    try:
        return _SPLIT_JOBS[task.kind](task, session, EncryptedSums(scenario, session))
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
    report = _report(job, farewell, time.perf_counter() - started, time.process_time() - cpu_started)
    alternatives = results.searched.models if results.searched else {}
    recipes = results.searched.recipes if results.searched else {}
    return Outcome(report, results.model, results.failure, alternatives, results.files, recipes)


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
        crypto=_encryption(job, farewell),
        cost=_cost(job, farewell, seconds, cpu_seconds),
        scenario=job.scenario,
        data=rows.digests,
        seeds={"parity": job.scenario.parity.seed},
        versions=_versions(job.scenario.crypto.backend),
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


def _versions(backend: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES if backend == "clear" else (*_LIBRARIES, "tenseal", backend):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
