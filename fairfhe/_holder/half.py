"""Comp's half of a method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from .._design.design import Design
from .._evidence.comp.evaluation import PowerLost
from .._fitting.check import Estimate
from .._fitting.features import FeatureSet
from .._needs import Needs
from .._report.record import Disparity, Evaluation
from .._rows.study import Study, Task
from .._search.comp.trials import Trials
from .._session.session import Session
from ..wald import Fit


class CompHalf(ABC):
    """_audit/comp.py calls these in the order in which they stand."""

    checked: bool  # whether Comp checks all that ML returns
    lanes: int = 1  # columns in one ciphertext
    design: Design
    features: FeatureSet | None = None  # the permitted terms, known by the end of `send_table`

    def __init__(self, needs: Needs, task: Task, session: Session) -> None:
        self.needs, self.task, self.session = needs, task, session
        self.scenario = task.scenario

    @abstractmethod
    def prepare(self) -> Study:
        """Settles the rows and the terms, and refuses bad input. A dry run ends here, so nothing is encrypted."""

    def forecast(self) -> str | None:
        """What the audit is likely to cost, if that is known. Raises AuditError for one that cannot succeed."""
        return None

    @abstractmethod
    def send_table(self) -> None:
        """Puts the public keys and the encrypted columns in ML's hands."""

    def examine_scores(self) -> dict[str, dict[str, Disparity]]:
        """The scores that ML holds already, against each sensitive feature."""
        return {}

    @abstractmethod
    def trials(self, columns: Sequence[int], final: Evaluation) -> Trials | None:
        """For a search around the accepted model's columns, or the reviewed score. None with no groups to compare."""


class ReviewingHalf(CompHalf):
    @abstractmethod
    def review(self) -> tuple[Evaluation, Sequence[str]]:
        """The evidence on an existing score, and notes on it."""


class TrainingHalf(CompHalf):
    @property
    @abstractmethod
    def digits(self) -> int:
        """Decimal places of a standard error that lie well above this method's noise."""

    @abstractmethod
    def fit(self, columns: Sequence[int]) -> Estimate:
        """Asks ML for all that this fit needs. Raises AuditError for one that cannot be trusted."""

    @abstractmethod
    def evaluate(self, columns: Sequence[int], fit: Fit, power_lost: PowerLost) -> Evaluation: ...
