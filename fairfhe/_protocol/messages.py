"""Every message of the protocol. transitions.py says who may send which, and when.

Comp's messages hold names, settings, counts, public keys and ciphertexts, never a number from its table.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .._limits import MAX_ROWS, MAX_TERMS
from .._types import BackendName, Refresh

Column = Annotated[int, Field(ge=0, le=MAX_TERMS)]
Columns = Annotated[tuple[Column, ...], Field(min_length=1, max_length=MAX_TERMS + 1)]
RowCount = Annotated[int, Field(ge=1, le=MAX_ROWS)]
Numbers = tuple[float, ...]
Stage = Literal["choosing", "test"]
Hessians = Literal["none", "sensitive", "whole"]  # which part is wanted

MOST_CONTROLS = 2000
LONGEST_NAME = 2000
Name = Annotated[str, Field(max_length=LONGEST_NAME)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Batch(Message):
    """Ciphertexts. A long run of them is sent as several messages of one type."""

    parts: Annotated[tuple[bytes, ...], Field(min_length=1)]


# Every method


class Job(Message):
    """Comp opens an audit. Each party derives the CKKS parameters from this."""

    method: Name
    backend: BackendName
    library: Name  # the back end's version
    refresh: Refresh


class Ready(Message):
    """ML has taken the job, or one more piece of an upload."""


class Terms(Message):
    """The columns that a round can name, by their number."""

    rows: RowCount
    names: Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_TERMS + 1)]
    sources: Columns  # equal for columns that are levels of one feature
    weighted: bool = False  # whether Weights follow the rows

    @model_validator(mode="after")
    def _consistent(self) -> "Terms":
        if len(self.names) != len(self.sources):
            raise ValueError("each column needs a name and a source")
        return self


class KeyPiece(Message):
    """Part of a public evaluation key."""

    name: Name
    data: bytes
    last: bool


class Round(Message):
    """The columns that ML may train on, and those of each sensitive feature."""

    permitted: Columns
    sensitive: Annotated[tuple[Columns, ...], Field(min_length=1, max_length=MAX_TERMS)]


class Selection(Message):
    """The permitted columns that ML chose."""

    columns: Columns
    fit_ignored: bool = False  # ML's learner has a `fit` of its own, which this method never calls


class Sums(Batch):
    """Encrypted sums over all rows."""


class Fitted(Message):
    """Comp has what it needs of this model."""


class Exhausted(Batch):
    """Ciphertexts that ML needs refreshed."""


class ExhaustedPairs(Batch):
    """The same, each with a second in its imaginary parts. They come back halved, ready to be parted."""


class Refreshed(Batch):
    """Fresh encryptions of the same values."""


class Terminate(Message):
    """The audit is over. Comp gives no reason, since a reason could depend on a decrypted value."""


class Farewell(Message):
    """ML's answer to Terminate."""

    cpu_seconds: Annotated[float, Field(ge=0)]
    bootstraps: Annotated[int, Field(ge=0)] = 0


class Failure(Message):
    """ML cannot go on."""

    reason: Name
    bad_input: bool = False  # the fault is in ML's file or learner


# A pooled table


class Rows(Batch):
    """The next chunk of the table."""


class Weights(Batch):
    """Each row's sample weight, over the largest."""


class Penalty(Batch):
    """The ridge penalty of each column, encrypted because it reveals the column's scale."""


class CrossProducts(Message):
    """Comp wants the sums of every pair of columns."""


class Point(Batch):
    """Logistic coefficients at which Comp wants the gradient. `wide` asks for the sigmoid's longer range."""

    wide: bool


class Curvature(Message):
    """Comp wants the Hessian at the last point."""


class Train(Message):
    """Comp wants the next model from ML's learner."""


class Trained(Batch):
    """A model that ML has solved."""


class Continue(Message):
    """That model has not converged yet."""


# Split data


