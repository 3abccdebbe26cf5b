"""Comp examines the score by its encrypted sums, and adds the groups to ML's regression of approval."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from ..._errors import AuditError, RunStatus
from ..._evidence.comp.adjustment import put_odds_ratios
from ..._evidence.comp.disparity import GroupSums
from ..._holder.half import ReviewingHalf
from ..._limits import MAX_TERMS_SPLIT_LOGISTIC
from ..._report.record import Evaluation
from ..._stats.parity_result import SMALL_GROUP
from ..regression.alone import Alone, receive_alone
from ..regression.comp import RegressionComp
from ..regression.newton import Objective

_DAMPING = 1e-5  # of the shift from ML's fit. It holds still what has no optimum, and moves an error by 0.005 %


class Half(RegressionComp, ReviewingHalf):
    _alone: Alone | None = None

    def review(self) -> tuple[Evaluation, Sequence[str]]:
        self.session.progress.step("Examining the score")
        self._notes: list[str] = []
        with self.session.timing("evaluation"):
            evaluation, notes = self.examiner.evaluate(None, (), {}, self._add_odds_ratios)
        return evaluation, [*notes, *self._notes]

    def _add_odds_ratios(self, name: str, sums: GroupSums, figures: pd.DataFrame) -> None:
        controls = sums.outline.controls
        if not controls or sums.outline.cut_off is None or len(figures) < 2:
            return
        if controls > MAX_TERMS_SPLIT_LOGISTIC:
            self._notes.append(f"There are no odds ratios: split data allows {MAX_TERMS_SPLIT_LOGISTIC} controls.")
            return
        self.session.progress.step(f"Adjusting the odds of approval by {name}")
        try:
            self._regress(sums, figures)
        except AuditError as error:
            if error.status == RunStatus.CHECK_FAILED:
                raise
            self._notes.append(f"{name} has no odds ratios: it all but settles approval, and the fit has no optimum.")
        else:
            if len(sums.shown) < len(sums.membership.names):
                self._notes.append(f"In the odds ratios of {name}, groups under {SMALL_GROUP} rows join the reference.")

    def _regress(self, sums: GroupSums, figures: pd.DataFrame) -> None:
        terms, membership = sums.outline.controls, sums.membership
        self._alone = self._alone or receive_alone(self.session.link, terms)
        others = ~figures["reference"].to_numpy(bool)
        lengths = np.sqrt(sums.weight[others])
        columns = membership.matrix[:, sums.shown[others]].toarray() / lengths
        pairs = combinations_with_replacement(range(len(lengths)), 2)
        meeting = [(j, k) for j, k in pairs if j == k or membership.probabilistic]
        size = terms + len(lengths)
        objective = Objective(np.zeros(size), np.full(size, _DAMPING), np.pad(1 / lengths, (terms, 0)))
        fit = self.regress(self._alone, columns, meeting, objective)
        errors = np.sqrt(np.diag(fit.inverse)[terms:]) / lengths
        put_odds_ratios(figures, (fit.coef[terms:] / lengths).round(4), errors.round(4))
