"""Every message of the protocol. transitions.py says who may send which, and when.

Comp's messages hold settings, public keys and ciphertexts. Of its table they tell only what docs/method/trust.md lists.
"""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from .._limits import MAX_ROWS, MAX_TERMS, MAX_TERMS_WHITENED, MIN_CELL
from .._notes import Note
from .._records.base import Fields
from .._types import BackendName, Floats, JobKind, Refresh
from .questions import ColumnNumber, Facts, Name, Question, ScoreQuestion, Values, VectorShape, Workload
from .vectors import ColumnSet

Columns = Annotated[tuple[ColumnNumber, ...], Field(min_length=1, max_length=MAX_TERMS + 1)]
RowCount = Annotated[int, Field(ge=1, le=MAX_ROWS)]
Hessians = Literal["none", "sensitive", "whole"]  # which part is wanted


def as_values(values: Floats) -> Values:
    return tuple(values.tolist())


class Message(Fields):
    """What one frame holds."""


class Batch(Message):
    """Ciphertexts. A long run of them is sent as several messages of one type."""

    parts: Annotated[tuple[bytes, ...], Field(min_length=1)]


# Every method


class Proposal(Message):
    """Comp opens a job. Each party derives the CKKS parameters from this."""

    kind: JobKind
    method: Name  # of an audit's fits
    backend: BackendName
    library: Name  # the back end's version
    refresh: Refresh
    several: bool = False  # whether more than one Inquiry may follow, each for a review of split data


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
    """The columns that ML may train on, and those of each sensitive feature. On split data those are empty."""

    permitted: Columns
    sensitive: Annotated[tuple[tuple[ColumnNumber, ...], ...], Field(min_length=1, max_length=MAX_TERMS)]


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
    """The job is over. Comp gives no reason, since a reason could depend on a decrypted value."""


class Farewell(Message):
    """ML's answer to Terminate."""

    cpu_seconds: Annotated[float, Field(ge=0)]
    bootstraps: Annotated[int, Field(ge=0)] = 0


class Failure(Message):
    """ML cannot go on. Whatever concerns its own file is a note."""

    reason: Note | Name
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


class Preconditioner(Batch):
    """The matrix by which the next fit's bootstrapped steps multiply each gradient."""


class Train(Message):
    """Comp wants ML to train the next model."""


class Stepped(Message):
    """ML has taken one more bootstrapped step."""


class Trained(Batch):
    """A model that ML has solved."""


class Continue(Message):
    """That model has not converged yet."""


# Split data


class Inquiry(Message):
    """What Comp wants of ML's own file."""

    scenario: bytes  # the part that concerns that file, as the JSON of a Scenario
    tests: bool = False  # whether ML's test file is wanted too
    has_rows: bool = False  # whether Comp has matched the rows that ML would name, in an earlier review of this job


class LevelsWanted(Message):
    """Comp wants the levels of one of ML's columns, to review each."""

    column: Name
    min_cell: int


class LevelCounts(Message):
    """The rows of each label that at least `floor` have, and of the whole file."""

    rows: dict[Name, RowCount]
    total: RowCount
    floor: int


class Declined(Message):
    """ML will not or cannot go on with one of several reviews, and waits for the next. It is otherwise a Failure."""

    reason: Note | Name
    bad_input: bool = False
    few_rows: bool = False  # whether so few rows pass ML's filters that no holder would review them


class Roster(Message):
    """ML names the rows of one file. Their ids follow in its order, hashed or else blinded for private matching."""

    rows: RowCount
    salt: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    respelt: Annotated[int, Field(ge=0, le=MAX_ROWS)] = 0  # other spellings that follow the hashes, like the next
    rounded: Annotated[int, Field(ge=0, le=MAX_ROWS)] = 0
    long_ids: Literal["usual", "consecutive", "round"] = "usual"


class HashedIds(Message):
    """More of ML's hashes."""

    data: Annotated[bytes, Field(min_length=1)]


class BlindedByMl(Message):
    """More of ML's ids for private matching, under a key of its own."""

    data: bytes


class BlindedByComp(Message):
    """More of Comp's ids for private matching, under a key of its own. Made-up ones hide their number."""

    data: bytes
    last: bool


class BlindedTwice(Message):
    """One piece of Comp's blinded ids, under ML's key too."""

    data: bytes


class PolicyTerms(Fields):
    """What ML says that it enforces."""

    min_rows: int
    min_cell: int
    audits: int | None
    used: int  # of them, with this one


