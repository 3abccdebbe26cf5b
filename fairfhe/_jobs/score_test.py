"""The test of one score against one sensitive feature, or against several crossed: `fairfhe parity`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .. import parity
from .._errors import RunStatus
from .._evidence.comp.examiner import Examination
from .._evidence.comp.grouping import RowLabels, groups_of, is_age, is_plain_number
from .._evidence.comp.membership import Membership, Memberships, memberships_of
from .._protocol.questions import ScoreQuestion
from .._scenario.settings import Parity
from .._session.session import Session
from .._stats.ages import PROTECTED_AGE
from .._stats.arrays import is_discrete
from .._sums.comp import SumSource
from .._tables.columns import Column, Numbers, Shares, as_series
from .._tables.names import setting_for
from .job import Job
from .task import Task


class ScoreTestJob(Job):
    """Groups are compared only if the scenario says which scores are favourable."""

    success = RunStatus.REVIEWED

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