class Inquiry(Message):
    """What Comp wants of ML's own file."""

    scenario: bytes  # the part that concerns that file, as the JSON of a Scenario
    ids: RowCount  # how many follow
    trains: bool  # false for a review, and when only scores are tested
    tests: bool = False  # whether a second inquiry follows, for the test rows


class Ids(Message):
    """More keys of Comp's complete rows, sorted."""

    keys: Annotated[tuple[str, ...], Field(min_length=1)]


class BlindedByComp(Message):
    """For private matching: more of Comp's ids, under a key of its own."""

    data: bytes
    last: bool


class BlindedByMl(Message):
    """The same of ML's."""

    data: bytes
    pieces: Annotated[int, Field(ge=1)]  # in all


class BlindedTwice(Message):
    """One such piece, under Comp's key too."""

    data: bytes


class SharedIds(Message):
    """More of the ids that both have."""

    keys: Annotated[tuple[str, ...], Field(min_length=1)]


class PolicyTerms(BaseModel):
    """What ML says that it enforces."""

    model_config = Message.model_config

    min_rows: int
    min_cell: int
    audits: int | None
    used: int  # of them, with this one


class OwnTerms(BaseModel):
    """ML's terms, with the target last, and their plain sums. The fields are those of a Design."""

    model_config = Message.model_config

    terms: tuple[tuple[str, str | None, tuple[str, ...] | None, float | None], ...]
    sources: Columns
    features: Columns
    recoded: dict[str, tuple[Column, ...]]
    levels: dict[str, tuple[str, ...] | None]
    codes: dict[str, tuple[str, ...]]
    date_formats: dict[str, str]
    binary: bool
    centre: Numbers
    scale: Numbers
    means: Numbers
    overlap_with_constant: Numbers
    overlap: tuple[Numbers, ...]

    @model_validator(mode="after")
    def _consistent(self) -> "OwnTerms":
        by_term = (self.sources, self.centre, self.scale, self.means, self.overlap_with_constant, self.overlap)
        named = [j for columns in (self.features, *self.recoded.values()) for j in columns]
        if any(len(each) != len(self.terms) for each in (*by_term, *self.overlap)) or max(named) >= len(self.terms) - 1:
            raise ValueError("the description does not add up")
        return self


class Matched(Message):
    """What ML says of its own file."""

    rows: int  # in that file
    matched: int  # of them, those that have one of Comp's keys
    used: bytes  # a bit for each of Comp's keys, like the next two
    filtered: bytes
    held_out: bytes
    reasons: dict[str, int]  # why matched rows were left out
    missing: dict[str, int]
    outcomes: tuple[tuple[str, int, int, int], ...]  # for each label: its rows, those filtered, and those lost
    digest: str
    notes: tuple[str, ...]
    own: OwnTerms | None  # None when only scores are tested
    policy: PolicyTerms | None = None


class SensitiveColumn(Batch):
    """More blocks of one of Comp's columns."""

    column: Column
    rows: RowCount  # in the whole column


class SplitProducts(Message):
    """Comp wants each of ML's columns times each of these of its own, and ML's weights times each of `weighed`."""

    columns: Columns
    weighed: tuple[Column, ...] = ()


class ScoreSums(Message):
    """Comp wants the parity sums for a score: ML's column of that name, its model on those columns, or else
    the reviewed score.
    """

    score: Name
    model: tuple[Column, ...]
    groups: tuple[Column, ...]
    linear: tuple[Column, ...]
    quadratic: tuple[Column, ...]


