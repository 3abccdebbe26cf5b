"""What an audit comes to, and its report."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from importlib import metadata

from .._design.model import SavedModel
from .._errors import AuditError, RunStatus
from .._holder.half import CompHalf
from .._protocol.messages import Farewell
from .._report.record import CkksParameters, Cost, Disparity, Encryption, Evaluation, Finding, Report, RoundResult
from .._rows.study import Study
from .._search.comp.conducting import Searched
from .._verdict.findings import disparities, findings_of

_LIBRARIES = ("fairfhe", "numpy", "scipy", "pandas", "pyzmq", "msgpack")


@dataclass
class Tally:
    """What gathers while an audit runs."""

    rounds: list[RoundResult] = field(default_factory=list)
    resumed_rounds: int = 0
    review: Evaluation | None = None
    scores: dict[str, dict[str, Disparity]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    fit_seconds: list[float] = field(default_factory=list)
    model: SavedModel | None = None  # once one is accepted
    columns: Sequence[int] = ()  # of that model
    searched: Searched | None = None
    failure: AuditError | None = None
    farewell: Farewell | None = None


@dataclass(frozen=True)
class Outcome:
    """An audit that accepts no model is an outcome too."""

    report: Report
    model: SavedModel | None
    failure: AuditError | None
    alternatives: dict[str, SavedModel]  # by path


def build_report(half: CompHalf, study: Study, tally: Tally, seconds: float, cpu_seconds: float) -> Report:
    success = RunStatus.ACCEPTED if half.task.trains else RunStatus.REVIEWED
    features = half.features
    return Report(
        format=1,
        status=tally.failure.status if tally.failure else success,
        reason=str(tally.failure) if tally.failure else None,
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        rows=study.rows,
        test_rows=study.test_rows,
        left_out=study.account,
        notes=list(dict.fromkeys([*study.notes, *(features.notes if features else []), *tally.notes])),
        perfect_proxies=features.perfect_proxies if features else {},
        rounds=tally.rounds,
        review=tally.review,
        search=tally.searched.record if tally.searched else None,
        findings=_findings(half, study, tally),
        checked=half.checked,
        scores=tally.scores,
        protections=study.protections,
        crypto=_encryption(half, tally),
        cost=_cost(half, tally, seconds, cpu_seconds),
        scenario=half.scenario,
        data=study.digests,
        seeds={"parity": half.scenario.parity.seed},
        versions=_versions(half.scenario.crypto.backend),
    )


def _findings(half: CompHalf, study: Study, tally: Tally) -> list[Finding]:
    policy = half.scenario.policy
    last = tally.rounds[-1] if tally.model else None
    findings = findings_of(last.evaluation if last else tally.review, last, study.account, policy)
    for score, by_feature in tally.scores.items():
        for name, found in by_feature.items():
            findings += disparities(name, found, policy, score)
    return findings


def _encryption(half: CompHalf, tally: Tally) -> Encryption:
    session, job = half.session, half.session.job
    return Encryption(
        backend=job.backend,
        encrypted=job.backend != "clear" and half.needs.uses_ml,
        security_bits=session.parameters.security_bits if half.needs.uses_ml else 0,
        refresh=job.refresh,
        solve=half.needs.solve,
        refreshes=session.refreshes,
        refresh_budget=session.refresh_budget,
        bootstraps=tally.farewell.bootstraps if tally.farewell else 0,
        parameters=CkksParameters(**asdict(session.parameters), lanes=half.lanes),
    )


def _cost(half: CompHalf, tally: Tally, seconds: float, cpu_seconds: float) -> Cost:
    to_ml, to_comp, round_trips = half.session.traffic
    return Cost(
        seconds=round(seconds, 2),
        comp_cpu_seconds=round(cpu_seconds, 2),
        bytes_to_ml=to_ml,
        bytes_to_comp=to_comp,
        round_trips=round_trips,
        fit_seconds=tally.fit_seconds,
        phase_seconds={phase: round(spent, 2) for phase, spent in half.session.seconds.items()},
        resumed_rounds=tally.resumed_rounds,
        ml_cpu_seconds=round(tally.farewell.cpu_seconds, 2) if tally.farewell else None,
    )


def _versions(backend: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES if backend == "clear" else (*_LIBRARIES, backend):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
