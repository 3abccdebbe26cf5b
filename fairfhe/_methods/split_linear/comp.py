"""Comp encrypts only the sensitive columns. It has none of ML's rows, so it cannot check these fits."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..._comp.check import Estimate, solve_linear
from ..._comp.evaluation import predictability, with_correlation
from ..._comp.features import FeatureSet
from ..._comp.forecast import describe
from ..._comp.grouping import groups_of, is_plain_number
from ..._comp.half import CompHalf
from ..._comp.study import Study
from ..._data.model import SavedModel, model_cut_off
from ..._data.names import setting_for
from ..._data.sample import suspected_codes
from ..._errors import InputError
from ..._limits import MAX_TERMS
from ..._protocol import messages as m
from ..._report.record import Disparity, Evaluation, RowCounts
from .bundles import COLUMNS_PER_BLOCK, slot_steps
from .exchange import Exchange
from .forecast import estimate_cost
from .groups import EncryptedFeature, Grouped, encrypt_feature, grouped
from .joining import complete_overlap, join, meeting_pairs, reweigh
from .matching import match_rows
from .precision import require_precise


class Half(CompHalf):
    digits = 6
    checked = False

    def prepare(self) -> Study:
        if self.scenario.data.test_path or self.task.test_table:
            raise InputError("[split] takes no test_path: ML has one file.")
        self._exchange = Exchange(self.session)
        match = match_rows(self.task, self.session)
        self._training, self._sensitive = match.training, match.examined
        self._held_out = match.counts.held_out
        notes = [*self.task.table.notes, *match.at_ml.notes]
        self._for_models: dict[str, Grouped] = {}
        encrypted_columns = 0
        if match.at_ml.own:
            self.design, self._unit = join(match.at_ml.own, match.training, match.counts.used, self.scenario)
            self._for_models = self._group_for_models()
            encrypted_columns = len(self.design.sensitive_columns) + len(self._weighed_pairs)
            notes += suspected_codes(match.training.values())
        self._for_scores = self._group_for_scores() if self._scores else {}
        encrypted_columns += sum(each.width for each in (*self._for_models.values(), *self._for_scores.values()))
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

    @property
    def _scores(self) -> list[str]:
        return self.scenario.split.scores if self.scenario.split else []

    def _group_for_models(self) -> dict[str, Grouped]:
        settings = self.scenario.parity
        return {
            name: grouped(column, groups_of(column, self._training[name], settings), settings, continuous=False)
            for name, column in self._sensitive.items()
        }

    def _group_for_scores(self) -> dict[str, Grouped]:
        """ML's own scores are tested against a number itself, unless the scenario cuts it."""
        settings, found = self.scenario.parity, {}
        for name, column in self._sensitive.items():
            uncut = setting_for(name, settings.cuts) is None
            found[name] = grouped(column, self.task.grouping(column, settings), settings, continuous=uncut)
        return found

    def forecast(self) -> str | None:
        if not self.task.trains:
            return None
        cost = estimate_cost(self.design, list(self._for_models.values()), self.scenario, self.session.parameters)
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
            sizes = [min(COLUMNS_PER_BLOCK, count - start) for start in range(0, count, COLUMNS_PER_BLOCK)]
            complete_overlap(design, np.vstack([encrypted.receive_totals(size) for size in sizes]))
            if pairs:
                (sums,) = weighed.receive_totals(1)
                reweigh(design, sums[:own], sums[own:])

    def examine_scores(self) -> dict[str, dict[str, Disparity]]:
        found: dict[str, dict[str, Disparity]] = {score: {} for score in self._scores}
        for name, groups in self._for_scores.items():
            feature = encrypt_feature(self._exchange, groups)
            for score in found:
                self.session.progress.step(f"Testing {score} against {name}")
                with self.session.timing("evaluation"):
                    found[score][name], _ = feature.examine(score=score)
        return found

    def fit(self, columns: Sequence[int]) -> Estimate:
        estimate = solve_linear(self.design.overlap, list(columns), self.design.rows)
        encrypted = np.isin(columns, self.design.sensitive_columns)
        require_precise(estimate, encrypted, self.design.rows, weighted=bool(self.scenario.data.weights))
        return estimate

    @cached_property
    def _encrypted_features(self) -> dict[str, EncryptedFeature]:
        return {name: encrypt_feature(self._exchange, groups) for name, groups in self._for_models.items()}

    def evaluate(self, model: SavedModel, columns: Sequence[int]) -> Evaluation:
        design, settings = self.design, self.scenario.parity
        sensitive = {}
        for name, feature in self._encrypted_features.items():
            found, quality = feature.examine(model=tuple(columns))
            found = found.model_copy(update={"predicted_r2": predictability(design, columns, design.sensitive[name])})
            if is_plain_number(self._training[name]) and not self._held_out:  # Comp has the training rows' sums only
                found = with_correlation(found, self._correlation(list(columns), *design.sensitive[name]))
            sensitive[name] = found
        return Evaluation(
            on="test" if self._held_out else "training",
            rows=self._held_out or design.rows,
            cut_off=model_cut_off(self.scenario, design),
            favourable=settings.favourable,
            given=settings.given,
            sensitive=sensitive,
            **quality,
        )

    def _correlation(self, columns: list[int], j: int) -> float:
        """Of the model's score with column j."""
        coef, covariance = self.fit(columns).coef, self.design.covariance
        variance = coef @ covariance[np.ix_(columns, columns)] @ coef
        return float(coef @ covariance[columns, j] / np.sqrt(variance * covariance[j, j]))
