"""report.json, as types. Its fields are a public contract: add to them, and never rename or remove one.

A field that was never set is left out of the file. A new field needs a default, so that stored reports still open.
"""

import sys
from functools import cache
from typing import Any, Literal, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic.dataclasses import dataclass

from .._errors import RunStatus
from .._protocol.questions import ScoreTraits
from .._scenario.settings import Scenario
from .._stats.figures import GroupStatus
from .._stats.labels import is_non_answer
from .._types import BackendName, Favourable, Refresh, Solve

Number = int | float  # a count stays whole in the file
Json = dict[str, Any]
Verdict = Literal["fails", "inconclusive", "meets"]
CheckName = Literal["coverage", "groups", "cut_off", "values", "direction", "contributions", "adjusted"]
FindingKind = Literal["proxy", "disparity", "rows", "adjusted", "check"]
_SUFFIXES = {"value": "", "low": "_low", "high": "_high"}  # of the keys under which an interval is stored


@dataclass(frozen=True, config=ConfigDict(allow_inf_nan=False))
class Interval:
    """An estimate with the bounds of its confidence interval."""

    value: Number
    low: Number
    high: Number

    def is_clearly_not(self, value: float) -> bool:
        """Whether the estimate is three standard errors from the value, going by its 95 % interval."""
        reach = self.high - self.value if self.value < value else self.value - self.low
        return abs(self.value - value) > 3 * reach / 1.96

    @property
    def negative(self) -> "Interval":
        return Interval(-self.value, -self.high, -self.low)

    @property
    def reciprocal(self) -> "Interval":
        """The interval of one over a positive figure. A lower bound of 0 becomes the largest float."""
        return Interval(1 / self.value, 1 / self.high, 1 / self.low if self.low else sys.float_info.max)


class Record(BaseModel):
    """A part of a JSON file. A field `x` that holds an `Interval` is stored as `x`, `x_low` and `x_high`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    def as_dict(self) -> Json:
        return self.model_dump(mode="json", exclude_unset=True)

    @classmethod
    @cache
    def interval_fields(cls) -> list[str]:
        types = {name: field.annotation for name, field in cls.model_fields.items()}
        return [name for name, kind in types.items() if kind is Interval or Interval in get_args(kind)]

    @classmethod
    def stored_keys(cls) -> list[str]:
        """Every key that the record can have in the file, in order."""
        keys = []
        for name, field in cls.model_fields.items():
            suffixes = _SUFFIXES.values() if name in cls.interval_fields() else [""]
            keys += [(field.alias or name) + suffix for suffix in suffixes]
        return keys

    @model_validator(mode="wrap")
    @classmethod
    def _fold_intervals(cls, given: Any, validate: ModelWrapValidatorHandler["Record"]) -> "Record":
        if not isinstance(given, dict) or not cls.interval_fields():
            return validate(given)
        folded = dict(given)
        for name in cls.interval_fields():
            if not isinstance(given.get(name), Interval | None):
                folded[name] = {part: given.get(name + suffix) for part, suffix in _SUFFIXES.items()}
        record = validate(folded)
        # Bounds count as set too, so that those given as null are written again and those left out are not.
        record.model_fields_set.update(given.keys() & cls.stored_keys())
        return record

    @model_serializer(mode="wrap")
    def _flatten_intervals(self, serialise: SerializerFunctionWrapHandler, info: SerializationInfo) -> Json:
        flat = {}
        for name, content in serialise(self).items():
            if name not in self.interval_fields():
                flat[name] = content
                continue
            for part, suffix in _SUFFIXES.items():
                if content is not None:
                    flat[name + suffix] = content[part]
                elif name + suffix in self.model_fields_set or not info.exclude_unset:
                    flat[name + suffix] = None
        return flat


class Estimates(Record):
    """A fit's coefficients and standard errors, by term."""

    coef: dict[str, float]
    se: dict[str, float]


class JointTest(Record):
    wald: float
    df: int
    p: float


class CoefficientTest(Estimates):
    """The fit with one sensitive feature added, and how far each term moved."""

    wald: dict[str, float]
    p: dict[str, float]
    p_adjusted: dict[str, float]
    flagged: list[str]
    joint: dict[str, JointTest]  # by categorical column
    gamma: JointTest  # that the sensitive feature adds nothing


class Action(Record):
    """What a round did about one column's flagged terms."""

    column: str
    action: Literal["keep", "recode", "drop-term", "drop-column"]
    flagged: list[str]
    removed: list[str]
    added: list[str]
    justification: str | None = None


