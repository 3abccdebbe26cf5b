"""The review of a score that exists already."""

from pathlib import Path

from .._errors import RunStatus
from .._evidence.comp.examiner import Examination
from .._evidence.comp.widths import noise_widths
from .._pooled.file_review import FileReviewer
from .._pooled.regressions import WholeRegressions
from .._pooled.sums import PlainSums
from .._protocol.questions import ScoreQuestion
from .._report.folder import FILE_REVIEW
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
        split = task.scenario.split
        known = read_known(task.table, task.scenario) if split and split.known else None
        super().__init__(task, session, source)
        if known and isinstance(source, EncryptedSums):
            source.spot_checker = SpotChecker(known, self.rows.examined.layout, self.scenario.parity.favourable)
        self._holder = source.holder if isinstance(source, PlainSums) else None
        self._file_reviewer = None
        if self.scenario.files and isinstance(source, PlainSums):  # the settings refuse [files] on split data
            self._file_reviewer = FileReviewer(source.holder.rows, self.scenario, self.scenario.files)
        if noise := self.rows.holdings.noise:
            self.results.notes += noise_widths(noise, self.rows.examined)
        else:  # the noise would drown any gap in a small part of the rows
            self._evaluator.look_at_subgroups()
            source.require_room(self._evaluator.columns)

    def preview(self) -> JobPreview:
        return JobPreview(self.results.notes, forecast=self._forecast())

    def _forecast(self) -> str:
        rows = self.rows.examined
        summed = len(rows.layout.positions) if self.scenario.split else rows.rows + rows.rest
        shape = ReviewShape(summed, self.rows.holdings.features, encrypted_columns(self._evaluator.columns))
        return forecast_review(shape, self.scenario, self.session.parameters)

    def run(self, folder: Path | None) -> None:
        progress = self.session.progress
        progress.note(self._forecast())
        self._test_further_scores()
        wanted = Examination(odds_ratios=not self.rows.holdings.noise)
        with self.session.timing("evaluation"):
            try:
                self.results.review = review = self._evaluator.evaluate(
                    ScoreQuestion(), "all", wanted, step=progress.step
                )
            except SpotCheckFailed:
                self.results.scores.clear()  # they came from the same file
                raise
        self.results.notes += self._evaluator.notes
        if self._holder:
            vectors = self._holder.vectors_of(ScoreQuestion())
            whole = WholeRegressions(vectors.examined, vectors.columns, self._holder.rows.examined, self.scenario)
            self.results.review = whole.added_to(review, self.rows.examined)
        self._search((), review)
        if self._file_reviewer:
            progress.step("Matching files")
            self.results.files = self._file_reviewer.match(review, self.rows.examined)
            self.results.notes.append(f"The file review is in {FILE_REVIEW}. It names people, so it is kept apart.")
