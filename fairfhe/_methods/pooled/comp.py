"""Comp's side of a pooled table: it encrypts the rows, checks every fit against them, and evaluates in plain."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ..._comp import check, evaluation
from ..._comp.check import Estimate
from ..._comp.features import FeatureSet
from ..._comp.half import CompHalf
from ..._comp.study import Study
from ..._data.matrix import DesignMatrix
from ..._data.model import SavedModel
from ..._data.sample import held_out_sample, training_sample
from ..._errors import AuditError, InputError
from ..._protocol import messages as m
from ..._report.record import Evaluation, RowCounts
from ..._types import Floats
from .forecast import Work, forecast
from .separation import refuse_separating_column, refuse_separation
from .shape import shape_of


class PooledComp(CompHalf):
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
        sample = training_sample(table, scenario)
        self.design = design = DesignMatrix(sample, scenario)
        if reason := self.needs.refusal(scenario.crypto.backend, scenario.crypto.refresh, len(design.terms) - 1):
            raise InputError(reason)
        self.features = FeatureSet(design, scenario)
        self.shape = shape_of(self.needs, self.session.parameters, design.rows, design.sources)
        self.layout = self.shape.layout
        self.lanes = self.layout.lanes
        if self.shape.inverted:
            self.features.require_invertible(self.session.parameters.pivot_floor)
        self._held_out = held_out_sample(test_table, scenario, sample) if test_table else None
        evaluation.check_parity_settings(design, self._held_out, scenario)
        digests = {"sha256": table.digest}
        if test_table:
            digests["test_sha256"] = test_table.digest
        return Study(
            rows=RowCounts(**sample.counts()),
            digests=digests,
            notes=[*table.notes, *design.notes],
            design=design,
            test_rows=RowCounts(**self._held_out.counts()) if self._held_out else None,
            missing=sample.missing,
        )

    @property
    def _can_separate(self) -> bool:
        return self.needs.kind == "logistic" and not self.scenario.model.ridge

    def forecast(self) -> str:
        self.features.require_some()
        if self._can_separate:
            refuse_separating_column(self.design, self.features.permitted)
        work = self.expected_work(fits=2 * (1 + len(self.design.sensitive)))
        return forecast(self.shape, work, len(self.features.permitted))

    def send_table(self) -> None:
        session, layout = self.session, self.layout
        encrypt = session.keys.encrypt  # makes the keys while ML is still starting
        with session.timing("upload"):
            session.offer_job()
            session.send_terms(self.design)
            session.send_keys(layout.rotation_steps(self.shape.inverted))
            session.progress.step("Encrypting and sending rows", layout.chunks)
            for chunk in range(layout.chunks):
                rows = self.design.matrix[layout.chunk_rows(chunk)].toarray() * np.sqrt(session.parameters.gain)
                session.link.send_parts(m.Rows, map(encrypt, layout.pack(rows)))
                session.await_room()
                session.progress.advance()
            session.finish_upload()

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

    def evaluate(self, model: SavedModel, columns: Sequence[int]) -> Evaluation:
        return evaluation.evaluate(model, columns, self.design, self._held_out, self.scenario)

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
