"""Audits and reviews from Python, and what they return."""

import html
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from fairfhe import InputError
from fairfhe._jobs.comp import conduct
from fairfhe._jobs.job import Task, job_of
from fairfhe._progress import Progress
from fairfhe._records.base import Json
from fairfhe._records.evidence import ColumnEvidence, Disparity, Group
from fairfhe._records.figures import Figure
from fairfhe._records.report import Check, Finding, Report
from fairfhe._records.search import Alternative
from fairfhe._report.page import render
from fairfhe._report.results import FRAME, save_results
from fairfhe._report.spreadsheet import MatchedFiles
from fairfhe._scenario.loading import validate
from fairfhe._scenario.settings import Scenario
from fairfhe._tables.files import from_frame
from fairfhe._trainer import Trainer, require_trainer, retrains
from fairfhe.model import Model

from ._claim import claim
from ._launcher import local_ml, on_demand
from ._plugins import is_trainable
from ._scores import Estimator, with_score

Label = str | float | bool
Settings = Mapping[str, Mapping[str, object]]

_TEST_COLUMNS = [
    "round",
    "sensitive",
    "term",
    "coef",
    "se",
    "coef_with",
    "se_with",
    "wald",
    "p",
    "p_adjusted",
    "flagged",
]
_FRAME_STYLE = "width: 100%; height: 48rem; border: 0; background: white"


