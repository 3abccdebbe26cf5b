"""What a way of making candidates must give. A *merit* is a score that is higher where it favours the applicant."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from ..._errors import PeerError
from ..._notes import Code, Note
from ..._protocol.questions import Candidate
from ..._types import Floats
from .folds import Folds


@dataclass(frozen=True)
class Scored:
    merit: Floats  # of each measured row, out of sample unless the score was given
    columns: tuple[str, ...] = ()  # that the candidate reads
    notes: tuple[Note, ...] = ()
    baseline: Floats | None = None  # the merit to compare it with, if that is not the current model's
    variants: int = 1  # how many the trainer has
    failure: str | None = None  # why it could not be trained, in which case the merit means nothing


@dataclass(frozen=True)
class Deployable:
    saved: bytes | None = None  # a JSON file
    moved: dict[str, tuple[float, float]] = field(default_factory=dict)  # the coefficients that changed most


class Method(ABC):
    def __init__(self, folds: Folds) -> None:
        self._folds = folds

    @abstractmethod
    def scored(self, candidate: Candidate, rate: float) -> Scored:
        """`rate` is the share of the rows that every model approves."""

    def deployable(self, candidate: Candidate, rate: float) -> Deployable:
        """The candidate, fitted on all training rows."""
        return Deployable()


class Challengers(Method):
    """Scores that exist already. Which way each points is read from the target."""

    def scored(self, candidate: Candidate, rate: float) -> Scored:
        folds, name = self._folds, candidate.score
        if name not in folds.sample.challengers:
            raise PeerError("Comp asked for a score that it had not announced.")
        score = folds.sample.challengers[name]
        high = folds.outcomes.auc(score)[0] >= 0.5
        note = Note(code=Code.HIGH_IS_FAVOURABLE if high else Code.LOW_IS_FAVOURABLE, column=name)
        notes = () if high == (folds.sign > 0) else (note,)
        return Scored(score if high else -score, notes=notes)
