"""The review of a score that exists already."""

from pathlib import Path

from .._errors import RunStatus
from .._evidence.comp.evaluation import ScoreEvaluator
from .._evidence.comp.examiner import Examination
from .._protocol.questions import ScoreQuestion
from .._rows.choice import choose_rows
from .._session.session import Session
from .._sums.comp import SumSource
from .job import Job
from .task import Task


class ReviewJob(Job):
    success = RunStatus.REVIEWED

    def __init__(self, task: Task, session: Session, source: SumSource) -> None:
        super().__init__(task, session, source)
        self.rows = rows = choose_rows(source, self.scenario, task.table)
        self.results.notes += rows.notes
        self._evaluator = ScoreEvaluator(
            source, self.scenario, Examination(), rows.memberships(rows.examined), rows.controlled
        )
        self._further = self._further_scores()
        source.require_room([*self._evaluator.columns, *self._further.columns])

    def run(self, folder: Path | None) -> None:
        self.source.start()
        self._test_further_scores(self._further)
        self.session.progress.step("Examining the score")
        with self.session.timing("evaluation"):
            self.results.review = review = self._evaluator.evaluate(ScoreQuestion(), "all")
        self.results.notes += self._evaluator.notes
        self._search((), review)