@dataclass(repr=False, eq=False)
class AuditResult:
    """The result of an audit or a review, with its figures as DataFrames.

    `report` is report.json's content. `model` is None unless `status` is "accepted".
    `verdict` is "fails", "inconclusive" or "meets", or None if no model was accepted.
    `alternatives` has the models on a search's frontier, by name.
    `recipes` has the recipe of a retrained challenger, by name, if one is recommended.
    """

    report: Json
    model: Model | None
    alternatives: dict[str, Model] = field(default_factory=dict)
    recipes: dict[str, Json] = field(default_factory=dict)
    _matched: MatchedFiles | None = None

    def __post_init__(self) -> None:
        self.status: str = self.report["status"]
        self.verdict: str | None = self.report.get("verdict")

    @property
    def _typed(self) -> Report:
        return Report.model_validate(self.report)

    @property
    def _disparities(self) -> dict[str, Disparity]:
        final = self._typed.final
        return final.sensitive if final else {}

    @property
    def checks(self) -> pd.DataFrame:
        """A row for each check behind the verdict."""
        return pd.DataFrame([dict(check) for check in self._typed.checks], columns=list(Check.model_fields))

    @property
    def figures(self) -> pd.DataFrame:
        """A row for each figure that was judged, with its limit and status, the worst first."""
        rows = [figure.model_dump(mode="json") for figure in self._typed.figures]
        return pd.DataFrame(rows, columns=Figure.stored_keys())

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each way in which the accepted model, or the reviewed score, falls short of the policy."""
        report = self._typed
        if report.final is None or not (report.verdict or report.findings):
            reason = report.reason or report.verdict_reason
            warnings.warn(f"An empty table of findings clears nothing here. {reason}", stacklevel=2)
        rows = [finding.model_dump(mode="json") for finding in report.findings]
        return pd.DataFrame(rows, columns=list(Finding.model_fields))

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each sensitive feature and group. An undefined or withheld figure is NaN."""
        rows = [
            {"sensitive": name, **group.model_dump()}
            for name, disparity in self._disparities.items()
            for group in disparity.groups
        ]
        keys = [key for key in Group.stored_keys() if key not in ("within", "calibration_curve")]  # tables, not figures
        figures = [name for name in keys if name not in ("group", "reference", "withheld", "status")]
        return pd.DataFrame(rows, columns=["sensitive", *keys]).astype(dict.fromkeys(figures, float))

    @property
    def columns(self) -> pd.DataFrame:
        """A row for each sensitive feature and column. `gap` maps each group to the column's part of its gap."""
        rows = [
            {"sensitive": name, "column": column, **dict(evidence)}
            for name, disparity in self._disparities.items()
            for column, evidence in disparity.columns.items()
        ]
        table = pd.DataFrame(rows, columns=["sensitive", "column", *ColumnEvidence.model_fields])
        return table.astype({"auc": float, "auc_low": float, "power_lost": float, "proxy": bool})

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each model that a search tried."""
        search = self._typed.search
        if not (search and search.candidates):
            return pd.DataFrame(columns=list(Alternative.model_fields))
        return pd.DataFrame(map(dict, search.candidates))

    @property
    def rounds(self) -> pd.DataFrame:
        """A row for each round of an audit."""
        rows = [
            {"round": number, "terms": len(record.model.coef), "flagged": record.flagged}
            | record.evaluation.model_dump(include={"accuracy", "auc", "rmse"}, exclude_unset=True)
            for number, record in enumerate(self._typed.rounds, 1)
        ]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["round", "terms", "flagged"])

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
        return pd.DataFrame(rows, columns=_TEST_COLUMNS)

    @property
    def files(self) -> pd.DataFrame | None:
        """A row for each pair of a comparative file review, or None without [files]. It names people."""
        return self._matched.pairs if self._matched else None

    def save(self, folder: str | Path) -> None:
        """Writes the report, its scenario and manifest, and any model.json or files.xlsx, as `fairfhe run` does."""
        paths = self.candidates.dropna(subset="model").set_index("name")["model"]
        alternatives = {paths[name]: model.as_dict() for name, model in self.alternatives.items()}
        alternatives |= {paths[name]: recipe for name, recipe in self.recipes.items()}
        accepted = self.model.as_dict() if self.model else None
        with claim(Path(folder)):
            save_results(Path(folder), self._typed, accepted, alternatives, self._matched)

    def __repr__(self) -> str:
        report = self._typed
        parts = [f"verdict: {report.verdict}"] if report.verdict else []
        parts.append(report.reason or report.status)
        if report.final and (report.verdict or report.findings):
            parts.append(f"{len(report.findings)} findings")
        if not report.review:
            parts.append(f"{len(report.rounds)} rounds")
        return f"<AuditResult: {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        """The page goes in a frame, which keeps its styles out of the notebook."""
        page = html.escape(render(self._typed))
        return f'<iframe title="fairfhe report" sandbox style="{_FRAME_STYLE}" srcdoc="{page}"></iframe>'


def audit(
    data: pd.DataFrame,
    *,
    target: str,
    sensitive: str | Sequence[str],
    positive: Label | Sequence[Label] | None = None,
    features: Sequence[str] | None = None,
    kind: Literal["linear", "logistic"] = "linear",
    test_data: pd.DataFrame | None = None,
    ml_data: pd.DataFrame | None = None,
    key: str | None = None,
    settings: Settings | None = None,
    workers: int | None = None,
    ml_test_data: pd.DataFrame | None = None,
) -> AuditResult:
    """Runs an encrypted audit, with this process as Comp and a new one as ML.

    With split data, `data` is Comp's table, `ml_data` is ML's, and the column `key` joins them. Test rows
    are then `test_data` and `ml_test_data`.
    `settings` takes a scenario's other tables, such as {"model": {"ridge": 1.0}}. Raises InputError for bad
    input and PeerError if ML fails. An audit that accepts no model is returned, with its reason.
    """
    arguments: Settings = {
        "data": {"target": target, "sensitive": sensitive, "positive": positive, "features": features},
        "model": {"kind": kind},
        "split": {"key": key},
    }
    scenario = _scenario("audit", ml_data, arguments, settings or {})
    require_trainer(scenario, given=False)
    if test_data is not None and scenario.review:
        raise InputError("`test_data` is for an audit: a review trains nothing.")
    if (ml_test_data is not None) != (test_data is not None and ml_data is not None):
        raise InputError("Test rows on split data need both `test_data` and `ml_test_data`.")
    task = Task(
        job_of(scenario), scenario, from_frame(data), None if test_data is None else from_frame(test_data, "test_data")
    )
    return _run(task, ml_data, workers, ml_test_data)


def review(
    model_or_scores: Estimator | ArrayLike,
    data: pd.DataFrame,
    *,
    sensitive: str | Sequence[str],
    target: str | None = None,
    positive: Label | Sequence[Label] | None = None,
    features: Sequence[str] | None = None,
    favourable: Literal["high", "low"] | None = None,
    cut_off: float | None = None,
    approval_rate: float | None = None,
    given: str | Sequence[str] = (),
    ml_data: pd.DataFrame | None = None,
    key: str | None = None,
    settings: Settings | None = None,
    workers: int | None = None,
    absorb: str | Sequence[str] = (),
    errors: Literal["classical", "robust"] | None = None,
    cluster: str | None = None,
) -> AuditResult:
    """Examines an existing score for proxies and disparities. Nothing is trained.

    It takes a fitted model of scikit-learn, LightGBM, XGBoost or statsmodels, a score for each row, or a column's name.
    A classifier's score is the chance of `positive`. `favourable` says which scores are good for the
    applicant. With split data, the scores belong to the rows of `ml_data`. `given`, `absorb`, `errors` and `cluster`
    are the settings of [parity], and settings={"pricing": {...}} reviews a price. The other arguments are those of
    `audit`.
    """
    adjustment = {"given": given, "absorb": absorb, "errors": errors, "cluster": cluster}
    arguments: Settings = {
        "data": {"target": target, "sensitive": sensitive, "positive": positive, "features": features},
        "parity": {"favourable": favourable, "cut_off": cut_off, "approval_rate": approval_rate} | adjustment,
        "split": {"key": key},
    }
    draft = _scenario("review", ml_data, arguments, settings or {}, {"review": {"score": "(not yet a column)"}})
    require_trainer(draft, given=is_trainable(model_or_scores))
    estimator = _unfitted(model_or_scores) if retrains(draft) else None
    scored = with_score(model_or_scores, data, ml_data, draft.data, draft.split.key if draft.split else None)
    stated_reads = draft.review.reads if draft.review else []
    settled: Settings = {
        "review": {"score": scored.score, "reads": list(dict.fromkeys([*stated_reads, *scored.reads]))},
        "data": {
            "features": scored.features,
            "positive": draft.data.positive if draft.data.target else None,  # it may only have chosen a class
        },
    }
    scenario = _scenario("review", ml_data, arguments, settings or {}, settled)
    if ml_data is None:
        trainer = None if estimator is None else Trainer(lambda: [estimator])
        return _run(Task("review", scenario, from_frame(scored.frame), trainer=trainer), None, workers)
    return _run(Task("review", scenario, from_frame(data)), scored.frame, workers, estimator=estimator)


def _unfitted(model: object) -> object:
    """An estimator that cannot be copied is left for the search to report, so that the review is kept."""
    try:
        from sklearn.base import clone

        return clone(model)
    except Exception:  # a user's class can raise anything
        return model


def _scenario(origin: str, ml_data: pd.DataFrame | None, *layers: Settings) -> Scenario:
    """A later layer overrules an earlier one, key by key."""
    tables: dict[str, dict[str, object]] = {"data": {"path": FRAME}, "split": {}}
    for layer in layers:
        for name, table in layer.items():
            tables.setdefault(name, {}).update(table)
    if all(value is None for value in tables["split"].values()):
        del tables["split"]
    if ("split" in tables) != (ml_data is not None):
        raise InputError("Split data needs both `ml_data`, which is ML's table, and `key`, a column of both tables.")
    return validate(tables, origin)


def _run(
    task: Task,
    ml_data: pd.DataFrame | None,
    workers: int | None,
    ml_test_data: pd.DataFrame | None = None,
    estimator: object = None,
) -> AuditResult:
    if workers is not None and workers < 1:
        raise InputError("`workers` must be at least 1.")
    ml_file = None if ml_data is None else _as_parquet(ml_data)
    test_file = None if ml_test_data is None else _as_parquet(ml_test_data)
    with on_demand(partial(local_ml, workers, data=ml_file, test_data=test_file, estimator=estimator)) as connect:
        outcome = conduct(task, connect, Progress())
    candidates = outcome.report.search.candidates if outcome.report.search else []
    alternatives = {
        each.name: Model(outcome.alternatives[each.model]) for each in candidates if each.model in outcome.alternatives
    }
    recipes = {each.name: outcome.recipes[each.model] for each in candidates if each.model in outcome.recipes}
    model = Model(outcome.model) if outcome.model else None
    return AuditResult(outcome.report.as_dict(), model, alternatives, recipes, outcome.files)


def _as_parquet(frame: pd.DataFrame) -> bytes:
    """The table as Parquet. It reaches ML through a pipe, so that nothing stays however this process ends."""
    table = from_frame(frame, "ml_data")
    cells = pd.DataFrame({name: _storable(column) for name, column in table.cells().items()})
    return (cells.set_index(table.index_names) if table.index_names else cells).to_parquet()


def _storable(column: pd.Series) -> pd.Series:
    """Parquet has one type to a column, so numbers beside codes such as "Exempt" go as text, as they would in CSV."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        with suppress(pa.ArrowException, OverflowError):
            pa.array(column)
            return column
    return column.astype(object).map(str, na_action="ignore")
