"""The part of report.json that holds the evidence on one score."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from pydantic import Field, field_validator

from .._stats.figures import GroupStatus
from .._stats.labels import is_non_answer
from .._types import Favourable
from .base import Interval, Number, Record, ScoreTraits

WithheldPart = Literal["comparison", "error rates", "calibration"]

# A group's figures that are withheld together, where they would give a few people away.
T = TypeVar("T")
Compared = Annotated[T, "comparison"]  # against the reference
ErrorRate = Annotated[T, "error rates"]
Calibration = Annotated[T, "calibration"]


class Within(Record):
    """A group against the reference, across the segments of one column."""

    ratio: Interval | None  # Mantel and Haenszel's
    differs_p: float | None  # of the test that the segments' ratios, or their mean gaps, differ


class CalibrationPoint(Record):
    """One group's rows in one bin of the score: their mean score, and their rate of the outcome."""

    rows: int
    expected: float
    observed: float


class Group(Record):
    """One group's figures, which docs/reference/parity.md defines. None stands for one that is undefined."""

    group: str
    rows: Number | None  # None if the group is withheld
    reference: bool
    mean: Number | None = None  # of the score
    raw_gap: Compared[Interval | None] = None  # that mean less the reference's
    smd: Compared[Interval | None]
    smd_linear: Compared[Interval | None] = None  # by regression on probabilities of membership, with no cut-off
    approved: Number | None = None
    approval_rate: Interval | None = None
    adverse_impact_ratio: Compared[Interval | None] = None
    adverse_impact_ratio_linear: Compared[Interval | None] = None  # by regression on probabilities of membership
    adjusted_gap: Compared[Interval | None] = None  # in the score's units, with what is given held equal
    adjusted_gap_se: Compared[Number | None] = None
    adjusted_gap_p: Compared[Number | None] = None  # two-sided, from Student's t
    adjusted_odds_ratio: Compared[Interval | None] = None  # of approval
    adjusted_odds_ratio_p: Compared[Number | None] = None  # two-sided
    has_inflated_odds: bool = Field(default=False, exclude=True)  # whether that ratio lies too far from 1
    cluster_degrees: float | None = Field(default=None, exclude=True)  # of freedom, of its clustered figures
    has_few_clusters: bool = Field(default=False, exclude=True)  # whether those have no error that can be relied on
    excess_denials: Compared[Number | None] = None  # of a decision: beyond those of the reference's like applicants
    event_rate: Interval | None = None  # this and the next two restate a denial's figures, in a review of an event
    event_odds_ratio: Interval | None = None  # with the controls held equal, but not in a segment
    excess_events: Number | None = None
    explained_gap: Compared[Number | None] = None  # the adjusted gap, were parity.explain held equal too
    undecided: float = Field(default=0, exclude=True)  # its further applications, neither approved nor denied
    harm: Compared[Interval | None] = None  # what the adjusted gap costs the group over its loans' terms
    deserving: Number | None = None
    false_denial_rate: ErrorRate[Interval | None] = None
    false_approval_rate: ErrorRate[Interval | None] = None
    shortfall: Compared[Number | None] = None  # the approvals that it lacks, at the reference's rate
    within: Compared[dict[str, Within]] = {}  # by column of [segments]
    parity_p: Compared[Number | None] = None  # that it fares as the reference does: by Fisher's test, or by the mean
    differs_p: Compared[Number | None] = None  # in a segment: that its figure is that of the other segments
    known_outcomes: Number | None = None  # the rows behind the next five figures
    auc: ErrorRate[Number | None] = None
    observed: Number | None = None  # the rate of the outcome that the score rises with
    expected: Calibration[Number | None] = None  # the mean score, if it is a probability
    calibration: Calibration[Interval | None] = None  # observed less expected
    calibration_curve: Calibration[list[CalibrationPoint]] = []
    withheld: list[WithheldPart] = []  # the figures that a shown group lacks, since they would give a few people away
    status_text: str = Field(alias="status")  # which may name the reference

    @field_validator("status_text")
    @classmethod
    def _require_known_status(cls, text: str) -> str:
        GroupStatus(text)
        return text

    @classmethod
    def fields_of(cls, part: WithheldPart) -> list[str]:
        return [name for name, field in cls.model_fields.items() if part in field.metadata]

    @property
    def status(self) -> GroupStatus:
        return GroupStatus(self.status_text)

    @property
    def size(self) -> Number:
        """The group's rows, or 0 if it is withheld."""
        return self.rows or 0

    @property
    def is_withheld(self) -> bool:
        return self.status is GroupStatus.WITHHELD

    @property
    def has_enough_rows(self) -> bool:
        return self.status not in (GroupStatus.TOO_FEW_ROWS, GroupStatus.WITHHELD)

    @property
    def is_judged(self) -> bool:
        """Whether the policy's limits apply: the group is a known one, and large enough."""
        return self.has_enough_rows and not is_non_answer(self.group)

    @property
    def caveat(self) -> str:
        """Why the group lacks some figures, in words, or nothing if it has them all."""
        if self.is_withheld:
            return "withheld"
        reasons = [] if self.status is GroupStatus.OK else [self.status_text]
        return "; ".join([*reasons, f"{' and '.join(self.withheld)} withheld"] if self.withheld else reasons)


class Segment(Record):
    groups: list[Group]


class AtCutOff(Record):
    cut_off: float
    groups: list[Group]


