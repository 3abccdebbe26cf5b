"""How each group stands against the policy: the table on the first page."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from .._scenario.settings import PolicySettings
from .._stats.figures import is_unknown
from .record import Disparity, Finding, Group, Interval

Tone = Literal["hit", "doubt", "mark"]
_MEETS = "Meets it"
MAY_FALL_SHORT = "Meets it, uncertain"

# What the cover leaves of a printed Letter page, in lines of text, and what a line and a row of the table take.
_LINES = 25
_LINE_LENGTH = 88
_LINES_A_ROW = 1.15
_LEAST_FINDINGS = 2


@dataclass(frozen=True)
class Standing:
    group: Group
    estimator: str  # named only where there are two
    figure: Interval | None
    words: str
    tone: Tone


@dataclass(frozen=True)
class Standings:
    by_feature: dict[str, list[Standing]]
    ratios: bool  # else standardised mean differences
    parity: float
    limit: float
    left: float
    right: float

    def percent(self, value: float) -> float:
        """Across the chart. What lies beyond it is drawn at its edge."""
        share = (value - self.left) / (self.right - self.left)
        return round(3 + 94 * min(1, max(0, share)), 1)


def standings(sensitive: Mapping[str, Disparity], policy: PolicySettings) -> Standings:
    ratios = any(group.approval_rate is not None for found in sensitive.values() for group in found.groups)
    by_feature: dict[str, list[Standing]] = {name: [] for name in sensitive}
    for name, found in sensitive.items():
        for group in sorted(found.groups, key=lambda group: not group.reference):
            by_feature[name] += _rows(group, ratios, policy)
    figures = [row.figure for rows in by_feature.values() for row in rows if row.figure]
    highs, lows = [figure.high for figure in figures], [figure.low for figure in figures]
    if ratios:
        return Standings(by_feature, True, 1, policy.air, 0, min(2.0, max([1.25, *highs])))
    left, right = min([-1.5 * policy.smd, *lows]), max([policy.smd, *highs])
    return Standings(by_feature, False, 0, -policy.smd, left, right)


def room_for(findings: Sequence[Finding], table: Standings | None) -> int:
    """How many findings may stand above the table without pushing it off the first page."""
    rows = sum(map(len, table.by_feature.values())) if table else 0
    lines = _LINES - _LINES_A_ROW * rows
    for count, finding in enumerate(findings):
        lines -= math.ceil(len(finding.text) / _LINE_LENGTH) + 0.2
        if lines < 0 and count >= _LEAST_FINDINGS:
            return count
    return len(findings)


def _rows(group: Group, ratios: bool, policy: PolicySettings) -> Iterator[Standing]:
    if ratios:
        plain = group.adverse_impact_ratio
        limit, mirror = policy.air, 1 / policy.air
    else:
        plain = group.smd
        limit, mirror = -policy.smd, policy.smd
    linear = group.adverse_impact_ratio_linear
    estimates = {"weighted": plain, "by regression": linear} if linear and not group.reference else {"": plain}
    for estimator, figure in estimates.items():
        words, tone = _judge(group, figure, limit, mirror)
        if words in (_MEETS, MAY_FALL_SHORT) and group.smd and abs(group.smd.value) > policy.smd:
            words, tone = "Mean scores too far apart", "hit"
        yield Standing(group, estimator, figure, words, tone)


def _judge(group: Group, figure: Interval | None, limit: float, mirror: float) -> tuple[str, Tone]:
    if is_unknown(group.group) and not group.reference:
        return "Unknown: not judged", "doubt"
    if group.status == "undefined: no approvals":
        return "Reference, with no approvals" if group.reference else "No approvals", "hit"
    if group.status != "ok":
        words = group.status[0].upper() + group.status[1:]
        return f"Reference; {group.status}" if group.reference else words, "doubt"
    if group.reference:
        return "Reference", "mark"
    if figure is None:
        return "Undefined", "doubt"
    if figure.high < limit:
        return "Falls short", "hit"
    if figure.value < limit:
        return "Falls short, uncertain", "hit"
    if figure.value > mirror:
        return "Reference falls short", "hit"
    if figure.low < limit or figure.high > mirror:
        return MAY_FALL_SHORT, "doubt"
    return _MEETS, "mark"
