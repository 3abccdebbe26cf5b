"""What a job comes to, and its report."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from importlib import metadata

from .._design.correction import Correction
from .._design.model import SavedModel
from .._errors import AuditError
from .._protocol.messages import Farewell
from .._report.disclosure import screened_report
from .._report.evidence_record import Evaluation, Group
from .._report.figure_record import Figure
from .._report.matched_files import MatchedFiles
from .._report.record import CkksParameters, Cost, Encryption, Report
from .._search.comp.conducting import Recipe
from .._verdict.verdict import in_words, judge, uncovered_rows
from . import methods
from .job import Job

_LIBRARIES = ("fairfhe", "numpy", "scipy", "pandas", "pyzmq", "msgpack")


@dataclass(frozen=True)
class Outcome:
    """An audit that accepts no model is an outcome too."""

    report: Report
    model: SavedModel | None
    failure: AuditError | None
    alternatives: dict[str, SavedModel | Correction]  # by path
    files: MatchedFiles | None = None
    recipes: dict[str, Recipe] = field(default_factory=dict)  # by path


def build_report(job: Job, farewell: Farewell | None, seconds: float, cpu_seconds: float) -> Report:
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


def _encryption(job: Job, farewell: Farewell | None) -> Encryption:
    session, proposal, needs = job.session, job.session.job, methods.choose(job.scenario)
    return Encryption(
        backend=proposal.backend,
        encrypted=proposal.backend != "clear" and needs is not None,
        security_bits=session.parameters.security_bits if needs else 0,
        refresh=proposal.refresh,
        solve=needs.solve if needs else "comp",
        refreshes=session.refreshes,
        refresh_budget=session.refresh_budget,
        bootstraps=farewell.bootstraps if farewell else 0,
        parameters=CkksParameters(**asdict(session.parameters), lanes=job.results.lanes),
    )


def _cost(job: Job, farewell: Farewell | None, seconds: float, cpu_seconds: float) -> Cost:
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
    for name in _LIBRARIES if backend == "clear" else (*_LIBRARIES, backend):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
