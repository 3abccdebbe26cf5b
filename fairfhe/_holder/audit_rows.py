"""The holder's rows for an audit: the training rows, and perhaps test rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from .._design.encoding import Encoding
from .._design.matrix import DesignMatrix
from .._design.sample import Sample, hold_out, separate_sample, whole_sample
from .._design.target import outcome_labels
from .._evidence.holder.score import ExaminedScore, bare_score, deserving_of, model_score
from .._protocol.questions import ScoreQuestion
from .._search.holder.data import SearchData, audit_search_data, require_searchable
from .._tables.columns import Levels
from .rows import HeldRows, OfferedTable


class FittedModels(Protocol):
    """The models of an audit's rounds, without any sensitive feature."""

    design: DesignMatrix

    def coefficients(self, columns: Sequence[int]) -> Sequence[float]:
        """The coefficients of the model on these columns, in the table's units."""


class AuditRows(HeldRows):
    """Scores are examined on the test rows, if there are any."""

    models: FittedModels  # set by whoever fits them

    def _read(self) -> None:
        data, offered = self.scenario.data, self._offered
        whole = whole_sample(self.selection, self.scenario, self.scenario.further_scores)
        whole = replace(whole, sensitive={name: each.take(whole.positions) for name, each in offered.sensitive.items()})
        self._as_read, held_out = hold_out(
            whole, data.holdout, self.scenario.parity.seed, by_content=self._gate.draws_by_content
        )
        self._pass_sample(self._as_read)
        self.features = self._gate.features(self._as_read.features)
        self.training = replace(self._as_read, features=self.features)
        self.held_out = held_out.positions if held_out else self.held_out
        self._examine(held_out)

    def add_test_file(self, offered: OfferedTable) -> None:
        """From here on, `selection` and the facts are those of the test file."""
        self._offered, self.selection = offered, offered.selection()
        self._examine(separate_sample(self.selection, self.scenario, self._as_read, self.scenario.further_scores))
        self._pass_columns()

    def _pass_sample(self, sample: Sample) -> None:
        self._pass_weights(sample.weights)
        for name, values in [(self.scenario.data.target, sample.target), *sample.challengers.items()]:
            self._gate.number(name, values)

    def _examine(self, test: Sample | None) -> None:
        if test:
            self._pass_sample(test)
        self.test = test and replace(test, features=self._gate.test_features(test.features))
        self.given = (self.test or self.training).given
        if self.scenario.search:  # refuses now what could not be searched later
            require_searchable(self.training.is_binary, (self.test or self.training).target, self.training.target)

    def score(self, question: ScoreQuestion) -> ExaminedScore:
        examined, settings = self.test or self.training, self.scenario.parity
        if question.model:
            coef = self.models.coefficients(question.model)
            return model_score(self.models.design, question.model, coef, examined, self.scenario)
        score = bare_score(self._score_column(question.column), self.given, examined.weights, settings)
        return replace(score, deserving=deserving_of(examined.target, settings)) if self.training.is_binary else score

    def search_data(self, columns: Sequence[int]) -> SearchData:
        if self.scenario.search is None:
            return super().search_data(columns)
        return audit_search_data(self.models.design, columns, self.test, self.scenario)

    def outcome_labels(self) -> Levels | None:
        data = self.scenario.data
        return outcome_labels(self.selection.source, data, Encoding.of(data), binary=self.training.is_binary)
