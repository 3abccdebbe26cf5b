"""Audits and reviews from Python."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Literal

import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from fairfhe import InputError
from fairfhe._jobs.comp import conduct
from fairfhe._jobs.task import Task, job_of
from fairfhe._ml.trainer import Trainer, require_trainer, retrains
from fairfhe._protocol.link import Wire
from fairfhe._scenario.loading import validate
from fairfhe._scenario.settings import Scenario
from fairfhe._session.progress import Progress
from fairfhe._tables.readers.files import from_frame
from fairfhe._threads import all_cores
from fairfhe.model import Model

from ._processes.launcher import local_ml
from ._processes.trainer import is_trainable
from ._result import AuditResult
from ._scores import Estimator, with_score

Label = str | float | bool
Settings = Mapping[str, Mapping[str, object]]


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
    tables: dict[str, dict[str, object]] = {"data": {"path": "DataFrame"}, "split": {}}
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
    with ExitStack() as stack:
        ml_file = None if ml_data is None else stack.enter_context(_private_file(ml_data))
        test_file = None if ml_test_data is None else stack.enter_context(_private_file(ml_test_data))

        def connect() -> Wire:
            return stack.enter_context(
                local_ml(workers or all_cores(), data=ml_file, test_data=test_file, estimator=estimator)
            )

        outcome = conduct(task, connect, Progress())
    candidates = outcome.report.search.candidates if outcome.report.search else []
    alternatives = {
        each.name: Model(outcome.alternatives[each.model]) for each in candidates if each.model in outcome.alternatives
    }
    recipes = {each.name: outcome.recipes[each.model] for each in candidates if each.model in outcome.recipes}
    model = Model(outcome.model) if outcome.model else None
    return AuditResult(outcome.report.as_dict(), model, alternatives, outcome.files, recipes)


@contextmanager
def _private_file(frame: pd.DataFrame) -> Iterator[IO[bytes]]:
    """The table as Parquet, in a file with no name, so that nothing stays however this process ends."""
    table = from_frame(frame, "ml_data")
    cells = pd.DataFrame({name: _storable(column) for name, column in table.cells().items()})
    with tempfile.TemporaryFile() as file:
        (cells.set_index(table.index_names) if table.index_names else cells).to_parquet(file)
        file.seek(0)  # this flushes it, and on macOS ML reads from this position
        yield file


def _storable(column: pd.Series) -> pd.Series:
    """Parquet has one type to a column, so numbers beside codes such as "Exempt" go as text, as they would in CSV."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).map(str, na_action="ignore")
    try:
        pa.array(column)
    except (pa.ArrowException, OverflowError):
        return column.astype(object).map(str, na_action="ignore")
    return column