class Group(Record):
    """One group's figures, which docs/parity.md defines. None stands for one that is undefined."""

    group: str
    rows: Number
    reference: bool
    mean: Number | None = None  # of the score
    raw_gap: Interval | None = None  # that mean less the reference's
    smd: Interval | None
    smd_linear: Interval | None = None  # for probabilities of membership and no cut-off, by regression on them
    approved: Number | None = None
    approval_rate: Interval | None = None
    adverse_impact_ratio: Interval | None = None
    adverse_impact_ratio_linear: Interval | None = None  # for probabilities of membership, by regression on them
    adjusted_gap: Interval | None = None  # in the score's units, with what is given held equal
    adjusted_gap_se: Number | None = None
    adjusted_gap_p: Number | None = None  # two-sided, from Student's t
    adjusted_odds_ratio: Interval | None = None  # of approval
    adjusted_odds_ratio_p: Number | None = None  # two-sided
    harm: Interval | None = None  # what the adjusted gap costs the group over its loans' terms
    deserving: Number | None = None
    false_denial_rate: Interval | None = None
    false_approval_rate: Interval | None = None
    status_text: str = Field(alias="status")  # which may name the reference

    @field_validator("status_text")
    @classmethod
    def _require_known_status(cls, text: str) -> str:
        GroupStatus(text)
        return text

    @property
    def status(self) -> GroupStatus:
        return GroupStatus(self.status_text)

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
        return "" if self.status is GroupStatus.OK else self.status_text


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
    """One column against one sensitive feature. docs/findings.md defines the figures."""

    auc: float | None  # None where no two groups are large enough
    auc_low: float | None
    group: str | None  # the one that the column tells best
    power_lost: float | None  # None where it would mean nothing
    proxy: bool
    gap: dict[str, float]  # its part of each group's difference in mean score from the reference


class Disparity(Record):
    """One score against one sensitive feature."""

    groups: list[Group]
    against_best: list[Group] = []  # the same against the best-treated group, if that is clearly not the reference
    unjudged: Group | None = None  # all non-answers and small groups as one, against the other rows
    cut_at_median: bool = False  # whether a number that is no age was cut so for want of a stated cut
    holds_codes: bool = False  # whether a number seems to hold a code
    errors: Literal["classical", "robust", "clustered"] | None = None  # of the adjusted figures
    clusters: int | None = None
    effective_clusters: int | None = None  # as many of equal size would tell as much
    score_correlation: float | None = None
    parity_test: ParityResult
    predicted_r2: dict[str, float] = {}  # of each sensitive term, from the model's terms
    probabilistic: bool = False  # whether the groups are probabilities of membership
    columns: dict[str, ColumnEvidence] = {}
    gap: dict[str, float] = {}  # each group's whole difference: the columns' parts, and `unexplained_gap`
    unexplained_gap: dict[str, float] = {}  # what a review's surrogate leaves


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

    @property
    def proxies(self) -> set[str]:
        """The columns that are a proxy for some sensitive feature."""
        return {name for found in self.sensitive.values() for name, column in found.columns.items() if column.proxy}


class RoundResult(Record):
    """One round of an audit: its model, the tests of that model, and what was done about the flagged terms."""

    model: Estimates
    tests: dict[str, CoefficientTest]
    flagged: list[str]
    evaluation: Evaluation
    actions: list[Action]
    worse_off: list[str] = []  # a sentence for each group that the last round's removals harmed

    @property
    def removed_nothing(self) -> bool:
        return all(action.action == "keep" for action in self.actions)


class RowCounts(Record):
    """How many rows were read and used. The last four counts are for split data."""

    read: int
    used: int
    dropped: int
    held_out: int = 0  # by data.holdout; they are neither used for training nor dropped
    read_by_ml: int | None = None
    unmatched_at_comp: int | None = None
    unmatched_at_ml: int | None = None
    matched_share: float | None = None  # of Comp's ids, with private matching


class Loss(Record):
    """What became of one group's rows, or one outcome's."""

    label: str
    rows: int
    filtered: int  # on purpose, by data.only or by their label
    lost: int  # to gaps, or to a key that has no match

    @property
    def eligible(self) -> int:
        return self.rows - self.filtered

    @property
    def lost_share(self) -> float:
        return self.lost / self.eligible if self.eligible else 0.0


class LeftOut(Record):
    """The rows that were left out, by reason, group and outcome."""

    reasons: dict[str, int]  # each row that is left out counts once
    missing: dict[str, int]  # eligible rows, by the column that they lack
    by_group: dict[str, list[Loss]]
    by_outcome: list[Loss]
    by_decision: list[Loss] = []  # of a reviewed score, if some rows were lost
    only_at_ml: int = 0  # rows that pass ML's filters, and that Comp does not have
    warnings: list[str]  # of large or uneven losses


