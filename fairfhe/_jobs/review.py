"""The review of a score that exists already."""

from pathlib import Path

from .._errors import RunStatus
from .._evidence.comp.evaluation import ScoreEvaluator
from .._evidence.comp.examiner import Examination
from .._evidence.comp.widths import noise_widths
from .._pooled.file_review import FileReviewer
from .._pooled.sums import PlainSums
from .._protocol.questions import ScoreQuestion
from .._report.folder import FILE_REVIEW
from .._rows.choice import choose_rows
from .._session.session import Session
from .._split.comp import EncryptedSums
from .._split.spot_check.comp import SpotChecker, SpotCheckFailed
from .._split.spot_check.known import read_known
from .._split.sums.comp import encrypted_columns
from .._sums.comp import SumSource
from .job import Job, JobPreview
from .review_forecast import ReviewShape, forecast_review
from .task import Task


class ReviewJob(Job):
    success = RunStatus.REVIEWED

    def __init__(self, task: Task, session: Session, source: SumSource) -> None:
        super().__init__(task, session, source)
        split = self.scenario.split
        known = read_known(task.table, self.scenario) if split and split.known else None
        self.rows = rows = choose_rows(source, self.scenario, task.table)
        self.results.notes += rows.notes
        if known:
            assert isinstance(source, EncryptedSums)
            source.spot_checker = SpotChecker(known, rows.offered, rows.positions, self.scenario.parity.favourable)
        self._file_reviewer = None
        if self.scenario.files:
            assert isinstance(source, PlainSums)  # the settings refuse [files] on split data
            self._file_reviewer = FileReviewer(source.holder.rows, self.scenario, self.scenario.files)
        self._memberships = rows.memberships(rows.examined)
        if rows.noise:
            self.results.notes += noise_widths(rows.noise, self._memberships)
            self.scenario = self.scenario.model_copy(
                update={"parity": self.scenario.parity.model_copy(update={"errors": "robust"})}
            )
        wanted = Examination(odds_ratios=not rows.noise)
        self._evaluator = ScoreEvaluator(
            source, self.scenario, wanted, self._memberships, rows.controlled, segments=rows.segments
        )
        self._further = self._further_scores()
        source.require_room([*self._evaluator.columns, *self._further.columns])

    def preview(self) -> JobPreview:
        return JobPreview(self.results.notes, forecast=self._forecast())

    def _forecast(self) -> str:
        shape = ReviewShape(len(self.rows.controlled), self.rows.features, encrypted_columns(self._evaluator.columns))
        return forecast_review(shape, self.scenario, self.session.parameters)

    def run(self, folder: Path | None) -> None:
        progress = self.session.progress
        progress.note(self._forecast())
        self.source.start()
        self._test_further_scores(self._further)
        with self.session.timing("evaluation"):
            try:
                self.results.review = review = self._evaluator.evaluate(ScoreQuestion(), "all", step=progress.step)
            except SpotCheckFailed:
                self.results.scores.clear()  # they came from the same file
                raise
        self.results.notes += self._evaluator.notes
        self._search((), review)
        if self._file_reviewer:
            progress.step("Matching files")
            self.results.files = self._file_reviewer.match(review, self._memberships)
            self.results.notes.append(f"The file review is in {FILE_REVIEW}. It names people, so it is kept apart.")
