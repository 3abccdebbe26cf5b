"""What Comp can ask the holder of the scores, and the plain facts and named vectors with which it answers.

A pooled job and a split one ask the same questions. On split data they travel inside the messages of messages.py.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Literal, cast

import numpy as np
from pydantic import Field
from scipy import sparse

from .._errors import PeerError
from .._limits import MAX_TERMS
from .._notes import Note
from .._records.base import Fields, ScoreTraits
from .._stats.blocks import LazyColumns, LazyMatrix, LazyRows, Matrix, dense, side_by_side
from .._stats.expansion import PROBES, Expansion, Moments
from .._types import Floats, Ints, Summand
from .vectors import VectorName

MOST_CONTROLS = 2000
LONGEST_NAME = 2000
BANDS, TAIL = 10, 0.05  # of what the controls predict; and the share of each band that fares worst beyond that

ColumnNumber = Annotated[int, Field(ge=0, le=MAX_TERMS)]
Name = Annotated[str, Field(max_length=LONGEST_NAME)]
Values = tuple[float, ...]


class VectorShape(Fields):
    """One named set of the holder's vectors."""

    name: Annotated[VectorName, Field(strict=False)]
    part: Name = ""  # which tells several sets of one name apart
    count: Annotated[int, Field(ge=1)]
    labels: tuple[str, ...] = ()  # of the vectors, where each has a name of its own


class Fate(IntEnum):
    """What the holder makes of a row."""

    FILTERED = 0  # on purpose
    LOST = 1
    TRAINING = 2  # or, in a job that trains nothing, used
    TEST = 3


class CountsQuestion(Fields):
    """Asks what became of each group's rows, in the holder's main file or its test file."""

    about: Literal["counts"] = "counts"
    testing: bool = False


class CountFacts(Fields):
    """The names of the vectors that count the rows. Each label has a vector for every fate."""

    about: Literal["counts"] = "counts"
    reasons: tuple[Note, ...]  # why the holder leaves rows out
    lacking: tuple[Name, ...]  # the columns that some rows lack
    outcomes: tuple[Name, ...]
    decisions: tuple[Name, ...]  # of a reviewed score


class ScoreQuestion(Fields):
    """Asks about a score: the holder's column of that name, its model on those columns, or else the reviewed score."""

    about: Literal["score"] = "score"
    column: Name = ""
    model: tuple[ColumnNumber, ...] = ()


class ClusterFacts(Fields):
    """The clusters of the holder's rows."""

    count: Annotated[int, Field(ge=2)]
    effective: Annotated[int, Field(ge=1)]  # Kish's number, by rows, rounded down
    nested: Annotated[int, Field(ge=0)] = 0  # the controls' terms that are effects within one cluster


class Workload(Fields):
    """How many columns of each kind the holder has, for a forecast."""

    features: Annotated[int, Field(ge=0)]
    numbers: Annotated[int, Field(ge=0)]  # among the controls
    indicators: Annotated[int, Field(ge=0)]  # of the controls' levels
    levels: Annotated[int, Field(ge=0)]  # that are absorbed, and clusters


class ControlFacts(Fields):
    """The regression of a score on the controls alone."""

    terms: Annotated[int, Field(ge=1)]  # with the constant, or else with every absorbed level
    weight: float  # of all rows
    unit: float  # a power of ten, by which the score was divided
    residual_squares: float
    residual_unit: float  # the change in the score, for one more of the residual's merit
    clusters: ClusterFacts | None = None
    most_expanded: Annotated[int, Field(ge=0)] = 0  # the vectors that an ExpansionQuestion may ask for


class ParityFacts(Fields):
    """The shape of the score's features in the parity test."""

    moments: tuple[tuple[float, float, float], ...]
    shares: Values
    margin: float


class ScoreFacts(Fields):
    """What is known of a score without the groups."""

    about: Literal["score"] = "score"
    quality: dict[str, float | None]
    training_quality: dict[str, float | None] | None
    cut_off: float | None
    rows: Annotated[int, Field(ge=1)]
    weight_squares: float  # over those rows
    merit_scale: tuple[float, float]  # the score at a merit of 0, and its change for one more
    noise: Annotated[float, Field(ge=0)] = 0.0  # the variance that a randomised copy adds to each row's score
    scale: Literal["score", "log-odds", "contributions"]  # of the columns' parts of the score
    spread: Annotated[float, Field(gt=0)]  # a power of ten above the range of those parts' whole
    surrogate_r2: float | None
    traits: ScoreTraits
    controls: ControlFacts | None
    parity: ParityFacts | None  # None where the score cannot be tested
    parity_warnings: tuple[Note, ...]
    notes: tuple[Note, ...]


