"""What the three jobs have in common. Each is a choice of rows, a source of sums by group, and perhaps a fitter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._errors import AuditError, RunStatus
from .._evidence.examiner import Examination, ScoreEvaluator
from .._protocol.questions import ScoreQuestion
from .._protocol.session import Session
from .._protocol.source import SumSource
from .._records.evidence import Disparity, Evaluation
from .._records.report import Report, RoundResult
from .._report.spreadsheet import MatchedFiles
from .._rows.choice import Grouper, choose_rows
from .._rows.groups import memberships_of
from .._rows.models import Correction, SavedModel
from .._scenario.settings import Scenario
from .._search.search import Recipe, Searched, search
from .._search.trials import Trials
from .._tables.files import read_table
from .._tables.table import Table
from .._trainer import Trainer
from .._types import JobKind


@dataclass(frozen=True)
class Task:
    """What Comp is asked to do."""

    kind: JobKind
    scenario: Scenario
    table: Table
    test_table: Table | None = None
    trainer: Trainer | None = None  # of a pooled table


@dataclass(frozen=True)
class Outcome:
    """What a job comes to. An audit that accepts no model has an outcome too."""

    report: Report
    model: SavedModel | None
    failure: AuditError | None
    alternatives: dict[str, SavedModel | Correction]  # by path
    files: MatchedFiles | None
    recipes: dict[str, Recipe]  # by path


def job_of(scenario: Scenario) -> JobKind:
    """The job that a scenario file asks for. Only `fairfhe parity` asks for a score test."""
    return "review" if scenario.review else "audit"


def read_task(scenario: Scenario, folder: Path, trainer: Trainer | None = None) -> Task:
    """Reads Comp's tables. The scenario's paths start at `folder`."""
    data = scenario.data

    def read(path: str) -> Table:
        return read_table(folder / Path(path).expanduser(), data.sheet, data.header_row)

    return Task(job_of(scenario), scenario, read(data.path), read(data.test_path) if data.test_path else None, trainer)


@dataclass
class Results:
    """What gathers while a job runs."""

    notes: list[str] = field(default_factory=list)
    review: Evaluation | None = None
    scores: dict[str, dict[str, Disparity]] = field(default_factory=dict)
    searched: Searched | None = None
    files: MatchedFiles | None = None
    failure: AuditError | None = None
    rounds: list[RoundResult] = field(default_factory=list)  # this and the rest are an audit's
    resumed_rounds: int = 0
    perfect_proxies: dict[str, list[str]] = field(default_factory=dict)
    fit_seconds: list[float] = field(default_factory=list)
    model: SavedModel | None = None  # once one is accepted
    lanes: int = 1  # columns in one ciphertext


@dataclass(frozen=True)
class JobPreview:
    """What a dry run shows beyond the rows."""

    notes: Sequence[str] = ()
    terms: Sequence[str] = ()
    sensitive_terms: dict[str, Sequence[str]] = field(default_factory=dict)
    forecast: str | None = None


class Job(ABC):
    """A job in two stages. Making one sets it up: it settles and counts the rows, and refuses bad input.

    `run` asks its questions, and no figure is asked for before then.
    """

    success = RunStatus.REVIEWED

    def __init__(self, task: Task, session: Session, source: SumSource, grouper: Grouper = memberships_of) -> None:
        self.task, self.session, self.source = task, session, source
        tables = [task.table, task.test_table] if task.test_table else [task.table]
        self.rows = rows = choose_rows(source, task.scenario, tables, grouper)
        self.scenario = scenario = task.scenario
        if rows.holdings.noise:
            parity = scenario.parity.model_copy(update={"errors": "robust"})
            self.scenario = scenario.model_copy(update={"parity": parity})
        self.results = Results(list(rows.notes))
        self._evaluator = ScoreEvaluator(source, self.scenario, rows.examined, rows.training, rows.segments)
        source.require_room(self._evaluator.columns)

    @abstractmethod
    def run(self, folder: Path | None) -> None:
        """Fills `results`. An audit goes on from the rounds that are saved in `folder`, and saves each new one."""

    def preview(self) -> JobPreview:
        return JobPreview(self.results.notes)

    def _test_further_scores(self) -> None:
        with self.session.timing("evaluation"):
            for name in self.scenario.further_scores:
                self.session.progress.step(f"Testing {name}")
                question = ScoreQuestion(column=name)
                self.results.scores[name] = self._evaluator.disparities(question, Examination(odds_ratios=False))

    def _search(self, columns: Sequence[int], final: Evaluation) -> None:
        """Searches around the accepted model's columns or the reviewed score, if the scenario asks for it."""
        if self.scenario.search is None:
            return
        rows = self.rows
        self.session.progress.step("Searching for a less discriminatory alternative")
        with self.session.timing("search"):
            trials = Trials.of(self.source, columns, final, rows.training, rows.examined)
            self.results.searched = search(trials, final, self.scenario, self.session.progress)
