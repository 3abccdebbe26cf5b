"""Comp encrypts only the sensitive columns. It has none of ML's rows, so it cannot check these fits."""

from collections.abc import Sequence

import numpy as np

from ..._comp.check import Estimate, solve_linear
from ..._comp.evaluation import PowerLost, with_correlation, with_predictability
from ..._comp.features import FeatureSet
from ..._comp.forecast import describe
from ..._comp.grouping import is_plain_number
from ..._comp.half import ReviewingHalf, TrainingHalf
from ..._comp.study import Study
from ..._data.sample import suspected_codes
from ..._errors import InputError
from ..._limits import MAX_TERMS
from ..._protocol import messages as m
from ..._report.record import Disparity, Evaluation, RowCounts
from ...wald import Fit
from .bundles import slot_steps
from .examiner import Examiner
from .exchange import Exchange
from .forecast import estimate_cost
from .joining import complete_overlap, join, meeting_pairs, reweigh
from .matching import match_rows
from .precision import require_precise


class Half(TrainingHalf, ReviewingHalf):
    digits = 6
    checked = False

    def prepare(self) -> Study:
        if self.scenario.data.test_path or self.task.test_table:
            raise InputError("[split] takes no test_path: ML has one file.")
        self._exchange = Exchange(self.session)
        match = match_rows(self.task, self.session)
        self._training, self._held_out = match.training, match.counts.held_out
        notes = [*self.task.table.notes, *match.at_ml.notes]
        if not self.task.scores_only:
            notes += suspected_codes(match.training.values())
        encrypted_columns = 0
        if match.at_ml.own:
            self.design, self._unit = join(match.at_ml.own, match.training, match.counts.used, self.scenario)
            encrypted_columns = len(self.design.sensitive_columns) + len(self._weighed_pairs)
        self._examiner = Examiner(self.task, match, self._exchange)
        encrypted_columns += self._examiner.width
        if encrypted_columns > MAX_TERMS:
            raise InputError(
                f"The sensitive levels need {encrypted_columns} encrypted columns, and the limit is {MAX_TERMS}. "
                "Join levels with data.merge."
            )
        digests = {"sha256": self.task.table.digest, "ml_sha256": match.at_ml.digest}
        test_rows = RowCounts(read=self._held_out, used=self._held_out, dropped=0) if self._held_out else None
        return Study(match.counts, match.account, digests, notes, self.design if self.task.trains else None, test_rows)

    @property
    def _weighed_pairs(self) -> list[tuple[int, int]]:
        return meeting_pairs(self.design) if self.scenario.data.weights else []

    def forecast(self) -> str | None:
        if not self.task.trains:
            return None
        cost = estimate_cost(self.design, list(self._examiner.main.values()), self.scenario, self.session.parameters)
        return describe(cost, self.design, len(self.design.features), self.session.job.backend)

    def send_table(self) -> None:
        session = self.session
        if self.task.trains:
            session.send_terms(self.design)
        with session.timing("upload"):
            session.send_keys(slot_steps(session.parameters.slots))
        if self.task.trains:
            self._measure_overlap()
            self.features = FeatureSet(self.design, self.scenario)

    def _measure_overlap(self) -> None:
        """The cosines between ML's columns and Comp's are the one encrypted step of every fit."""
        design, unit, pairs = self.design, self._unit, self._weighed_pairs
        first, own = design.sensitive_columns[0], unit.shape[1]
        products = [unit[:, j - first] * unit[:, k - first] for j, k in pairs]
        weighed = self._exchange.send(np.column_stack([unit, *products]))
        encrypted = weighed.subset(range(own))
        count = len(design.terms) - own
        self.session.progress.step("Forming cross-products")
        with self.session.timing("training"):
            self.session.link.send(m.SplitProducts(columns=encrypted.columns, weighed=weighed.columns if pairs else ()))
            complete_overlap(design, encrypted.receive_in_blocks(count))
            if pairs:
                (sums,) = weighed.receive_totals(1)
                reweigh(design, sums[:own], sums[own:])

    def examine_scores(self) -> dict[str, dict[str, Disparity]]:
        with self.session.timing("evaluation"):
            return self._examiner.scores()

    def review(self) -> tuple[Evaluation, Sequence[str]]:
        self.session.progress.step("Examining the score")
        with self.session.timing("evaluation"):
            return self._examiner.evaluate(None, (), {})

    def fit(self, columns: Sequence[int]) -> Estimate:
        estimate = solve_linear(self.design.overlap, list(columns), self.design.rows)
        encrypted = np.isin(columns, self.design.sensitive_columns)
        require_precise(estimate, encrypted, self.design.rows, weighted=bool(self.scenario.data.weights))
        return estimate

    def evaluate(self, columns: Sequence[int], fit: Fit, power_lost: PowerLost) -> Evaluation:
        design = self.design
        evaluation, _ = self._examiner.evaluate(design, columns, power_lost)
        sensitive = {}
        for name, found in evaluation.sensitive.items():
            found = with_predictability(found, design, columns, name)
            if is_plain_number(self._training[name]) and not self._held_out:  # Comp has the training rows' sums only
                found = with_correlation(found, self._correlation(list(columns), *design.sensitive[name]))
            sensitive[name] = found
        return evaluation.model_copy(update={"sensitive": sensitive})

    def _correlation(self, columns: list[int], j: int) -> float:
        """Of the model's score with column j."""
        coef, covariance = self.fit(columns).coef, self.design.covariance
        variance = coef @ covariance[np.ix_(columns, columns)] @ coef
        return float(coef @ covariance[columns, j] / np.sqrt(variance * covariance[j, j]))
