"""Comp's side of a pooled table: it encrypts the rows, checks every fit against them, and evaluates in plain."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._design.matrix import DesignMatrix
from .._design.model import check_cut_off
from .._design.sample import Sample, hold_out, separate_sample, whole_sample
from .._design.selection import RowSelection
from .._errors import AuditError, InputError
from .._evidence.comp.disparity import evaluation_of
from .._evidence.comp.evaluation import PowerLost, bin_counts, examine, with_predictability
from .._evidence.comp.membership import Membership, membership_of
from .._evidence.comp.proxies import as_the_model_bins, telling
from .._evidence.holder.score import model_subject
from .._evidence.holder.vectors import portray
from .._fitting import check
from .._fitting.check import Estimate
from .._fitting.features import FeatureSet
from .._fitting.forecast import ROUNDS, describe, evaluation_seconds
from .._holder.half import TrainingHalf
from .._protocol import messages as m
from .._report.record import Evaluation, RowCounts
from .._rows.losses import pooled_account, row_counts
from .._rows.study import Study
from .._search.comp.trials import PooledTrials, Trials, both_groups
from .._search.holder.data import audit_material, require_searchable
from .._types import Floats
from ..wald import Fit
from .forecast import Work, estimate_cost
from .separation import refuse_separating_column, refuse_separation
from .shape import shape_of


class PooledComp(TrainingHalf):
    checked = True
    design: DesignMatrix
    features: FeatureSet

    @abstractmethod
    def expected_work(self, fits: int) -> Work: ...

    @abstractmethod
    def receive_estimate(self, columns: list[int]) -> Estimate:
        """The method's own turns. `fit` checks what comes of them."""

    def prepare(self) -> Study:
        scenario, table, test_table = self.scenario, self.task.table, self.task.test_table
        selection = RowSelection(table)
        whole = whole_sample(selection, scenario)
        sample, self._held_out = hold_out(whole, scenario.data.holdout, scenario.parity.seed)
        self.design = design = DesignMatrix(sample, scenario)
        if reason := self.needs.refusal(scenario.crypto.backend, scenario.crypto.refresh, len(design.terms) - 1):
            raise InputError(reason)
        self.features = FeatureSet(design, scenario)
        self.shape = shape_of(self.needs, self.session.parameters, design.rows, design.sources)
        self.layout = self.shape.layout
        self.lanes = self.layout.lanes
        if self.shape.inverted:
            self.features.require_invertible(self.session.parameters.pivot_floor)
        aside = self._held_out.rows if self._held_out else 0
        test_rows = RowCounts(read=aside, used=aside, dropped=0) if aside else None
        digests = {"sha256": table.digest}
        if test_table:
            test_selection = RowSelection(test_table)
            self._held_out = separate_sample(test_selection, scenario, sample)
            test_rows = row_counts(test_selection)
            digests["test_sha256"] = test_table.digest
        check_cut_off(scenario, design)
        if scenario.search:
            require_searchable(design.binary, *(each.target for each in (sample, self._held_out) if each))
        self._memberships = self._group(self._held_out or sample)
        account = pooled_account(selection, sample.sensitive, scenario, binary=design.binary)
        return Study(row_counts(selection, aside), account, digests, [*table.notes, *design.notes], design, test_rows)

    def _group(self, sample: Sample) -> dict[str, Membership]:
        training, settings = self.design.sample.sensitive, self.scenario.parity
        return {name: membership_of(column, training[name], settings) for name, column in sample.sensitive.items()}

    @property
    def _can_separate(self) -> bool:
        return self.needs.kind == "logistic" and not self.scenario.model.ridge

    def forecast(self) -> str:
        self.features.require_some()
        if self._can_separate:
            refuse_separating_column(self.design, self.features.permitted)
        terms = len(self.features.permitted)
        cost = estimate_cost(self.shape, self.expected_work(fits=ROUNDS * (1 + len(self.design.sensitive))), terms)
        evaluating = evaluation_seconds((self._held_out or self.design.sample).rows, self.scenario)
        return describe(replace(cost, seconds=cost.seconds + evaluating), self.design, terms, self.session.job.backend)

    def send_table(self) -> None:
        session, layout = self.session, self.layout
        weighted = self.shape.reweighted and self.design.sample.weights is not None
        encrypt = session.keys.encrypt  # makes the keys while ML is still starting
        with session.timing("upload"):
            session.offer_job()
            session.send_terms(self.design, weighted=weighted)
            session.send_keys(self.shape.rotation_steps)
            session.progress.step("Encrypting and sending rows", layout.chunks)
            for chunk in range(layout.chunks):
                rows = self.design.matrix[layout.chunk_rows(chunk)].toarray()
                session.link.send_parts(m.Rows, map(encrypt, self.shape.pack(rows)))
                session.await_room()
                session.progress.advance()
            session.finish_upload()
            if weighted:
                session.link.send_parts(m.Weights, map(encrypt, layout.pack_rows(self.design.weights)))

    def fit(self, columns: Sequence[int]) -> Estimate:
        try:
            estimate = self.receive_estimate(list(columns))
            with self.session.timing("checking"):
                if self.needs.kind == "linear":
                    check.check_linear(self.design, columns, estimate, check.LINEAR)
                else:
                    check.check_logistic(self.design, columns, estimate, check.LOGISTIC)
        except AuditError:
            if self._can_separate:  # the likeliest cause, and one that the user can act on
                refuse_separation(self.design, columns)
            raise
        return estimate

    @cached_property
    def _bin_counts(self) -> dict[str, tuple[list[str], dict[str, Floats]]]:
        """Over the training rows, since they may decide what is removed."""
        training = self.design.sample
        memberships = self._group(training) if self._held_out else self._memberships
        return {name: (each.names, bin_counts(training.features, each)) for name, each in memberships.items()}

    def evaluate(self, columns: Sequence[int], fit: Fit, power_lost: PowerLost) -> Evaluation:
        design, scenario = self.design, self.scenario
        sample = self._held_out or design.sample
        subject = model_subject(design, columns, fit.coef.tolist(), sample, scenario)
        portrait = portray(subject, scenario.parity.favourable)
        sensitive = {}
        for name, membership in self._memberships.items():
            groups, counts = self._bin_counts[name]
            counts = as_the_model_bins(counts, design, columns)
            tellings = {column: telling(each, groups, scenario.parity.seed) for column, each in counts.items()}
            found = examine(subject, portrait, membership, tellings, power_lost[name], scenario)
            sensitive[name] = with_predictability(found, design, columns, name)
        return evaluation_of(
            portrait.outline, "test" if self._held_out else "training", sample.rows, sensitive, scenario
        )

    def trials(self, columns: Sequence[int], final: Evaluation) -> Trials | None:
        groups = both_groups(self._group(self.design.sample), self._memberships if self._held_out else None, final)
        return groups and PooledTrials(audit_material(self.design, columns, self._held_out, self.scenario), *groups)

    def receive_lane_totals(self, count: int) -> Iterator[Floats]:
        """The total of each lane in ML's next `count` sums."""
        for slots in self.session.decrypted(m.Sums, count):
            yield slots.reshape(self.layout.lanes, -1).sum(axis=1)

    def receive_cross_products(self) -> Floats:
        layout = self.layout
        plan = layout.plan(range(layout.columns), self.shape.sources)
        matrix = np.zeros((layout.groups * layout.lanes,) * 2)
        for key, totals in zip(plan, self.receive_lane_totals(len(plan)), strict=True):
            left, right = np.transpose(layout.pairs(key))
            matrix[left, right] = matrix[right, left] = totals / self.session.parameters.gain
        return matrix[: layout.columns, : layout.columns]

    def receive_matrix(self) -> Floats:
        """The next matrix, or vector in a matrix's layout, that ML's learner has solved."""
        return np.concatenate(list(self.session.decrypted(m.Trained, self.layout.matrix_parts)))[self.layout.cells]

    def swept_inverse(self, matrix: Floats, columns: list[int]) -> Floats:
        block, parameters = matrix[np.ix_(columns, columns)], self.session.parameters
        return (block + block.T) / (-2 * parameters.gain * parameters.pivot_floor)
