"""report.json: Comp's record of an audit."""

import platform
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timezone
from importlib import metadata

from .._report.record import Report
from .party import Outcome
from .study import Plan

FORMAT = 1
_LIBRARIES = ("fairfhe", "numpy", "scipy", "pandas", "pyzmq", "msgpack")


def build_report(study: Plan, outcome: Outcome, seconds: float) -> Report:
    job, failure = study.job, outcome.failure
    return Report.model_validate(
        {
            "format": FORMAT,
            "status": failure.status if failure else "accepted",
            "reason": str(failure) if failure else None,
            "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "rows": study.design.counts,
            "test_rows": study.held_out.counts() if study.held_out else None,
            "notes": study.notes,
            "perfect_proxies": study.features.perfect_proxies,
            "rounds": outcome.rounds,
            "checked": study.scenario.split is None,
            "scores": outcome.scores,
            "crypto": {
                "backend": job.backend,
                "encrypted": job.backend != "clear",
                "security_bits": job.parameters.security_bits,
                "refresh": job.refresh,
                "solve": job.solve,
                **outcome.renewals,
                "parameters": asdict(job.parameters) | {"lanes": job.layout.lanes},
            },
            "cost": {"seconds": round(seconds, 2)} | outcome.cost,
            "scenario": study.scenario.model_dump(),
            "data": study.digests,
            "seeds": {"parity": study.scenario.parity.seed},
            "versions": _versions(job.backend),
        }
    )


def _versions(backend: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in (*_LIBRARIES, backend) if backend != "clear" else _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
