"""report.json, as types. Its documented fields are a public contract: add to them, and never rename or remove one.

A field that was never set is left out of the file. A new field needs a default, so that stored reports still open.
upgrade.py brings those to today's form as they are read.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ModelWrapValidatorHandler, field_serializer, model_validator

from .._errors import RunStatus
from .._scenario.settings import Scenario
from .._stats.parity_result import SMALL_GROUP
from .._tables.columns import MISSING
from .._types import BackendName, Refresh, Solve
from .base import Json, Record
from .evidence import Disparity, Evaluation
from .figures import OF_COLUMNS, Acceptance, Figure, FindingKind
from .redlining import RedliningScreen
from .safeguards import Safeguards
from .search import Search
from .upgrade import upgraded, upgraded_fields

Verdict = Literal["fails", "inconclusive", "meets"]

_UNEVEN_LOSS = 0.05  # between the shares of two groups
_CLEAR = 3.0  # standard errors, which that difference must reach too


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
    """What became of one group's rows, or one outcome's. The counts are None if they are withheld."""

    label: str
    rows: int | None
    filtered: int | None  # on purpose, by data.only or by their label
    lost: int | None  # to missing values, or to a key that has no match

    @property
    def eligible(self) -> int:
        return (self.rows or 0) - (self.filtered or 0)

    @property
    def used(self) -> int:
        return self.eligible - (self.lost or 0)

    @property
    def lost_share(self) -> float:
        return (self.lost or 0) / self.eligible if self.eligible else 0.0


class MatchRates(Record):
    """The shares of the examined rows whose names and places are in the tables from which race is estimated."""

    year: int  # of the Census
    rows: int
    surname: float
    place: float
    first_name: float | None  # None if no first names were given
    neither: float  # neither surname nor place


class Repeats(Record):
    """The ids that are on more than one row, and the rows that have them."""

    column: str
    ids: int
    rows: int


class LeftOut(Record):
    """The rows that were left out, by reason, group and outcome."""

    reasons: dict[str, int]  # each row that is left out counts once
    missing: dict[str, int]  # eligible rows, by the column that they lack
    by_group: dict[str, list[Loss]]
    by_outcome: list[Loss]
    by_decision: list[Loss] = []  # of a reviewed score, if some rows were lost
    only_at_ml: int = 0  # rows that pass ML's filters, and that Comp does not have
    bisg: dict[str, MatchRates] = {}  # by feature. A row that does not match is kept, with vaguer shares
    repeats: Repeats | None = None  # every such row is kept
    warnings: list[str]  # of large or uneven losses

    @property
    def filtered(self) -> int:
        """The rows that were left out on purpose. Each feature's groups count every row."""
        return sum(loss.filtered or 0 for loss in next(iter(self.by_group.values()), []))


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
    transform_levels: int = 2
    reserved_levels: int = 1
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
    sums_backend: str | None = None  # the library that encrypted Comp's columns for the sums by group, on split data

    @property
    def libraries(self) -> str:
        is_another = self.sums_backend not in (None, self.backend)
        return f"{self.backend} and {self.sums_backend}" if is_another else self.backend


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
    event: str | None = None
    sensitive: str | None
    column: str | None = None
    group: str | None = None
    text: str
    check: str | None = None  # the check that did not hold. With none, a figure is beyond a limit
    segment: str | None = None  # as COLUMN=LEVEL
    value: float | None = None  # the ratio or size that the text quotes
    measure: str | None = None  # what the value is, by the name of the policy's limit on it
    against: str | None = None  # the group that `group` is behind
    score: str | None = None  # one of ML's further scores
    accepted: Acceptance | None = None

    def is_at(self, row: Figure) -> bool:
        """Whether a figure is about the same group or column, among the same rows and under the same score."""
        group = None if row.measure in OF_COLUMNS else row.group
        place = self.sensitive, self.group, self.column, self.segment, self.score, self.event
        return place == (row.sensitive, group, row.column, row.segment, row.score, row.event)

    @property
    def statement(self) -> str:
        """The text as people are shown it, which says if the finding is accepted."""
        if self.accepted is None:
            return self.text
        return f"Accepted until {self.accepted.until} ({self.accepted.owner}: {self.accepted.reason}). {self.text}"


class Check(Record):
    """One condition for a pass."""

    name: str
    held: bool
    text: str


class StatedPolicy(Record):
    """ML's limits on what it answers, as ML stated them."""

    min_rows: int
    min_cell: int
    audits: int | None  # for this key
    used: int


class SpotCheck(Record):
    """The blind check of ML's file against the results in split.known."""

    passed: bool
    rows: int
    dropped: int  # known rows that Comp offered, and ML lacks or left out
    caught_share: float | None  # of altered rows, which is caught 95 % of the time; None if no share is
    smallest_change: float | None  # in each of those rows, in the score's units; None for decisions
    within_noise: bool  # whether ML answered from a randomised copy


