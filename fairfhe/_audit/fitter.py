"""Comp's side of a way to fit an audit's models.

For a pooled table it encrypts the rows, checks every fit against them, and looks for *separation*: data on which an
unpenalised logistic fit has no optimum.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from .._errors import AuditError, InputError
from .._evidence import fit_check as check
from .._evidence.coefficient_test import rounded
from .._evidence.fit_check import Estimate, invert, separated
from .._forecast import ROUNDS, Forecast, describe, describe_bootstrapped, evaluation_seconds
from .._limits import shortage
from .._pooled import PlainSums
from .._protocol import messages as m
from .._protocol.method import Method
from .._protocol.questions import LONGEST_NAME
from .._protocol.session import Session
from .._protocol.shape import shape_of
from .._protocol.source import CompColumns
from .._rows.models import check_cut_off
from .._rows.sample import DesignMatrix
from .._rows.terms import REST, Design, Term, values_of
from .._scenario.settings import Scenario
from .._tables.columns import Column
from .._types import Floats
from ..wald import Fit
from .features import FeatureSet

_LEAST_SHARE = 0.8  # of the memory that is forecast, which is surely needed


class Fitter(ABC):
    """Making one settles the terms and refuses bad input. Nothing is encrypted before `send_table`."""

    design: Design
    features: FeatureSet | None = None  # the permitted terms, known by the end of `send_table`
    lanes = 1  # columns in one ciphertext

    def __init__(self, method: Method, scenario: Scenario, session: Session) -> None:
        self.method, self.scenario, self.session = method, scenario, session
        self.notes: list[str] = []
        self.columns: list[CompColumns] = []  # that it has summed, on split data

    @property
    @abstractmethod
    def digits(self) -> int:
        """Decimal places of a standard error that lie well above this method's noise."""

    @abstractmethod
    def forecast(self, group_columns: int) -> str:
        """What the audit is likely to cost, with so many columns of groups. Raises AuditError if it cannot succeed."""

    def columns_at_ml(self, added: Sequence[int]) -> tuple[int, ...]:
        """The columns of a sensitive feature that ML trains on itself."""
        return tuple(added)

    @abstractmethod
    def send_table(self) -> None:
        """Puts the public keys and the encrypted columns in ML's hands."""

    @abstractmethod
    def estimate(self, columns: Sequence[int]) -> Estimate:
        """Asks ML for all that this fit needs. Raises AuditError for one that cannot be trusted."""

    def fit(self, columns: Sequence[int]) -> Fit:
        """The fit in the table's units, rounded above the noise. The rest is never reported."""
        estimate = self.estimate(columns)
        fit = self.design.in_table_units(columns, estimate.coef, estimate.variance * estimate.inverse)
        shown = [place for place, j in enumerate(columns) if j not in self.design.rest]
        fit = Fit(tuple(fit.terms[place] for place in shown), fit.coef[shown], fit.covariance[np.ix_(shown, shown)])
        return rounded(fit, self.digits)