class ExpansionQuestion(Fields):
    """Asks for an expansion of a sum over a score's rows, as _stats/expansion.py describes it."""

    about: Literal["expansion"] = "expansion"
    score: ScoreQuestion
    summand: Summand
    reach: Annotated[float, Field(gt=0, le=20)]
    nodes: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=2, max_length=20)]


class ExpansionFacts(Fields):
    """What the holder sums for an expansion over all its rows together."""

    about: Literal["expansion"] = "expansion"
    constant: float  # the value of the controls' first column
    entries: Values  # of the matrices of `Moments`, one after another
    predictors: Annotated[Values, Field(min_length=1)]

    def moments(self, expansion: Expansion) -> Moments:
        size, sketched = expansion.controls, expansion.is_sketched
        shapes = [(size,), (2, size), (expansion.nodes[1] * sketched, size), (2, PROBES * sketched)]
        *starts, end = np.cumsum([np.prod(shape) * size for shape in shapes])
        if len(self.entries) != end:
            raise PeerError("ML's expansion does not fit its controls.")
        parts = np.split(np.array(self.entries), starts)
        metric, tails, curvatures, probes = (
            part.reshape(*shape, size) for part, shape in zip(parts, shapes, strict=True)
        )
        return Moments(metric, tails, curvatures, probes, np.array(self.predictors))


class ExplainQuestion(Fields):
    """Asks for a score's regression on the controls and the columns of parity.explain together."""

    about: Literal["explain"] = "explain"
    score: ScoreQuestion


class ExplainFacts(Fields):
    about: Literal["explain"] = "explain"
    controls: ControlFacts


class SubgroupsQuestion(Fields):
    """Asks for the reviewed score's terms, whole and by the levels of each column that has few."""

    about: Literal["subgroups"] = "subgroups"


class SubgroupFacts(Fields):
    about: Literal["subgroups"] = "subgroups"
    levels: dict[Name, tuple[Name, ...]]


class SegmentsQuestion(Fields):
    """Asks for a score's terms by the segments of the holder's column, or of Comp's if none is named."""

    about: Literal["segments"] = "segments"
    score: ScoreQuestion
    column: Name = ""


class SegmentFacts(Fields):
    about: Literal["segments"] = "segments"
    levels: tuple[Name, ...]  # in their natural order


class CutOffsQuestion(Fields):
    """Asks for a score's terms at each cut-off of [segments]."""

    about: Literal["cut-offs"] = "cut-offs"
    score: ScoreQuestion


class CutOffFacts(Fields):
    about: Literal["cut-offs"] = "cut-offs"
    cut_offs: Values


class BinsQuestion(Fields):
    """Asks for each group's training rows in each bin of each feature."""

    about: Literal["bins"] = "bins"


class BinFacts(Fields):
    """The terms by which the features are taken together. Each gives a value to every bin of one feature."""

    about: Literal["bins"] = "bins"
    terms: tuple[tuple[Name, Values], ...]
    covariance: tuple[Values, ...]


class TermsQuestion(Fields):
    """Asks for the products of a split audit's terms with Comp's sensitive terms."""

    about: Literal["terms"] = "terms"


class Candidate(Fields):
    """The model in use, a refit without some columns, or a score that the holder has already."""

    method: Literal["current", "drop", "reweight", "retrain", "correct", "score"]
    dropped: tuple[Name, ...] = ()
    score: Name = ""
    lift: float = 0.0  # how much of the way to parity a reweighted refit aims to go
    variant: Annotated[int, Field(ge=0)] = 0  # its place among the trainer's estimators
    seed: Annotated[int, Field(ge=0)] = 0  # is added to that estimator's own
    points: tuple[Values, ...] = ()  # of a correction: each fold's, and last those of all rows


class TrialsQuestion(Fields):
    """Asks for each candidate's approvals by group, beside those of the model in use."""

    about: Literal["trials"] = "trials"
    model: tuple[ColumnNumber, ...]  # an audit's accepted columns
    deploys: bool  # whether to fit each on all training rows too, and save it
    references: tuple[ColumnNumber, ...] = ()  # for a reweighted refit, the place of each group's reference
    candidates: Annotated[tuple[Candidate, ...], Field(min_length=1, max_length=MAX_TERMS)]


