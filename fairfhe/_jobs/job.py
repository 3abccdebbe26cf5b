"""What the three jobs have in common. Each is a choice of rows, a source of sums by group, and perhaps a fitter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._design.model import SavedModel
from .._errors import AuditError, RunStatus
from .._evidence.comp.evaluation import ScoreEvaluator
from .._evidence.comp.examiner import Examination
from .._protocol.questions import ScoreQuestion
from .._report.evidence_record import Disparity, Evaluation
from .._report.matched_files import MatchedFiles
from .._report.record import RoundResult
from .._rows.choice import ChosenRows
from .._search.comp.conducting import Searched, search
from .._search.comp.trials import Trials
from .._session.session import Session
from .._sums.comp import SumSource
from .task import Task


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
    """Making one settles the rows and refuses bad input. Nothing is encrypted before `run`."""

    success: RunStatus
    rows: ChosenRows

    def __init__(self, task: Task, session: Session, source: SumSource) -> None:
        self.task, self.scenario, self.session, self.source = task, task.scenario, session, source
        self.results = Results()

    @abstractmethod
    def run(self, folder: Path | None) -> None:
        """Fills `results`. An audit goes on from the rounds that are saved in `folder`, and saves each new one."""

    def preview(self) -> JobPreview:
        return JobPreview(self.results.notes)

    def _further_scores(self) -> ScoreEvaluator:
        """The evaluator of split.scores, which has no groups where there are none."""
        memberships = self.rows.memberships(self.rows.examined) if self.scenario.further_scores else {}
        return ScoreEvaluator(
            self.source, self.scenario, Examination(odds_ratios=False), memberships, self.rows.controlled
        )

    def _test_further_scores(self, evaluator: ScoreEvaluator) -> None:
        with self.session.timing("evaluation"):
            for name in self.scenario.further_scores:
                self.session.progress.step(f"Testing {name}")
                self.results.scores[name] = evaluator.disparities(ScoreQuestion(column=name))

    def _search(self, columns: Sequence[int], final: Evaluation) -> None:
        """Searches around the accepted model's columns or the reviewed score, if the scenario asks for it."""
        if self.scenario.search is None:
            return
        rows = self.rows
        self.session.progress.step("Searching for a less discriminatory alternative")
        with self.session.timing("search"):
            test = rows.memberships(rows.examined) if rows.test_counts else None
            trials = Trials.of(self.source, columns, final, rows.memberships(rows.training), test)
            self.results.searched = search(trials, final, self.scenario, self.session.progress)