class Outline(BaseModel):
    """What is known of a score without the groups, and the order of its vectors. See _evidence/portrait.py."""

    model_config = Message.model_config

    quality: dict[str, float | None]
    training_quality: dict[str, float | None] | None
    cut_off: float | None
    figures: tuple[str, ...]  # the row terms of the group figures
    parts: tuple[str, ...] | None  # the columns that the score is parted among
    scale: Literal["score", "log-odds", "contributions"]  # of those parts
    spread: Annotated[float, Field(gt=0)]  # a power of ten above the range of their whole
    surrogate_r2: float | None
    outlying_rows: int
    controls: Annotated[int, Field(ge=0, le=MOST_CONTROLS)]
    controlled_rows: int
    controlled_weight: float
    residual_unit: float
    residual_squares: float
    notes: tuple[str, ...]

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many vectors serve the figures, the parts and the controls."""
        parts = 0 if self.parts is None else len(self.parts) + 1
        return len(self.figures), parts, self.controls + 1 if self.controls else 0


class BinSums(Message):
    """Comp wants these groups counted in each bin of each of ML's features, over the training rows."""

    groups: tuple[Column, ...]


class Binned(Message):
    """How many bins each feature has, in the order of the sums that follow."""

    sizes: dict[str, Annotated[int, Field(ge=1, le=2 * MAX_TERMS)]]


class Scored(Message):
    """ML's own figures on one score, and the shapes of the sums that follow."""

    outline: Outline
    moments: tuple[tuple[float, float, float], ...]  # of each of the score's features; none if it cannot be tested
    shares: Numbers
    margin: float
    given_features: Annotated[int, Field(ge=0, le=1000)]  # the size of the basis of what is given
    warnings: tuple[str, ...]


class Lengths(Message):
    """Of ML's vectors in the sums that follow, which it scaled to length 1."""

    values: Numbers


# A logistic fit on split data


class FitAlone(Message):
    """Comp wants ML's plain fit: of the round's columns or, in a review, of approval on the controls."""


class FittedAlone(Message):
    """That fit, in the design's units. The score and the Hessian are without the penalty."""

    coef: Numbers
    score: Numbers
    hessian: tuple[Numbers, ...]
    meeting: bytes  # a bit for each pair of columns: whether some row has both
    drifting: tuple[Column, ...]  # the columns that separate the outcomes


class DeepKeys(Message):
    """The keys of a second, deeper ring follow."""


class Regression(Message):
    """Comp adds columns to that fit. A RowBlock for each block follows."""

    columns: Annotated[int, Field(ge=2, le=MAX_TERMS + 1)]  # with their check
    pairs: tuple[tuple[Column, Column], ...]  # whose products the Hessian needs
    probe: bytes  # the part of Comp's secret mix that is for ML's columns, encrypted


class Shift(Message):
    """Comp wants the totals at a point. A RowBlock for each block follows, with Comp's part of each row's shift."""

    series: Annotated[int, Field(ge=0)]
    hessian: Hessians
    coef: bytes  # of ML's columns, encrypted


class RowBlock(Batch):
    """One block of rows, on the deep ring."""


# The search for an alternative


class Candidate(BaseModel):
    """The model in use, a refit without some columns, or a score that ML has already."""

    model_config = Message.model_config

    method: Literal["current", "drop", "reweight", "score"]
    dropped: tuple[Name, ...] = ()
    score: Name = ""


class TryCandidates(Message):
    """Comp wants each one's approvals summed by group, beside those of the model in use."""

    model: tuple[Column, ...]  # an audit's accepted columns
    stage: Stage
    candidates: Annotated[tuple[Candidate, ...], Field(min_length=1, max_length=MAX_TERMS)]
    groups: Columns


class TrialOutline(BaseModel):
    """What is known of one candidate without the groups."""

    model_config = Message.model_config

    auc: float
    auc_error: float  # of its difference from the current model's
    accuracy: float
    approval_rate: float
    rows: int
    columns: tuple[str, ...]  # that a refit reads
    moved: dict[str, tuple[float, float]]  # the coefficients that changed most, before and after
    saved: bytes | None  # a refit's model.json, at the test
    notes: tuple[str, ...]


class Tried(Message):
    """The sums that follow are those of _evidence/trial.py."""

    outlines: tuple[TrialOutline, ...]


TYPES: dict[str, type[Message]] = {
    kind.__name__: kind for kind in (*Message.__subclasses__(), *Batch.__subclasses__()) if kind is not Batch
}