class PooledFitter(Fitter):
    design: DesignMatrix
    features: FeatureSet

    def __init__(
        self, method: Method, scenario: Scenario, session: Session, source: PlainSums, sensitive: Mapping[str, Column]
    ) -> None:
        super().__init__(method, scenario, session)
        self.rows = source.holder.audit_rows
        self.rows.models = self
        self._coefficients: dict[tuple[int, ...], list[float]] = {}
        trained = {name: column.take(self.rows.training) for name, column in sensitive.items()}
        self.design = design = DesignMatrix(replace(self.rows.sample, sensitive=trained), scenario)
        if reason := method.refusal(scenario.crypto.backend, scenario.crypto.refresh, len(design.terms) - 1):
            raise InputError(reason)
        self.features = FeatureSet(design, scenario)
        self.shape = shape_of(method, session.parameters, design.rows, design.sources)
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
        return self.method.kind == "logistic" and not self.scenario.model.ridge

    @property
    def fits_per_round(self) -> int:
        return 1 + len(self.design.sensitive)

    def forecast(self, group_columns: int) -> str:
        self.features.require_some()
        if self.can_separate:
            _refuse_separating_column(self.design, self.features.permitted)
        terms, crypto = len(self.features.permitted), self.scenario.crypto
        if crypto.refresh == "bootstrap":
            first = self.expected_cost(rounds=1)
            if reason := shortage(_LEAST_SHARE * first.memory_bytes):
                raise InputError(f'Bootstrapping this table {reason}. Use fewer rows, or refresh = "interactive".')
            return describe_bootstrapped(first, self.expected_cost(rounds=2), self.design, terms, self.scenario)
        evaluating = Forecast(evaluation_seconds((self.rows.test or self.rows.sample).rows, self.scenario))
        return describe(self.expected_cost(ROUNDS) + evaluating, self.design, terms, crypto.backend)

    def send_table(self) -> None:
        session, layout = self.session, self.layout
        weighted = self.shape.reweighted and self.design.sample.weights is not None
        encrypt = session.keys.encrypt  # makes the keys while ML is still starting
        chunks = (self.design.matrix[layout.chunk_rows(chunk)].toarray() for chunk in range(layout.chunks))
        encrypted = (map(encrypt, self.shape.pack(rows)) for rows in chunks)
        with session.timing("upload"):
            self.upload(self.shape.rotation_steps, encrypted, layout.chunks, weighted=weighted)
            if weighted:
                session.link.send_parts(m.Weights, map(encrypt, layout.pack_rows(self.design.weights)))

    def upload(self, rotations: list[int], batches: Iterable[Iterable[bytes]], count: int, *, weighted: bool) -> None:
        """Sends the job, the terms, the keys and `count` batches of rows. Sensitive terms go by number, not by name."""
        session, design = self.session, self.design
        session.offer_job()
        names = [term.name[:LONGEST_NAME] for term in design.terms]
        sensitive = [j for j, term in enumerate(design.terms) if term.column in (*design.sensitive, REST)]
        for number, j in enumerate(sensitive, 1):
            names[j] = f"sensitive {number}"
        session.link.send(m.Terms(rows=design.rows, names=tuple(names), sources=self.shape.sources, weighted=weighted))
        session.send_keys(rotations)
        session.progress.step("Encrypting and sending rows", count)
        for batch in batches:
            session.link.send_parts(m.Rows, batch)
            session.await_room()
            session.progress.advance()
        session.finish_upload()

    def fit(self, columns: Sequence[int]) -> Fit:
        fit = super().fit(columns)
        self._coefficients[tuple(columns)] = fit.coef.tolist()
        return fit

    def coefficients(self, columns: Sequence[int]) -> Sequence[float]:
        """The coefficients of an encrypted fit, from which the holder scores the rows."""
        return self._coefficients[tuple(columns)]

    def estimate(self, columns: Sequence[int]) -> Estimate:
        with self.naming_separation(columns):
            estimate = self.receive_estimate(list(columns))
            with self.session.timing("checking"):
                if self.method.kind == "linear":
                    check.check_linear(self.design, columns, estimate, check.LINEAR)
                else:
                    check.check_logistic(self.design, columns, estimate, check.LOGISTIC)
        return estimate

    @contextmanager
    def naming_separation(self, columns: Sequence[int]) -> Iterator[None]:
        """If a fit fails, looks for separation, which is the likeliest cause and one that the user can act on."""
        try:
            yield
        except AuditError:
            if self.can_separate:
                _refuse_separation(self.design, columns)
            raise

    def receive_lane_totals(self, count: int) -> Iterator[Floats]:
        """The total of each lane in ML's next `count` sums."""
        for slots in self.session.decrypted(m.Sums, count):
            yield slots.reshape(self.layout.lanes, -1).sum(axis=1)

    def receive_cross_products(self) -> Floats:
        layout, plan = self.layout, self.shape.plan
        matrix = np.zeros((layout.groups * layout.lanes,) * 2)
        for key, totals in zip(plan, self.receive_lane_totals(len(plan)), strict=True):
            left, right = np.transpose(layout.pairs(key))
            matrix[left, right] = matrix[right, left] = totals / self.session.parameters.gain
        return matrix[: layout.columns, : layout.columns]

    def ask_hessian(self) -> Floats:
        """The likelihood's curvature at ML's last point, over all columns and without the ridge."""
        self.session.link.send(m.Curvature())
        return self.receive_cross_products() / 4  # ML's weights, 1 − tanh², are 4σ(1 − σ)

    def receive_matrix(self) -> Floats:
        """The next matrix, or vector in a matrix's layout, that ML's learner has solved."""
        return np.concatenate(list(self.session.decrypted(m.Trained, self.layout.matrix_parts)))[self.layout.cells]

    def swept_inverse(self, matrix: Floats, columns: list[int]) -> Floats:
        block, parameters = matrix[np.ix_(columns, columns)], self.session.parameters
        return (block + block.T) / (-2 * parameters.gain * parameters.pivot_floor)


def length_in_errors(design: DesignMatrix, step: Floats, gradient: Floats) -> float:
    """How far the Newton step for this gradient goes, in standard errors."""
    return float(np.sqrt(abs(step @ gradient) * design.weight_scale))


def penalised_inverse(design: DesignMatrix, hessian: Floats, columns: list[int]) -> Floats:
    """The inverse of these columns' part of a Hessian over all columns, with the ridge added."""
    return invert(hessian[np.ix_(columns, columns)] + np.diag(design.penalty[columns]))


def _refuse_separating_column(design: DesignMatrix, permitted: Sequence[int]) -> None:
    """Finds the common cases, one level or one number, before anything is encrypted."""
    sample = design.sample
    columns, positive = {**sample.features, **sample.sensitive}, sample.target == 1
    terms = [design.terms[j] for group in (permitted, *design.sensitive.values(), design.rest) for j in group]
    intercept = terms[0].column is None
    tested = [term for term in terms if term.column is not None]
    levels: dict[str, list[str]] = {}
    for term in (term for term in tested if not term.is_share):
        levels.setdefault(str(term.column), []).extend(term.levels or ())
    found = []
    for term in tested:
        values = values_of(term, columns, sample.rows)
        for above, below in ((values[positive], values[~positive]), (values[~positive], values[positive])):
            if above.min() >= below.max() if intercept else above.min() >= 0 >= below.max():
                found.append(term.name)
    for name, others in levels.items():
        baseline = values_of(Term(name, name, tuple(others)), columns, sample.rows) == 0
        if intercept and len(others) > 1 and baseline.any() and np.ptp(sample.target[baseline]) == 0:
            found.append(f"the baseline level of {name}")
    if found:
        raise separated(found)


def _refuse_separation(design: DesignMatrix, columns: Sequence[int]) -> None:
    """Looks for any direction along which no row's likelihood falls. It is slow, so it runs after a failure."""
    from scipy.optimize import linprog

    rows = design.matrix[:, list(columns)].multiply(1 / design.largest[list(columns)]).tocsr()
    best = linprog(-rows.sum(axis=0), A_ub=-rows, b_ub=np.zeros(design.rows), bounds=(-1, 1))
    if best.x is not None and (rows @ best.x).max() > 1e-4:
        names = design.names([j for j, weight in zip(columns, best.x, strict=True) if abs(weight) > 1e-6])
        raise separated(names, together=True)
