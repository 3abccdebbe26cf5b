"""The review of a score that exists already, and the lone test of `fairfhe parity`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .. import parity
from .._evidence.examiner import Examination, noise_widths
from .._files import FILE_REVIEW
from .._forecast import ReviewShape, forecast_review
from .._pooled import PlainSums, WholeRegressions
from .._protocol.questions import ScoreQuestion
from .._protocol.session import Session
from .._protocol.source import SumSource
from .._records.evidence import Evaluation
from .._rows.groups import Membership, Memberships, RowLabels, groups_of, is_age, is_plain_number, memberships_of
from .._scenario.settings import Parity
from .._split.source import EncryptedSums
from .._split.spot_check import SpotChecker, SpotCheckFailed, read_known
from .._split.sums_comp import encrypted_columns
from .._stats.arrays import is_discrete
from .._stats.labels import PROTECTED_AGE
from .._tables.columns import Column, Numbers, Shares, as_series, setting_for
from .file_review import FileReviewer, conclusion_notes
from .job import Job, JobPreview, Task


class ReviewJob(Job):
    """What a review asks of any source of sums."""

    def __init__(self, task: Task, session: Session, source: SumSource) -> None:
        super().__init__(task, session, source)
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
        shape = ReviewShape(summed, self.rows.holdings.workload, encrypted_columns(self._evaluator.columns))
        return forecast_review(shape, self.scenario)

    def run(self, folder: Path | None) -> None:
        self.session.progress.note(self._forecast())
        self._test_further_scores()
        self._search((), self._examine())

    def _examine(self) -> Evaluation:
        wanted, step = Examination(odds_ratios=not self.rows.holdings.noise), self.session.progress.step
        with self.session.timing("evaluation"):
            self.results.review = self._evaluator.evaluate(ScoreQuestion(), "all", wanted, step=step)
        self.results.notes += self._evaluator.notes
        return self.results.review


class SplitReview(ReviewJob):
    """A review of split data, which can check ML's file against the results that Comp knows."""

    def __init__(self, task: Task, session: Session, source: EncryptedSums) -> None:
        split = task.scenario.split
        known = read_known(task.table, task.scenario) if split and split.known else None
        super().__init__(task, session, source)
        if known:
            source.spot_checker = SpotChecker(known, self.rows.examined.layout, self.scenario.parity.favourable)

    def _examine(self) -> Evaluation:
        try:
            return super()._examine()
        except SpotCheckFailed:
            self.results.scores.clear()  # they came from the same file
            raise


class PooledReview(ReviewJob):
    """A review of a pooled table, whose rows can also give the whole regressions and the file review."""

    def __init__(self, task: Task, session: Session, source: PlainSums) -> None:
        super().__init__(task, session, source)
        self._holder, files = source.holder, self.scenario.files
        self._file_reviewer = FileReviewer(source.holder.rows, self.scenario, files) if files else None

    def run(self, folder: Path | None) -> None:
        super().run(folder)
        if self._file_reviewer and self.results.review:
            self.session.progress.step("Matching files")
            self.results.files = self._file_reviewer.match(self.results.review, self.rows.examined)
            self.results.notes.append(f"The file review is in {FILE_REVIEW}. It names people, so it is kept apart.")
            self.results.notes += conclusion_notes(self.results.files)

    def _examine(self) -> Evaluation:
        review, vectors = super()._examine(), self._holder.vectors_of(ScoreQuestion())
        whole = WholeRegressions(vectors.examined, vectors.columns, self._holder.rows.examined, self.scenario)
        self.results.review = whole.added_to(review, self.rows.examined)
        return review


class ScoreTestJob(Job):
    """The test of one score against one sensitive feature, or against several crossed.

    Groups are compared only if the scenario says which scores are favourable.
    """

    def __init__(self, task: Task, session: Session, source: SumSource) -> None:
        self.compares_groups = "favourable" in task.scenario.parity.model_fields_set
        super().__init__(task, session, source, self._as_one_feature)
        (self.groups,) = self.rows.examined.features.values()

    def run(self, folder: Path | None) -> None:
        assert self.scenario.review is not None
        wanted = Examination(odds_ratios=self.compares_groups, test_digits=self.source.reliable_digits)
        self.results.scores[self.scenario.review.score] = self._evaluator.disparities(ScoreQuestion(), wanted)
        self.results.notes += self._evaluator.notes

    def _as_one_feature(
        self, columns: Mapping[str, Column], training: Mapping[str, Column], settings: Parity
    ) -> Memberships:
        first = next(iter(columns))
        if isinstance(columns[first], Shares):
            return memberships_of({first: columns[first]}, training, settings)
        reference = setting_for(first, settings.reference)
        complete = np.flatnonzero(np.logical_and.reduce([column.present for column in columns.values()]))
        tested = {name: self._as_tested(column.take(complete), settings) for name, column in columns.items()}
        groups = parity.intersection(*(self._as_groups(name, values, reference) for name, values in tested.items()))
        membership = Membership.of_labels(first, complete, groups, reference)
        if len(tested) == 1:
            return {first: replace(membership, tested=tested[first], is_number=isinstance(columns[first], Numbers))}
        crossed = [values for values in tested.values() if is_discrete(values)]
        if len(crossed) > 1:  # a gap can lie in a pair of groups, and in neither feature alone
            tested[" & ".join(tested)] = parity.intersection(*crossed)
        return {first: replace(membership, tested=pd.DataFrame(tested))}

    def _as_tested(self, column: Column, settings: Parity) -> RowLabels:
        """A number is tested as it is, unless it has codes or is cut."""
        if is_plain_number(column) and setting_for(column.name, settings.cuts) is None:
            return as_series(column).rename(column.name)
        return groups_of(column, column, settings)

    def _as_groups(self, name: str, values: RowLabels, reference: str | None) -> RowLabels:
        """Each value is a group, but an age is cut at 62 unless the reference is itself an age."""
        if is_discrete(values):
            return values
        if not self.compares_groups:
            return values * 0  # a number's test needs no groups
        by_year = reference is not None and reference.isdigit()
        return values if by_year or not is_age(name, values.to_numpy(float)) else parity.cut(values, PROTECTED_AGE)
