"""The holder's rows for a review."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from .._design.encoding import Encoding
from .._design.reviewed import read_review, read_score
from .._design.selection import RowSelection
from .._design.target import outcome_labels
from .._errors import InputError
from .._evidence.holder.randomised import randomised_score, require_unbiased
from .._evidence.holder.score import ExaminedScore, bare_score, dividing, review_cut_off, reviewed_score
from .._notes import Code, Refusal
from .._protocol.questions import ScoreQuestion
from .._search.holder.data import SearchData, review_search_data
from .._stats.figures import approvals, require_dividing
from .._tables.columns import Levels
from .._tables.names import setting_for
from .memory import require_memory
from .rows import HeldRows

_SAMPLE_ROWS = 10_000
_MANY_VALUES = 200  # a control that has more in the sample is surely taken as continuous


class ReviewRows(HeldRows):
    def _read(self) -> None:
        scenario = self.scenario
        assert scenario.review is not None
        self._noise = setting_for(scenario.review.score, self.holding.noise)
        if self._noise:
            require_unbiased(self._noise, scenario)
        reviewed = read_review(self.files[0], scenario, scenario.further_scores)
        numbers = reviewed.given.head(_SAMPLE_ROWS).select_dtypes("number")
        require_memory(len(reviewed.score), len(reviewed.features), int((numbers.nunique() > _MANY_VALUES).sum()))
        self.noise = self._noise.variance(reviewed.score) if self._noise else 0.0
        if "favourable" not in scenario.parity.model_fields_set and len(pd.unique(reviewed.score)) > 2:
            raise Refusal(Code.NO_DIRECTION, column=scenario.review.score)
        require_dividing(scenario.parity.cut_off, reviewed.score)
        self._reviewed, self.features, self.given = reviewed, reviewed.features, reviewed.given
        self.training = self.examined = self.files[0].used
        if scenario.search:  # refuses now what could not be searched later
            self._search_data = review_search_data(reviewed, scenario, self.holding.floor)

    def score(self, question: ScoreQuestion) -> ExaminedScore:
        if question.column:
            return bare_score(
                self.further_score(question.column), self.given, self._reviewed.weights, self.scenario.parity
            )
        if self._noise:
            return randomised_score(self._reviewed, self._noise, self.scenario)
        return reviewed_score(self._reviewed, self.scenario.parity)

    def search_data(self, columns: Sequence[int]) -> SearchData:
        return self._search_data if self.scenario.search else super().search_data(columns)

    def _outcomes(self, file: RowSelection) -> Levels | None:
        data = self.scenario.data
        return outcome_labels(file.source, data, Encoding.of(data), binary=self._reviewed.binary)

    def _decisions(self) -> Levels:
        """The decision in each row that passes the filters. A score with no cut-off is divided at its median."""
        file, settings = self.files[0], self.scenario.parity
        scores = np.full(len(file.used), np.nan)
        scores[file.used] = self._reviewed.score
        if len(lost := np.flatnonzero(file.passing & ~file.used)):
            with suppress(InputError):  # some of these rows were never read, so they may hold anything
                scores[lost] = read_score(file.source.take(lost), self.scenario).values
        cut_off, names = review_cut_off(self._reviewed, settings), ("denied", "approved")
        if cut_off is None:
            cut_off, names = dividing(self._reviewed.score, None, 0.5), ("the worse half", "the better half")
        codes = np.where(np.isnan(scores), -1, approvals(scores, cut_off, settings.favourable)).astype(np.int64)
        return Levels.of("decision", codes, names)
