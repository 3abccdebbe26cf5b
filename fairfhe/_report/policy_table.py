"""The cover's table of groups against the policy's limits. tables.html draws it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from .._scenario.policy import PolicySettings, start_of
from .._stats.figures import GroupStatus
from .._stats.labels import is_non_answer
from .base import Interval
from .evidence_record import Disparity, Group
from .record import Finding

# What the cover leaves of a printed Letter page, in lines of text, and what a line and a row of the table take.
_LINES = 25
_LINE_LENGTH = 88
_LINES_A_ROW = 1.15
_LEAST_FINDINGS = 1
_REMARK_LINES = 1  # of caveats, for which the page has room anyway
_TABLE_LINES = 16  # at most, so that some findings stand above it
_LABEL_LENGTH = 20  # of a group, or of its assessment, on one line of the table


class Assessment(Enum):
    """What the table says of a group: its words, and its tone, which is a class in style.html."""

    UNKNOWN_GROUP = "Unknown: not judged", "doubt"
    NO_APPROVALS = "No approvals", "hit"
    NOT_COMPARED = "{caveat_as_sentence}", "doubt"
    REFERENCE = "Reference", "mark"
    REFERENCE_WITH_NO_APPROVALS = "Reference, with no approvals", "hit"
    REFERENCE_NOT_COMPARED = "Reference; {caveat}", "doubt"
    UNDEFINED = "Undefined", "doubt"
    FALLS_SHORT = "Falls short", "hit"
    LIKELY_FALLS_SHORT = "Falls short, uncertain", "hit"
    REFERENCE_FALLS_SHORT = "Reference falls short", "hit"
    SHORT_OF_BEST = "Short of the best-treated", "hit"
    MEANS_TOO_FAR_APART = "Mean scores too far apart", "hit"
    MAY_FALL_SHORT = "May fall short", "doubt"
    PAYS_BEYOND_LIMIT = "Pays more than the limit", "hit"
    PAYS_MORE = "Pays more", "hit"
    RAW_GAP_TOO_WIDE = "Raw gap too wide", "hit"
    MAY_PAY_BEYOND_LIMIT = "Uncertain: may be beyond the limit", "doubt"
    REFERENCE_MAY_PAY_MORE = "Reference may pay more", "doubt"
    NOT_SHOWN_TO_PAY_MORE = "Not shown to pay more", "mark"
    MEETS = "Meets it", "mark"

    def __init__(self, words: str, tone: str) -> None:
        self.words = words
        self.tone = tone
        self.is_breach = tone == "hit"


@dataclass(frozen=True)
class PolicyRow:
    """One estimate for one group, with its assessment."""

    group: Group
    estimator: str  # named only where there are two
    figure: Interval | None
    assessment: Assessment

    @property
    def words(self) -> str:
        caveat = self.group.caveat
        return self.assessment.words.format(caveat=caveat, caveat_as_sentence=caveat[:1].upper() + caveat[1:])

    @property
    def lines(self) -> float:
        """The room that the row takes in print."""
        label = f"{self.group.group} {self.estimator}".strip()
        return _LINES_A_ROW - 1 + math.ceil(max(len(label), len(self.words)) / _LABEL_LENGTH)


@dataclass(frozen=True)
class PolicyTable:
    """The rows of each sensitive feature, and the scale of the chart beside them."""

    by_feature: dict[str, list[PolicyRow]]
    ratios: bool  # else standardised mean differences
    parity: float
    limit: float
    left: float
    right: float

    @property
    def rows(self) -> list[PolicyRow]:
        return [row for each in self.by_feature.values() for row in each]

    @property
    def adjusted_gaps(self) -> list[float]:
        return [row.group.adjusted_gap.value for row in self.rows if row.group.adjusted_gap]

    def percent(self, value: float) -> float:
        """A value's place across the chart, or the chart's edge if it lies beyond."""
        share = (value - self.left) / (self.right - self.left)
        return round(3 + 94 * min(1, max(0, share)), 1)


def assess_groups(sensitive: Mapping[str, Disparity], policy: PolicySettings) -> PolicyTable:
    ratios = any(group.approval_rate is not None for found in sensitive.values() for group in found.groups)
    by_feature: dict[str, list[PolicyRow]] = {name: [] for name in sensitive}
    for name, found in sensitive.items():
        short_of_best = {each.group for each in found.against_best if _falls_short(each, policy)}
        for group in sorted(found.groups, key=lambda group: not group.reference):
            by_feature[name] += _rows(group, ratios, policy, short_of_best=group.group in short_of_best)
    figures = [row.figure for rows in by_feature.values() for row in rows if row.figure]
    highs, lows = [figure.high for figure in figures], [figure.low for figure in figures]
    if ratios:
        return PolicyTable(by_feature, True, 1, start_of(policy.air), 0, min(2.0, max([1.25, *highs])))
    left, right = min([-1.5 * start_of(policy.smd or 0.3), *lows]), max([start_of(policy.smd or 0.3), *highs])
    return PolicyTable(by_feature, False, 0, -start_of(policy.smd or 0.3), left, right)


def first_page(table: PolicyTable) -> PolicyTable:
    """The table with the rows that fit on the first page: breaches, then doubts, and the larger groups before the rest.

    Each feature's most pressing doubt comes before any feature's second, so that none is missing from the page.
    A group brings its feature's reference with it, since its figure means nothing alone.
    """

    def urgency(row: PolicyRow) -> tuple[bool, bool, bool]:
        return not row.assessment.is_breach, not row.group.is_judged, row.assessment.tone != "doubt"

    def rank(entry: tuple[str, PolicyRow]) -> tuple[tuple[bool, bool, bool], bool, float]:
        name, row = entry
        first = min(table.by_feature[name], key=lambda each: (urgency(each), -each.group.size))
        return urgency(row), not row.assessment.is_breach and row is not first, -row.group.size

    chosen = {name: set[str]() for name in table.by_feature}
    shown = replace(table, by_feature={})
    for name, row in sorted(((name, row) for name, rows in table.by_feature.items() for row in rows), key=rank):
        chosen[name].add(row.group.group)
        by_feature = {
            feature: [each for each in table.by_feature[feature] if each.group.reference or each.group.group in groups]
            for feature, groups in chosen.items()
            if groups
        }
        larger = replace(table, by_feature=by_feature)
        if shown.rows and sum(each.lines for each in larger.rows) > _TABLE_LINES:
            break
        shown = larger
    return shown


def findings_above_table(findings: Sequence[Finding], table: PolicyTable | None, remarks: str) -> int:
    """How many findings may stand above the remarks and the table, without pushing it off the first page."""
    lines = _LINES - (sum(row.lines for row in table.rows) if table else 0)
    lines -= max(0, len(remarks) / _LINE_LENGTH - _REMARK_LINES)
    for count, finding in enumerate(findings):
        lines -= math.ceil(len(finding.statement) / _LINE_LENGTH) + 0.2
        if lines < 0 and count >= _LEAST_FINDINGS:
            return count
    return len(findings)


def _falls_short(group: Group, policy: PolicySettings) -> bool:
    ratios = group.adverse_impact_ratio, group.adverse_impact_ratio_linear
    differences = group.smd, group.smd_linear
    return any(each and each.value < start_of(policy.air) for each in ratios) or any(
        each and each.value < -start_of(policy.smd or 0.3) for each in differences
    )


def _rows(group: Group, ratios: bool, policy: PolicySettings, *, short_of_best: bool) -> Iterator[PolicyRow]:
    if ratios:
        plain = group.adverse_impact_ratio
        limit, upper_limit = start_of(policy.air), 1 / start_of(policy.air)
    else:
        plain = group.smd
        limit, upper_limit = -start_of(policy.smd or 0.3), start_of(policy.smd or 0.3)
    if not policy.against_reference:
        upper_limit = math.inf
    linear = group.adverse_impact_ratio_linear if ratios else group.smd_linear
    estimates = {"weighted": plain, "by regression": linear} if linear and not group.reference else {"": plain}
    means_too_far_apart = group.smd is not None and (
        group.smd.value < -start_of(policy.smd or 0.3)
        or (policy.against_reference and group.smd.value > start_of(policy.smd or 0.3))
    )
    for estimator, figure in estimates.items():
        assessment = _assess(group, figure, limit, upper_limit)
        if assessment in (Assessment.MEETS, Assessment.MAY_FALL_SHORT) and means_too_far_apart:
            assessment = Assessment.MEANS_TOO_FAR_APART
        if assessment in (Assessment.MEETS, Assessment.MAY_FALL_SHORT) and short_of_best:
            assessment = Assessment.SHORT_OF_BEST
        yield PolicyRow(group, estimator, figure, assessment)


def _assess(group: Group, figure: Interval | None, limit: float, upper_limit: float) -> Assessment:
    if is_non_answer(group.group) and not group.reference:
        return Assessment.UNKNOWN_GROUP
    if group.status is GroupStatus.NO_APPROVALS:
        return Assessment.REFERENCE_WITH_NO_APPROVALS if group.reference else Assessment.NO_APPROVALS
    if group.status is not GroupStatus.OK or "comparison" in group.withheld:
        return Assessment.REFERENCE_NOT_COMPARED if group.reference else Assessment.NOT_COMPARED
    if group.reference:
        return Assessment.REFERENCE
    if figure is None:
        return Assessment.UNDEFINED
    if figure.high < limit:
        return Assessment.FALLS_SHORT
    if figure.value < limit:
        return Assessment.LIKELY_FALLS_SHORT
    if figure.value > upper_limit:
        return Assessment.REFERENCE_FALLS_SHORT
    if figure.low < limit or figure.high > upper_limit:
        return Assessment.MAY_FALL_SHORT
    return Assessment.MEETS