class CandidateFacts(Fields):
    """What is known of one candidate without the groups."""

    auc: float
    baseline_auc: float  # of the model that it is compared with, which is mostly the current one
    auc_error: float  # of the difference of the two
    accuracy: float
    approval_rate: float
    rows: int
    columns: tuple[str, ...]  # that a refit reads
    moved: dict[str, tuple[float, float]]  # the coefficients that changed most, before and after
    saved: bytes | None  # its file, if it was to be deployed
    notes: tuple[Note, ...]
    variants: Annotated[int, Field(le=MAX_TERMS)] = 1  # how many the trainer has
    failure: str | None = None  # why it could not be trained, in which case the figures mean nothing


class TrialsFacts(Fields):
    about: Literal["trials"] = "trials"
    candidates: tuple[CandidateFacts, ...]


class GradientQuestion(Fields):
    """Asks for a correction's smoothed approvals and their gradient at these points, or with none, for its shape."""

    about: Literal["gradient"] = "gradient"
    dropped: tuple[Name, ...]
    fit: Annotated[int, Field(ge=0)] = 0  # a fold, or after those, all rows
    points: Values = ()


class GradientFacts(Fields):
    about: Literal["gradient"] = "gradient"
    bins: Annotated[int, Field(ge=0)]
    fits: Annotated[int, Field(ge=0, le=MAX_TERMS)]


Question = Annotated[
    CountsQuestion
    | ScoreQuestion
    | ExpansionQuestion
    | ExplainQuestion
    | SubgroupsQuestion
    | SegmentsQuestion
    | CutOffsQuestion
    | BinsQuestion
    | TermsQuestion
    | TrialsQuestion
    | GradientQuestion,
    Field(discriminator="about"),
]
Facts = Annotated[
    CountFacts
    | ScoreFacts
    | ExpansionFacts
    | ExplainFacts
    | SubgroupFacts
    | BinFacts
    | SegmentFacts
    | CutOffFacts
    | TrialsFacts
    | GradientFacts,
    Field(discriminator="about"),
]


@dataclass(frozen=True)
class Vectors:
    """A named set of vectors, which are the columns of `matrix`."""

    name: VectorName
    matrix: Matrix | LazyMatrix
    labels: tuple[str, ...] = ()
    part: str | int = ""

    @classmethod
    def labelled(cls, name: VectorName, vectors: Mapping[str, Floats], part: str | int = "") -> "Vectors":
        rows = len(next(iter(vectors.values())))
        return cls(name, LazyColumns(rows, [each.__getitem__ for each in vectors.values()]), tuple(vectors), part)

    @classmethod
    def computed(cls, name: VectorName, rows: int, terms: Callable[[slice], Mapping[str, Floats]]) -> "Vectors":
        """Labelled vectors that take no memory. `terms` computes some rows of each, whenever they are read."""
        matrix = LazyRows(rows, lambda some: side_by_side(list(terms(some).values())))
        return cls(name, matrix, tuple(terms(slice(0, 1))))

    @property
    def shape(self) -> VectorShape:
        return VectorShape(name=self.name, part=str(self.part), count=self.matrix.shape[1], labels=self.labels)

    def sums(self, columns: Matrix) -> Floats:
        """The plain sums, with a row for each vector and a column for each of Comp's."""
        if isinstance(self.matrix, LazyMatrix):
            return self.matrix.sums(columns)
        return dense(cast(Matrix, columns.T @ self.matrix)).T


@dataclass(frozen=True)
class Answer:
    """Plain facts, and named vectors that have an entry for each row that the holder uses."""

    facts: Facts | None
    vectors: Sequence[Vectors]


def indicators(codes: Ints, count: int | None = None) -> sparse.csr_array:
    """A column for each code, in types so narrow that a row takes nine bytes. A negative code has no column."""
    coded = codes >= 0
    starts = np.append(0, np.cumsum(coded)).astype(np.int32)
    ones = np.ones(starts[-1], np.int8)
    shape = len(codes), int(codes.max()) + 1 if count is None else count
    return sparse.csr_array((ones, codes[coded].astype(np.int32), starts), shape)