class CkksParameters(Record):
    backend: BackendName
    ring: int
    slots: int
    prime_bits: list[int]
    gain: float
    security_bits: int
    pivot_floor: float
    bootstrap_passes: int
    bootstrap_slots: int
    digits: int
    lanes: int  # columns in one ciphertext


class Encryption(Record):
    backend: BackendName
    encrypted: bool
    security_bits: int
    refresh: Refresh
    solve: Solve
    refreshes: int
    refresh_budget: int
    bootstraps: int
    parameters: CkksParameters


class Cost(Record):
    seconds: float
    comp_cpu_seconds: float
    bytes_to_ml: int
    bytes_to_comp: int
    round_trips: int
    fit_seconds: list[float]
    phase_seconds: dict[str, float]
    resumed_rounds: int
    ml_cpu_seconds: float | None


class Finding(Record):
    kind: FindingKind
    sensitive: str | None
    column: str | None = None
    group: str | None = None
    text: str
    check: CheckName | None = None  # the check that did not hold. With none, a figure is beyond a limit


class Check(Record):
    """One condition for a pass."""

    name: CheckName
    held: bool
    text: str


class GroupChange(Record):
    """A group's adverse impact ratio under the current model and under a candidate, with a paired interval."""

    sensitive: str
    group: str
    reference: bool
    rows: int
    before: float
    after: float
    change: Interval
    more_approved: int


class Alternative(Record):
    name: str
    method: Literal["current", "drop", "reweight", "score"]
    dropped: list[str]
    on: Literal["test", "choosing"]  # the rows of the next four figures. Only the frontier goes to the test
    auc: float
    air: float | None  # the lowest ratio over the groups
    accuracy: float
    approval_rate: float
    choosing_auc: float
    choosing_air: float | None
    frontier: bool
    model: str | None  # its file, under the output folder


class Confirmation(Record):
    """The chosen candidate against the current model, on the test rows."""

    auc_change: Interval
    furthest: GroupChange | None  # the group whose ratio was the lowest
    groups: list[GroupChange]
    moved: dict[str, tuple[float, float]]  # the coefficients that changed most, before and after


class Search(Record):
    conclusion: str
    recommended: str | None
    chosen: str | None = None  # for the test, which it may have failed
    confirmation: Confirmation | None = None
    current: Alternative | None = None
    candidates: list[Alternative]
    choosing_rows: int = 0
    test_rows: int = 0
    own_test_rows: bool = False  # whether the search set those aside itself
    notes: list[str] = []


class MlPolicy(Record):
    """ML's limits on what it answers, as ML stated them."""

    min_rows: int
    min_cell: int
    audits: int | None  # for this key
    used: int


class Protections(Record):
    """What protected ML's rows in a run on split data."""

    matching: Literal["plain", "private"]
    rerandomised: bool
    flooding_bits: int | None  # of the noise in each coefficient of a sum
    policy: MlPolicy | None


class Report(Record):
    format: Literal[1]
    verdict: Verdict | None = None  # None if no score came out, or the report is older than verdicts
    verdict_reason: str | None = None
    next_step: str | None = None
    checks: list[Check] = []
    doubts: list[str] = []  # a sentence for each interval that spans a limit
    status: RunStatus
    reason: str | None
    created: str
    rows: RowCounts
    test_rows: RowCounts | None
    left_out: LeftOut | None = None
    notes: list[str]
    perfect_proxies: dict[str, list[str]]
    rounds: list[RoundResult]
    review: Evaluation | None = None
    search: Search | None = None
    findings: list[Finding] | None = None  # None in a report that was stored before there were any
    checked: bool
    scores: dict[str, dict[str, Disparity]]  # by ML's own score, then by sensitive feature
    protections: Protections | None = None
    crypto: Encryption
    cost: Cost
    scenario: Scenario
    data: dict[str, str]  # the files' hashes
    seeds: dict[str, int]
    versions: dict[str, str]

    @property
    def accepted(self) -> bool:
        return self.status is RunStatus.ACCEPTED

    @property
    def final(self) -> Evaluation | None:
        """The evaluation of the reviewed score, or of the accepted model."""
        return self.rounds[-1].evaluation if self.accepted else self.review

    @field_serializer("scenario")
    def _with_defaults(self, scenario: Scenario) -> Json:
        return scenario.model_dump()
