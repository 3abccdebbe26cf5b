"""The holder's rows for an audit: the training rows, and perhaps test rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from .._design.encoding import Encoding
from .._design.matrix import DesignMatrix
from .._design.sample import Sample, hold_out, joined_like, separate_sample, whole_sample, with_rare_joined
from .._design.selection import RowSelection
from .._design.target import outcome_labels
from .._evidence.holder.score import ExaminedScore, bare_score, deserving_of, model_score
from .._protocol.questions import ScoreQuestion
from .._search.holder.data import SearchData, audit_search_data, require_searchable
from .._tables.columns import Levels
from .._types import Bools
from .rows import HeldRows


class FittedModels(Protocol):
    """The models of an audit's rounds, without any sensitive feature."""

    design: DesignMatrix

    def coefficients(self, columns: Sequence[int]) -> Sequence[float]:
        """The coefficients of the model on these columns, in the table's units."""


class AuditRows(HeldRows):
    """Scores are examined on the test rows, if there are any."""

    models: FittedModels  # set by whoever fits them

    def _read(self) -> None:
        scenario, main = self.scenario, self.files[0]
        whole = whole_sample(main, scenario, scenario.further_scores)
        as_read, test = hold_out(whole, scenario.data.holdout, scenario.parity.seed)
        for test_file in self.files[1:]:
            test = separate_sample(test_file, scenario, as_read, scenario.further_scores)
        self.sample, notes = with_rare_joined(as_read, self.holding.floor)
        main.source.notes += notes
        self.test = test and joined_like(test, self.sample)
        examined = self.test or self.sample
        self.features, self.given = self.sample.features, examined.given
        self.training, self.examined = _marked(self.sample, main), _marked(examined, self.files[-1])
        if scenario.search:  # refuses now what could not be searched later
            require_searchable(self.sample.is_binary, examined.target, self.sample.target)

    def score(self, question: ScoreQuestion) -> ExaminedScore:
        examined, settings = self.test or self.sample, self.scenario.parity
        if question.model:
            coef = self.models.coefficients(question.model)
            return model_score(self.models.design, question.model, coef, examined, self.scenario)
        score = bare_score(self.further_score(question.column), self.given, examined.weights, settings)
        return replace(score, deserving=deserving_of(examined.target, settings)) if self.sample.is_binary else score

    def search_data(self, columns: Sequence[int]) -> SearchData:
        if self.scenario.search is None:
            return super().search_data(columns)
        return audit_search_data(self.models.design, columns, self.test, self.scenario)

    def _outcomes(self, file: RowSelection) -> Levels | None:
        data = self.scenario.data
        return outcome_labels(file.source, data, Encoding.of(data), binary=self.sample.is_binary)


def _marked(sample: Sample, file: RowSelection) -> Bools:
    return np.isin(np.arange(file.source.rows), sample.positions, kind="table")