class ParityResult(Record):
    """A test of conditional parity. Where it could not be made there is no statistic, and the warnings say why."""

    test: str | None = None
    statistic: float | None
    p_value: float | None
    rows: int | None = None
    null: str | None = None
    seed: int | None = None
    warnings: list[str]
    by_groups: bool = False  # whether a number was tested by its groups


class ColumnEvidence(Record):
    """One column against one sensitive feature. docs/reference/figures.md defines the figures."""

    auc: float | None  # None where no two groups are large enough
    auc_low: float | None
    group: str | None  # the one that the column tells best
    power_lost: float | None  # None where it would mean nothing
    proxy: bool
    gap: dict[str, float]  # its part of each group's difference in mean score from the reference
    auc_by_group: dict[str, float] = {}  # how well it tells each known group from the rest


class JointProxy(Record):
    """How well all the columns together tell a group from the others, for the group where that is highest."""

    auc: float
    auc_low: float
    group: str
    columns: list[str]  # those that carry most of it


@dataclass(frozen=True)
class Subgroup:
    """A comparison that the scenario did not name. Only the table of figures shows it."""

    sensitive: str
    group: str
    against: str
    segment: str | None
    measure: Literal["air", "smd", "adjusted_gap"]
    figure: Interval
    p: float  # the larger of two: that it is parity, and that it is the figure of the wider groups that it is part of
    is_beside_few: bool  # whether a few people's results could be had from it by subtraction


@dataclass(frozen=True)
class Unevenness:
    """The parity test among the judged groups, for whatever their adjusted gaps leave unexplained."""

    p: float
    where: str  # a sentence on the part of the range in which they differ most


class Term(Record):
    term: str
    coef: float
    se: float
    p: float | None


class Regression(Record):
    """One of the regressions behind the adjusted figures: a linear one of the score, or a logistic one of approval."""

    kind: Literal["linear", "logistic"]
    terms: list[Term]
    left_out: int  # the terms that are fitted and not shown


class Disparity(Record):
    """One score against one sensitive feature."""

    groups: list[Group]
    joined: dict[str, str] = Field(default={}, exclude=True)  # each label that too few have, and the group it joined
    against_best: list[Group] = []  # the same against the best-treated group, if that is clearly not the reference
    unjudged: Group | None = None  # all non-answers and small groups as one, against the other rows
    unrecognised: list[str] = Field(default=[], exclude=True)  # labels that are judged, and may be no group of people
    unknown: Group | None = Field(default=None, exclude=True)  # as `unjudged`, with the rows of those labels
    segments: dict[str, dict[str, Segment]] = {}  # by column, then by level in its natural order
    cut_offs: list[AtCutOff] = []
    cut_at_median: bool = False  # whether a number that is no age was cut so for want of a stated cut
    holds_codes: bool = False  # whether a number seems to hold a code
    errors: Literal["classical", "robust", "clustered"] | None = None  # of the adjusted figures
    regressions: list[Regression] = []  # in a review of a pooled table
    clusters: int | None = None
    effective_clusters: int | None = None  # as many of equal size would tell as much
    deviation: float | None = None  # of the score, in the rows that have a group
    is_decision: bool = Field(default=False, exclude=True)  # whether the score has two values
    score_correlation: float | None = None
    parity_test: ParityResult
    unevenness: Unevenness | None = Field(default=None, exclude=True)
    joint_proxy: JointProxy | None = None
    predicted_r2: dict[str, float] = {}  # of each sensitive term, from the model's terms
    probabilistic: bool = False  # whether the groups are probabilities of membership
    randomised: bool = False  # whether the score comes from ML's randomised copy
    columns: dict[str, ColumnEvidence] = {}
    gap: dict[str, float] = {}  # each group's whole difference: the columns' parts, and `unexplained_gap`
    unexplained_gap: dict[str, float] = {}  # what a review's surrogate leaves

    @property
    def reference(self) -> str | None:
        """The label of the reference group."""
        return next((group.group for group in self.groups if group.reference), None)

    def group_in(self, label: str | None, segment: str | None = None) -> Group | None:
        """One group's figures over all rows, or in the segment COLUMN=LEVEL, if there are any."""
        tables: dict[str | None, list[Group]] = {None: self.groups}
        tables |= {f"{key}={level}": each.groups for key, own in self.segments.items() for level, each in own.items()}
        return next((group for group in tables.get(segment, []) if group.group == label), None)


class Quality(Record):
    """How well a score predicts the target, if there is one: an RMSE for a number, and the rest for two labels."""

    accuracy: float | None = None
    auc: float | None = None
    gini: float | None = None
    ks: float | None = None
    rmse: float | None = None


class Evaluation(Quality):
    on: Literal["training", "test", "all"]  # a review is on all rows
    rows: int
    training: Quality | None = None  # where the figures above are on test rows
    outlying_rows: int = 0  # whose score is far from all the others
    gap_scale: Literal["score", "log-odds", "contributions"] = "score"
    surrogate_r2: float | None = None  # in a review: the share of the score's variance that the columns' parts explain
    traits: ScoreTraits | None = None
    cut_off: float | None
    favourable: Favourable
    given: list[str]
    sensitive: dict[str, Disparity]
    subgroups: list[Subgroup] = Field(default=[], exclude=True)

    @property
    def proxies(self) -> set[str]:
        """The columns that are a proxy for some sensitive feature."""
        return {name for found in self.sensitive.values() for name, column in found.columns.items() if column.proxy}
