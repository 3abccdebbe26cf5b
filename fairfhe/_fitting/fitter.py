"""Comp's half of a way to fit an audit's models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from .._design.design import Design
from .._needs import Needs
from .._scenario.settings import Scenario
from .._session.session import Session
from .._sums.comp import CompColumns
from ..wald import Fit
from .check import Estimate
from .coefficient_test import rounded
from .features import FeatureSet


class Fitter(ABC):
    """Making one settles the terms and refuses bad input. Nothing is encrypted before `send_table`."""

    design: Design
    features: FeatureSet | None = None  # the permitted terms, known by the end of `send_table`
    lanes = 1  # columns in one ciphertext

    def __init__(self, needs: Needs, scenario: Scenario, session: Session) -> None:
        self.needs, self.scenario, self.session = needs, scenario, session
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