class OwnTerms(Fields):
    """ML's terms, with the target last, and their plain sums. The fields are those of a Design."""

    rows: RowCount
    terms: tuple[tuple[str, str | None, tuple[str, ...] | None, float | None], ...]
    sources: Columns
    features: Columns
    recoded: dict[str, tuple[ColumnNumber, ...]]
    levels: dict[str, tuple[str, ...] | None]
    codes: dict[str, tuple[str, ...]]
    rare: dict[str, str | float]
    date_formats: dict[str, str]
    binary: bool
    centre: Values
    scale: Values
    means: Values
    overlap_with_constant: Values
    overlap: tuple[Values, ...]

    @model_validator(mode="after")
    def _consistent(self) -> "OwnTerms":
        by_term = (self.sources, self.centre, self.scale, self.means, self.overlap_with_constant, self.overlap)
        named = [j for columns in (self.features, *self.recoded.values()) for j in columns]
        if any(len(each) != len(self.terms) for each in (*by_term, *self.overlap)) or max(named) >= len(self.terms) - 1:
            raise ValueError("the description does not add up")
        return self


class Matched(Message):
    """What ML says of its own files."""

    rows: tuple[int, ...]  # in each, with those that have no id
    digests: tuple[str, ...]
    floor: Annotated[int, Field(ge=MIN_CELL)]  # the fewest rows that a figure may describe
    workload: Workload
    noise: Annotated[float, Field(ge=0)]  # as in ScoreFacts, for the reviewed score
    notes: tuple[Note, ...]
    own: OwnTerms | None  # for an audit
    policy: PolicyTerms | None = None
    epsilon: float | None = None  # of its randomised copy
    protected_columns: tuple[str, ...] = ()


class SensitiveColumn(Batch):
    """More blocks of one stack of Comp's columns, which share their ciphertexts."""

    column: ColumnNumber  # the stack's first
    rows: RowCount  # in the whole column


class ForgetColumns(Message):
    """Comp needs the room that its columns from earlier reviews take. Their numbers will be used again."""


class Ask(Message):
    """Comp asks a question, and names the sets of its encrypted columns that the answer's vectors are to meet."""

    question: Question
    columns: dict[Annotated[ColumnSet, Field(strict=False)], Columns]


class Answered(Message):
    """The plain part of ML's answer, and the shapes of the vectors whose sums follow."""

    facts: Facts | None
    shapes: tuple[VectorShape, ...]


class Lengths(Message):
    """The lengths of ML's vectors in the sums that follow, which it scaled to length 1."""

    values: Values


# A logistic fit on split data


class FitBase(Message):
    """Comp wants ML's plain fit: of this score's approvals on the controls, or else of the round's columns."""

    approvals_of: ScoreQuestion | None = None


class FittedBase(Message):
    """That fit, in the design's units. The score and the Hessian are without the penalty."""

    rows: RowCount
    coef: Values
    score: Values
    hessian: tuple[Values, ...]
    meeting: bytes  # a bit for each pair of columns: whether some row has both
    drifting: tuple[ColumnNumber, ...]  # the columns that separate the outcomes


class WhitenedBase(Message):
    """That fit of approvals, if it has fixed effects or many terms. Its columns are whitened and its levels rotated."""

    rows: RowCount
    terms: Annotated[int, Field(ge=0, le=MAX_TERMS_WHITENED)]  # 0 if ML has no fit to offer
    curvature: Annotated[float, Field(ge=0, le=1)]  # times the identity, it stands for the Hessian


class DeepKeys(Message):
    """The keys of a second, deeper ring follow."""


class Regression(Message):
    """Comp adds columns to that fit. A RowBlock for each block follows."""

    columns: Annotated[int, Field(ge=2, le=MAX_TERMS + 1)]  # with their check
    disjoint: bool  # whether no two of them meet in a row, the check aside
    probe: bytes  # the part of Comp's secret mix that is for ML's columns, encrypted
    hessian: Hessians  # which part is summed at ML's own fit
    masked: bool = False  # whether each block ends with a mask, which is 0 in the rows that the fit leaves out


class Shift(Message):
    """Comp wants the totals at a point. A RowBlock for each block follows, with Comp's part of each row's shift."""

    series: Annotated[int, Field(ge=0)]
    hessian: Hessians
    coef: bytes  # of ML's columns, encrypted


class Sandwich(Message):
    """Comp wants sandwich variances of a score's regression on the controls and the groups. RowBlocks follow."""

    score: ScoreQuestion
    logistic: bool  # of approval, shifted from the last FittedBase; or else linear, of the score itself
    coef: tuple[bytes, ...]  # of the controls, encrypted: in the fit, and then in each variance's row of the inverse
    mix: Annotated[tuple[bytes, ...], Field(min_length=1, max_length=MAX_TERMS)]  # Comp's secret mix, encrypted


class RowBlock(Batch):
    """One block of rows, on the deep ring."""


TYPES: dict[str, type[Message]] = {
    kind.__name__: kind for kind in (*Message.__subclasses__(), *Batch.__subclasses__()) if kind is not Batch
}
