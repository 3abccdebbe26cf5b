"""The part of report.json that is judged. The verdict, the findings, the pages and the exit code all read it."""

import math
from collections.abc import Iterable
from datetime import date
from typing import Literal, NamedTuple

from pydantic import Field

from .._scenario.policy import Limit, start_of
from .._stats.figures import Z_95
from .._stats.parity_result import SMALL_GROUP
from .._types import Favourable
from .base import Interval, Record
from .evidence import Group

Status = Literal["beyond", "open", "noted", "within"]
STATUSES: tuple[Status, ...] = ("beyond", "open", "noted", "within")  # the worst first
Measure = Literal[
    "air",
    "air_of_applications",
    "smd",
    "adjusted_odds_ratio",
    "adjusted_gap",
    "parity_test",
    "false_denials",
    "calibration",
    "proxy_auc",
    "joint_proxy_auc",
    "power_lost",
    "direct_use",
    "kept_term",
    "redlining_applications",
    "redlining_loans",
]
FindingKind = Literal["proxy", "disparity", "rows", "adjusted", "check", "false_denials", "calibration", "redlining"]
# Why a figure is open, or is only noted.
Reason = Literal[
    "uncertain",
    "not computed",
    "shares",
    "no controls",
    "few clusters",
    "small levels",
    "uneven",
    "unnamed",
    "small",
    "segment",
    "favoured",
    "harmless",
    "repeated rows",
    "mixed units",
    "peers differ",
]
_PLACES = 6  # further places of a difference are round-off


class Definition(NamedTuple):
    """What one measure is. One with a `field` is judged wherever [policy] states a limit of the measure's name."""

    kind: FindingKind
    name: str  # in a table
    noun: str = ""  # in a sentence, if that is not its name
    field: str = ""  # of `Group`
    is_ratio: bool = False
    adverse: Literal["low", "high"] = "low"  # which values are bad for the group, if high scores are favourable


# Of a group's figures of one kind, the first here gives the finding.
MEASURES: dict[Measure, Definition] = {
    "air": Definition("disparity", "ratio of approvals", is_ratio=True),
    "air_of_applications": Definition("disparity", "ratio of approvals over all applications", is_ratio=True),
    "smd": Definition("disparity", "mean difference", field="smd"),
    "adjusted_odds_ratio": Definition("adjusted", "odds of denial", "adjusted odds", "adjusted_odds_ratio", True),
    "adjusted_gap": Definition("adjusted", "adjusted gap", field="adjusted_gap"),
    "parity_test": Definition("adjusted", "parity test"),
    "false_denials": Definition("false_denials", "gap in false denials", field="false_denial_rate", adverse="high"),
    "calibration": Definition("calibration", "gap in calibration", field="calibration", adverse="high"),
    "proxy_auc": Definition("proxy", "AUC", "strength as a proxy", adverse="high"),
    "joint_proxy_auc": Definition(
        "proxy", "columns' joint AUC", "columns' strength as a proxy together", adverse="high"
    ),
    "power_lost": Definition("proxy", "power lost", adverse="high"),
    "direct_use": Definition("proxy", "direct use", "use of the feature itself", adverse="high"),
    "kept_term": Definition("proxy", "flagged term", "flagged term that was kept", adverse="high"),
    "redlining_applications": Definition("redlining", "ratio to the peers' share of applications", is_ratio=True),
    "redlining_loans": Definition("redlining", "ratio to the peers' share of loans", is_ratio=True),
}
RATIOS = tuple(measure for measure, each in MEASURES.items() if each.is_ratio)
OF_COLUMNS = tuple(measure for measure, each in MEASURES.items() if each.kind == "proxy")


class Acceptance(Record):
    """The register's entry for a finding, or for an open figure."""

    owner: str
    reason: str
    until: date
    bound: float | None  # on the finding's value


