"""Comp's side of a pooled table: it encrypts the rows, and checks every fit against them."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._design.matrix import DesignMatrix
from .._design.model import check_cut_off
from .._errors import AuditError, InputError
from .._fitting import check
from .._fitting.check import Estimate
from .._fitting.features import FeatureSet
from .._fitting.fitter import Fitter
from .._fitting.forecast import ROUNDS, Forecast, describe, describe_bootstrapped, evaluation_seconds
from .._memory import shortage
from .._needs import Needs
from .._protocol import messages as m
from .._scenario.settings import Scenario
from .._session.session import Session
from .._tables.columns import Column
from .._types import Floats
from ..wald import Fit
from .separation import refuse_separating_column, refuse_separation
from .shape import shape_of
from .sums import PlainSums

_LEAST_SHARE = 0.8  # of the memory that is forecast, which is surely needed


class PooledFitter(Fitter):
    design: DesignMatrix
    features: FeatureSet

    def __init__(
        self, needs: Needs, scenario: Scenario, session: Session, source: PlainSums, sensitive: Mapping[str, Column]
    ) -> None:
        super().__init__(needs, scenario, session)
        self.rows = source.holder.audit_rows
        self.rows.models = self
        self._coefficients: dict[tuple[int, ...], list[float]] = {}
        trained = {name: column.take(self.rows.training) for name, column in sensitive.items()}
        self.design = design = DesignMatrix(replace(self.rows.sample, sensitive=trained), scenario)
        if reason := needs.refusal(scenario.crypto.backend, scenario.crypto.refresh, len(design.terms) - 1):
            raise InputError(reason)
        self.features = FeatureSet(design, scenario)
        self.shape = shape_of(needs, session.parameters, design.rows, design.sources)
        self.layout = self.shape.layout
        self.lanes = self.layout.lanes
        if self.shape.inverted:
            self.features.require_invertible(session.parameters.pivot_floor)
        check_cut_off(scenario, design)
        self.notes = list(map(str, design.notes))

    @abstractmethod
    def expected_cost(self, rounds: int) -> Forecast:
        """What the encrypted work of so many rounds is likely to cost."""

    @abstractmethod
    def receive_estimate(self, columns: list[int]) -> Estimate:
        """The method's own turns. `estimate` checks what comes of them."""

    @property
    def can_separate(self) -> bool:
        return self.needs.kind == "logistic" and not self.scenario.model.ridge

    @property
    def fits_per_round(self) -> int:
        return 1 + len(self.design.sensitive)

    def forecast(self, group_columns: int) -> str:
        self.features.require_some()
        if self.can_separate:
            refuse_separating_column(self.design, self.features.permitted)
        terms, crypto = len(self.features.permitted), self.scenario.crypto
        if crypto.refresh == "bootstrap":
            first = self.expected_cost(rounds=1)
            if reason := shortage(_LEAST_SHARE * first.memory_bytes):
                raise InputError(f'Bootstrapping this table {reason}. Use fewer rows, or refresh = "interactive".')
            return describe_bootstrapped(first, self.expected_cost(rounds=2), self.design, terms, self.scenario)
        evaluating = Forecast(evaluation_seconds((self.rows.test or self.rows.sample).rows, self.scenario), 0, 0)
        return describe(self.expected_cost(ROUNDS) + evaluating, self.design, terms, crypto.backend)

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

    def fit(self, columns: Sequence[int]) -> Fit:
        fit = super().fit(columns)
        self._coefficients[tuple(columns)] = fit.coef.tolist()
        return fit

    def coefficients(self, columns: Sequence[int]) -> Sequence[float]:
        """The coefficients of an encrypted fit, from which the holder scores the rows."""
        return self._coefficients[tuple(columns)]

    def estimate(self, columns: Sequence[int]) -> Estimate:
        try:
            estimate = self.receive_estimate(list(columns))
            with self.session.timing("checking"):
                if self.needs.kind == "linear":
                    check.check_linear(self.design, columns, estimate, check.LINEAR)
                else:
                    check.check_logistic(self.design, columns, estimate, check.LOGISTIC)
        except AuditError:
            if self.can_separate:  # the likeliest cause, and one that the user can act on
                refuse_separation(self.design, columns)
            raise
        return estimate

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
