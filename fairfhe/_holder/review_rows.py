"""The holder's rows for a review."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._design.encoding import Encoding
from .._design.reviewed import read_review, read_score
from .._design.selection import label_counts
from .._design.target import outcome_labels
from .._errors import InputError
from .._evidence.holder.randomised import randomised_score, require_unbiased
from .._evidence.holder.score import ExaminedScore, bare_score, dividing, review_cut_off, reviewed_score
from .._protocol.questions import LabelCount, ScoreQuestion
from .._search.holder.data import SearchData, review_search_data
from .._stats.figures import approvals, require_dividing
from .._tables.columns import Levels
from .memory import require_memory
from .rows import HeldRows

_SAMPLE_ROWS = 10_000
_MANY_VALUES = 200  # a control that has more in the sample is surely taken as continuous


class ReviewRows(HeldRows):
    def _read(self) -> None:
        scenario = self.scenario
        assert scenario.review is not None
        self._noise = self._gate.noise_of(scenario.review.score)
        if self._noise:
            require_unbiased(self._noise, scenario)
        reviewed = read_review(self.selection, scenario, scenario.further_scores)
        numbers = reviewed.given.head(_SAMPLE_ROWS).select_dtypes("number")
        require_memory(len(reviewed.score), len(reviewed.features), int((numbers.nunique() > _MANY_VALUES).sum()))
        self.noise = self._noise.variance(reviewed.score) if self._noise else 0.0
        require_dividing(scenario.parity.cut_off, reviewed.score)
        self._gate.number(scenario.review.score, reviewed.score)
        self.features, self.given = self._gate.features(reviewed.features), reviewed.given
        self._reviewed = replace(reviewed, features=self.features)
        self._pass_review()
        if scenario.search:  # refuses now what could not be searched later
            self._search_data = review_search_data(self._reviewed, scenario)

    def _pass_review(self) -> None:
        rows, scenario = self._reviewed, self.scenario
        self._pass_weights(rows.weights)
        for name, values in [*rows.contributions.items(), *rows.challengers.items()]:
            self._gate.number(name, values)
        if rows.target is not None:
            self._gate.number(scenario.data.target, rows.target)
        if rows.unit_costs is not None:
            self._gate.number("the loans' cost", rows.unit_costs)
        if (cut_off := review_cut_off(rows, scenario.parity)) is not None:
            self._gate.cut_offs(rows.score, [cut_off], required=True)

    def score(self, question: ScoreQuestion) -> ExaminedScore:
        if question.column:
            return bare_score(
                self._score_column(question.column), self.given, self._reviewed.weights, self.scenario.parity
            )
        if self._noise:
            return randomised_score(self._reviewed, self._noise, self.scenario)
        return reviewed_score(self._reviewed, self.scenario.parity)

    def search_data(self, columns: Sequence[int]) -> SearchData:
        return self._search_data if self.scenario.search else super().search_data(columns)

    def outcome_labels(self) -> Levels | None:
        data = self.scenario.data
        return outcome_labels(self.selection.source, data, Encoding.of(data), binary=self._reviewed.binary)

    def decision_counts(self) -> tuple[LabelCount, ...]:
        """A score with no cut-off is divided at its median."""
        selection, settings, used = self.selection, self.scenario.parity, self._reviewed.score
        if not len(lost := np.flatnonzero(selection.passing & ~selection.used)):
            return ()
        try:
            scores = np.append(used, read_score(selection.source.take(lost), self.scenario).values)
        except InputError:  # rows that only the holder has were never read, so they may hold anything
            scores = np.append(used, np.full(len(lost), np.nan))
        cut_off, names = review_cut_off(self._reviewed, settings), ("denied", "approved")
        if cut_off is None:
            cut_off, names = dividing(used, None, 0.5), ("the worse half", "the better half")
        codes = np.where(np.isnan(scores), -1, approvals(scores, cut_off, settings.favourable)).astype(np.int64)
        is_used = np.arange(len(scores)) < len(used)
        return tuple(label_counts(Levels.of("decision", codes, names), np.ones(len(scores), bool), is_used))