class Figure(Record):
    """One figure against its limit. docs/reference/verdict.md has the rule for its status."""

    event: str | None = None  # that was examined. Its odds ratio is stored as a denial's is: that of its absence
    sensitive: str
    group: str | None  # which the figure asks about: is it behind `against`?
    against: str | None
    segment: str | None  # as COLUMN=LEVEL, or the column alone for a figure across its levels
    column: str | None  # that may be a proxy
    score: str | None  # one of ML's further scores
    measure: Measure
    value: float | None  # None where it could not be computed, or is withheld
    low: float | None
    high: float | None
    p: float | None
    limit: Limit | None  # on a ratio, or on the size of anything else
    adverse: Literal["low", "high"]  # which values are bad for the group
    status: Status
    reason: Reason | None
    named: bool  # whether the scenario asked for this comparison
    rounded: bool = False  # whether its exact value is withheld
    exact: float | None = Field(default=None, exclude=True)  # that value, for the register alone
    detail: str = ""  # a sentence with what the numbers do not say
    text: str = ""  # the figure in words, if it is beyond or open
    accepted: Acceptance | None = None

    @property
    def stops_a_pass(self) -> bool:
        return self.status in ("beyond", "open")

    @property
    def name(self) -> str:
        """What a table calls it."""
        return f"odds of “{self.event}”" if self.is_of_event else MEASURES[self.measure].name

    @property
    def is_of_event(self) -> bool:
        """Whether it is an event's own odds ratio, whose words name the event."""
        return self.event is not None and self.measure == "adjusted_odds_ratio"

    @property
    def noun(self) -> str:
        if self.is_of_event:
            return f"the odds ratio of “{self.event}”"
        return f"the {MEASURES[self.measure].noun or MEASURES[self.measure].name}"

    @property
    def is_overall(self) -> bool:
        """Whether it compares two of the groups that the scenario names, over all rows, for the main score."""
        return self.named and not (self.segment or self.score) and self.measure not in (*OF_COLUMNS, "parity_test")

    def shortfall(self, value: float) -> float:
        """How far a value lies from parity, on the adverse side. A ratio's distance is that of its logarithm."""
        if self.measure in RATIOS:
            return -math.log(value) if value > 0 else math.inf
        return value if self.adverse == "high" else -value

    def allowance(self, limit: float) -> float:
        """The same for a limit."""
        return self.shortfall(limit) if self.measure in RATIOS else limit

    def size_of(self, value: float | None) -> float | None:
        """A value as a finding and the register give it: a ratio as it is, and anything else by its shortfall."""
        return value if value is None or self.measure in RATIOS else self.shortfall(value)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The interval's bound on the good side, and that on the adverse side."""
        if self.low is None or self.high is None:
            return None
        return (self.low, self.high) if self.adverse == "high" else (self.high, self.low)

    @property
    def severity(self) -> float:
        """How many times its limit the figure lies from parity at the least, which takes in size and certainty."""
        if self.limit is None or (nearest := self.bounds[0] if self.bounds else self.value) is None:
            return 0.0
        return self.shortfall(nearest) / max(self.allowance(start_of(self.limit)), 1e-12)


def worst_first(figures: Iterable[Figure]) -> list[Figure]:
    """The figures by status. Within one, groups come before segments and columns, and then the more severe."""

    def rank(each: Figure) -> tuple[int, bool, bool, float]:
        return STATUSES.index(each.status), each.measure in OF_COLUMNS, not each.is_overall, -each.severity

    return sorted(figures, key=rank)


def estimate_of(row: Figure) -> Interval | None:
    """None where the figure could not be computed, or is withheld."""
    if row.value is None or row.low is None or row.high is None or row.rounded:
        return None
    return Interval(row.value, row.low, row.high)


def turned(row: Figure) -> Interval | None:
    """The estimate for the same two groups, the other way round."""
    if (estimate := estimate_of(row)) is None or row.measure not in RATIOS:
        return estimate and estimate.negative
    return estimate.reciprocal if estimate.value > 0 and estimate.low >= 0 else None


def is_past_limit(row: Figure, value: float | None) -> bool:
    """Whether a value of the row's measure lies beyond the point at which a finding starts."""
    return value is not None and row.limit is not None and row.shortfall(value) > row.allowance(start_of(row.limit))


def adverse_side(measure: Measure, favourable: Favourable) -> Literal["low", "high"]:
    """Which values of a measure are bad for the group. Only the adjusted gap has the score's own sign."""
    return "high" if measure == "adjusted_gap" and favourable == "low" else MEASURES[measure].adverse


def raw_odds_ratio(group: Group, other: Group) -> Interval | None:
    """The odds ratio of approval from two rates, with Woolf's interval. With an empty cell, each gains a half."""
    if group.approval_rate is None or other.approval_rate is None:
        return None
    rates = (group.approval_rate.value, group.size), (other.approval_rate.value, other.size)
    cells = [share * rows for rate, rows in rates for share in (rate, 1 - rate)]
    a, b, c, d = cells if min(cells) > 0 else (cell + 0.5 for cell in cells)
    ratio, reach = a * d / (b * c), math.exp(Z_95 * math.sqrt(1 / a + 1 / b + 1 / c + 1 / d))
    return Interval(*(float(f"{each:.4g}") for each in (ratio, ratio / reach, ratio * reach)))


def figure_between(measure: Measure, group: Group, other: Group, favourable: Favourable) -> Interval | None:
    """A measure of a group against the reference: its own field if that compares them, or else their difference."""
    field = MEASURES[measure].field
    own: Interval | None = getattr(group, field)
    if field in Group.fields_of("comparison"):
        return own
    needs_outcomes = field in (*Group.fields_of("error rates"), *Group.fields_of("calibration"))
    for each in (group, other):
        if not (each.is_judged and getattr(each, field)) or (
            needs_outcomes and (each.known_outcomes or 0) < SMALL_GROUP
        ):
            return None
    gap = own and own.minus(getattr(other, field)).rounded(_PLACES)
    is_overstated_risk = measure == "calibration" and favourable == "low"  # which is the adverse way then
    return gap.negative if gap and is_overstated_risk else gap
