"""Audits from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fairfhe import InputError
from fairfhe._audit.comp import conduct
from fairfhe._comp.progress import Progress
from fairfhe._comp.study import Task
from fairfhe._data.files import from_frame
from fairfhe._data.scenario import validate
from fairfhe._report.record import Json, Report
from fairfhe._report.results import save_results
from fairfhe.model import Model

from ._claim import claim
from ._processes.launcher import local_ml
from ._processes.workers import all_cores


class AuditResult:
    """`report` is report.json's content. `model` is None unless `status` is "accepted"."""

    def __init__(self, report: Json, model: Model | None) -> None:
        self.report, self.model = report, model
        self.status: str = report["status"]

    @property
    def _typed(self) -> Report:
        return Report.model_validate(self.report)

    @property
    def rounds(self) -> pd.DataFrame:
        rows = [
            {"round": number, "terms": len(record.model.coef), "flagged": record.flagged}
            | record.evaluation.model_dump(include={"accuracy", "auc", "rmse"}, exclude_unset=True)
            for number, record in enumerate(self._typed.rounds, 1)
        ]
        return pd.DataFrame(rows)

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each round, sensitive feature and term."""
        rows = [
            {
                "round": number,
                "sensitive": name,
                "term": term,
                "coef": record.model.coef[term],
                "se": record.model.se[term],
                "coef_with": test.coef[term],
                "se_with": test.se[term],
                "wald": test.wald[term],
                "p": test.p[term],
                "p_adjusted": test.p_adjusted[term],
                "flagged": term in test.flagged,
            }
            for number, record in enumerate(self._typed.rounds, 1)
            for name, test in record.tests.items()
            for term in test.wald
        ]
        return pd.DataFrame(rows)

    def save(self, folder: str | Path) -> None:
        """Writes report.json, report.html and model.json, as `fairfhe run` does."""
        with claim(Path(folder)):
            save_results(Path(folder), self.report, self.model.as_dict() if self.model else None)

    def __repr__(self) -> str:
        report = self._typed
        return f"<AuditResult: {report.reason or report.status}; {len(report.rounds)} rounds>"


def audit(
    data: pd.DataFrame,
    *,
    target: str,
    sensitive: str | Sequence[str],
    positive: str | float | bool | None = None,
    features: Sequence[str] | None = None,
    kind: Literal["linear", "logistic"] = "linear",
    test_data: pd.DataFrame | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    workers: int | None = None,
) -> AuditResult:
    """Runs an encrypted audit, with this process as Comp and a new one as ML.

    `settings` takes a scenario's other tables, such as {"model": {"ridge": 1.0}}. Raises InputError for bad
    input and PeerError if ML fails. An audit that accepts no model is returned, with its reason.
    """
    if workers is not None and workers < 1:
        raise InputError("`workers` must be at least 1.")
    tables = dict(settings or {})
    roles = {"path": "DataFrame", "target": target, "sensitive": sensitive, "positive": positive, "features": features}
    tables |= {"data": {**roles, **tables.get("data", {})}, "model": {"kind": kind, **tables.get("model", {})}}
    scenario = validate(tables, "audit")
    if scenario.split:
        raise InputError("A scenario with [split] needs ML's file, so only `fairfhe run` and `fairfhe comp` take it.")
    task = Task(scenario, from_frame(data), None if test_data is None else from_frame(test_data, "test_data"))
    with local_ml(workers or all_cores()) as wire:
        outcome = conduct(task, wire, Progress())
    return AuditResult(outcome.report.as_dict(), Model(outcome.model) if outcome.model else None)
