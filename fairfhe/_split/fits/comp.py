"""Comp's side of split data: it encrypts only the sensitive columns."""

from collections.abc import Sequence

import numpy as np

from ..._design.sample import suspected_codes
from ..._errors import InputError
from ..._evidence.comp.evaluation import PowerLost, with_predictability
from ..._fitting.features import FeatureSet
from ..._fitting.forecast import Forecast, describe
from ..._holder.half import CompHalf, TrainingHalf
from ..._limits import MAX_TERMS
from ..._protocol import messages as m
from ..._report.record import Disparity, Evaluation, MlPolicy, Protections
from ..._rows.study import Study
from ..._search.comp.trials import Trials, both_groups
from ...wald import Fit
from ..examiner import Examiner
from ..matching.comp import match_rows
from ..privacy.concealing import flood_bits
from ..sums.comp import Exchange
from ..sums.packing import for_sums
from ..trials import SplitTrials
from .forecast import estimate_cost
from .joining import complete_overlap, join, meeting_pairs, reweigh


class SplitComp(CompHalf):
    checked = True

    def prepare(self) -> Study:
        self.exchange = Exchange(self.session)
        match = match_rows(self.task, self.session)
        self.training, self.has_test_rows = match.training, match.test_rows is not None
        notes = [*self.task.table.notes, *match.at_ml.notes]
        if not self.task.scores_only:
            notes += suspected_codes(match.training.values())
        encrypted_columns = 0
        if match.at_ml.own:
            self.design, self.unit = join(match.at_ml.own, match.training, match.counts.used, self.scenario)
            own = len(self.design.sensitive_columns) + 1  # with their check
            encrypted_columns = own + (own + len(self.weighed_pairs) if self.weighed_pairs else 0)
        self.examiner = Examiner(self.task, match, self.exchange)
        encrypted_columns += self.examiner.width
        if encrypted_columns > MAX_TERMS:
            raise InputError(
                f"The sensitive levels need {encrypted_columns} encrypted columns, and the limit is {MAX_TERMS}. "
                "Join levels with data.merge."
            )
        design = self.design if self.task.trains else None
        return Study(
            match.counts, match.account, match.digests, notes, design, match.test_rows, self._protections(match.at_ml)
        )

    def _protections(self, at_ml: m.Matched) -> Protections:
        assert self.scenario.split is not None
        encrypted = self.session.job.backend != "clear"
        return Protections(
            matching=self.scenario.split.match,
            rerandomised=encrypted,
            flooding_bits=flood_bits(self.session.parameters) if encrypted else None,
            policy=MlPolicy(**dict(at_ml.policy)) if at_ml.policy else None,
        )

    @property
    def weighed_pairs(self) -> list[tuple[int, int]]:
        return meeting_pairs(self.design) if self.scenario.data.weights else []

    def forecast(self) -> str | None:
        if not self.task.trains:
            return None
        return describe(self.expected_cost(), self.design, len(self.design.features), self.session.job.backend)

    def expected_cost(self) -> Forecast:
        return estimate_cost(self.design, list(self.examiner.main.values()), self.scenario, self.session.parameters)

    def send_table(self) -> None:
        session = self.session
        if self.task.trains:
            session.send_terms(self.design)
        with session.timing("upload"):
            session.send_keys(for_sums(session.parameters).rotation_steps)
            session.send_key("public", session.keys.public_key())
        if self.task.trains:
            self._measure_overlap()
            self.features = FeatureSet(self.design, self.scenario)

    def _measure_overlap(self) -> None:
        """The cosines between ML's columns and Comp's are the one encrypted step of every fit."""
        design, unit, pairs = self.design, self.unit, self.weighed_pairs
        first, own = design.sensitive_columns[0], unit.shape[1]
        products = [unit[:, j - first] * unit[:, k - first] for j, k in pairs]
        self.encrypted = self.exchange.send(unit)
        self.weighed = self.exchange.send(np.column_stack([unit, *products]) if pairs else unit[:, :0])
        self.session.progress.step("Forming cross-products")
        with self.session.timing("training"):
            self.session.link.send(m.SplitProducts(columns=self.encrypted.columns, weighed=self.weighed.columns))
            complete_overlap(design, self.encrypted.receive_totals(len(design.terms) - own))
            if pairs:
                (sums,) = self.weighed.receive_totals(1)
                self.unit = unit / reweigh(design, sums[:own], sums[own:])

    def examine_scores(self) -> dict[str, dict[str, Disparity]]:
        with self.session.timing("evaluation"):
            return self.examiner.scores()

    def trials(self, columns: Sequence[int], final: Evaluation) -> Trials | None:
        groups = both_groups(*self.examiner.memberships, final)
        return groups and SplitTrials(self.exchange, columns, *groups)


class SplitAudit(SplitComp, TrainingHalf):
    def evaluate(self, columns: Sequence[int], fit: Fit, power_lost: PowerLost) -> Evaluation:
        design = self.design
        evaluation, _ = self.examiner.evaluate(design, columns, power_lost)
        sensitive = {}
        for name, found in evaluation.sensitive.items():
            sensitive[name] = with_predictability(found, design, columns, name)
        return evaluation.model_copy(update={"sensitive": sensitive})