class Protections(Record):
    """What protected ML's rows in a run on split data."""

    matching: Literal["plain", "private"]
    rerandomised: bool
    flooding_bits: int | None  # of the noise in each coefficient of a sum
    policy: StatedPolicy | None
    spot_check: SpotCheck | None = None
    epsilon: float | None = None  # for each person, if ML served a randomised copy
    protected_columns: list[str] = []  # that the copy randomises


class Report(Record):
    format: Literal[1]
    verdict: Verdict | None = None  # None if no score came out, or else `verdict_reason` says why
    verdict_reason: str | None = None
    next_step: str | None = None
    figures: list[Figure] = []
    checks: list[Check] = []
    doubts: list[str] = []  # sentences on the figures that are open
    status: RunStatus
    reason: str | None
    created: str
    rows: RowCounts
    test_rows: RowCounts | None
    left_out: LeftOut | None = None
    min_cell: int = 1  # the fewest people that any figure describes: report.min_cell, unless ML's policy asks for more
    notes: list[str]
    perfect_proxies: dict[str, list[str]]
    rounds: list[RoundResult]
    review: Evaluation | None = None
    # Of several events, or with [overrides], the report of each. The rows and the evidence here are the first one's.
    parts: list["Report"] = []
    search: Search | None = None
    redlining: RedliningScreen | None = None
    findings: list[Finding] = []
    checked: bool
    scores: dict[str, dict[str, Disparity]]  # by ML's own score, then by sensitive feature
    protections: Protections | None = None
    safeguards: Safeguards | None = None
    crypto: Encryption
    cost: Cost
    scenario: Scenario
    data: dict[str, str]  # the files' hashes
    seeds: dict[str, int]
    versions: dict[str, str]

    @model_validator(mode="wrap")
    @classmethod
    def _in_todays_form(cls, given: Any, validate: ModelWrapValidatorHandler["Report"]) -> "Report":
        return upgraded(validate(upgraded_fields(given)))

    @property
    def unaccepted(self) -> int:
        """How many of the figures and checks that stop a pass are not in the register."""
        checks = sum(not finding.accepted for finding in self.findings if finding.check)
        return checks + sum(not figure.accepted for figure in self.figures if figure.stops_a_pass)

    @property
    def spot_check(self) -> SpotCheck | None:
        return self.protections.spot_check if self.protections else None

    @property
    def accepted(self) -> bool:
        return self.status is RunStatus.ACCEPTED

    @property
    def final(self) -> Evaluation | None:
        """The evaluation of the reviewed score, or of the accepted model."""
        return self.rounds[-1].evaluation if self.accepted else self.review

    def of_event(self, event: str | None) -> "Report | None":
        """The report of one event, or with None that of the score or the decision, if it was examined."""
        return next((part for part in self.parts or [self] if part.scenario.event == event), None)

    def features_of(self, score: str | None = None) -> dict[str, Disparity]:
        """The evidence by sensitive feature, on the main score or on one of ML's further scores."""
        return self.scores.get(score, {}) if score else self.final.sensitive if self.final else {}

    @field_serializer("scenario")
    def _with_defaults(self, scenario: Scenario) -> Json:
        return scenario.model_dump()


@dataclass(frozen=True)
class UnevenLoss:
    """The groups that lost another share of their rows than the largest did. `str` gives the warning."""

    by: str  # a sensitive feature, the outcome or the decision
    differing: list[Loss]
    largest: Loss

    def __str__(self) -> str:
        *shares, usual = (f"{loss.lost_share:.0%} of {loss.label}" for loss in (*self.differing, self.largest))
        return f"Rows were lost unevenly by {self.by}: {', '.join(shares)}, against {usual}."


def divisions(left_out: LeftOut) -> dict[str, Sequence[Loss]]:
    """Each way in which the rows are counted, by its name in a sentence."""
    return {**left_out.by_group, "the outcome": left_out.by_outcome, "the decision": left_out.by_decision}


def uneven_losses(left_out: LeftOut) -> Iterator[UnevenLoss]:
    for name, each in divisions(left_out).items():
        comparable = [loss for loss in each if loss.eligible >= SMALL_GROUP and loss.label != MISSING]
        largest = max(comparable, key=lambda loss: loss.eligible, default=None)
        if largest and (differing := [loss for loss in comparable if _differs(loss, largest)]):
            yield UnevenLoss(name, differing, largest)


def _differs(loss: Loss, other: Loss) -> bool:
    pooled = 1 - (loss.used + other.used) / (loss.eligible + other.eligible)
    error = math.sqrt(pooled * (1 - pooled) * (1 / loss.eligible + 1 / other.eligible))
    return abs(loss.lost_share - other.lost_share) > max(_UNEVEN_LOSS, _CLEAR * error)


def about_event(event: str | None, text: str) -> str:
    """A sentence that does not name its event, with that name before it."""
    return f"On “{event}”: {text}" if event else text


def noun(report: Report) -> str:
    """The word for what was examined."""
    if report.scenario.pricing:
        return "price"
    if report.scenario.events:
        return "event"
    return "decision" if report.review and report.review.traits and report.review.traits.is_decision else "score"
