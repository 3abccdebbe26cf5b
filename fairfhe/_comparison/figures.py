"""Finds one run's figure in another run's table, which may state it against another reference group."""

import math
from collections.abc import Sequence

from .._report.base import Interval
from .._report.estimates import estimate_of, turned
from .._report.evidence_record import Disparity, Group
from .._report.figure_record import OF_COLUMNS, Figure, Measure
from .._report.record import Report

_TITLES: dict[Measure, str] = {
    "air": "ratio",
    "smd": "mean difference",
    "adjusted_odds_ratio": "adjusted odds ratio",
    "adjusted_gap": "adjusted gap",
}


def reference_of(found: Disparity | None) -> str | None:
    return next((group.group for group in found.groups if group.reference), None) if found else None


def judged_groups(found: Disparity | None) -> dict[str | None, Group]:
    return {group.group: group for group in found.groups if group.has_enough_rows} if found else {}


def disparity_in(report: Report, name: str, score: str | None = None) -> Disparity | None:
    return (report.scores.get(score, {}) if score else report.final.sensitive if report.final else {}).get(name)


def followed(reports: Sequence[Report], name: str, reference: str | None) -> dict[tuple[str, str], Figure]:
    """Each overall figure that some run judged, as the latest has it against `reference`, by group and title."""
    rows = {}
    for report in reports:
        found = disparity_in(report, name)
        own = {row.measure: row for row in report.figures if row.is_overall and row.sensitive == name}
        for group in (group for group in found.groups if group.group != reference) if found else ():
            for measure in (measure for measure in _TITLES if measure in own):
                by_shares = measure == "air" and found and any(g.adverse_impact_ratio_linear for g in found.groups)
                title = "ratio by regression" if by_shares else _TITLES[measure]
                rows[group.group, title] = own[measure].model_copy(update={"group": group.group, "against": reference})
    return rows


def method_of(report: Report, row: Figure) -> tuple[object, ...]:
    """The settings that must agree, for two runs' values of a figure to mean the same."""
    parity, pricing = report.scenario.parity, report.scenario.pricing
    if row.measure not in ("adjusted_gap", "adjusted_odds_ratio"):
        return ()
    return set(parity.held_equal), parity.held_equal and parity.form, parity.favourable, pricing and pricing.unit


def is_clearly_worse(change: Interval, row: Figure) -> bool:
    return change.low > 0 if row.adverse == "high" else change.high < 0


def estimate_in(report: Report, like: Figure) -> Interval | None:
    """The run's estimate of the same figure, or None if its table neither has nor implies one."""
    place = like.sensitive, like.measure, like.segment, like.column, like.score
    alike = [row for row in report.figures if (row.sensitive, row.measure, row.segment, row.column, row.score) == place]
    if like.measure in OF_COLUMNS:
        return estimate_of(alike[0]) if alike else None
    rows = {(row.group, row.against): row for row in alike}
    if row := rows.get((like.group, like.against)):
        return estimate_of(row)
    found = disparity_in(report, like.sensitive, like.score)
    groups = judged_groups(found)
    if like.group not in groups or like.against not in groups:
        return None
    if row := rows.get((like.against, like.group)):
        return turned(row)
    top, bottom = (rows.get((label, reference_of(found))) for label in (like.group, like.against))
    if like.measure != "air" or like.segment or top is None or bottom is None:
        return None
    if groups[like.group].adverse_impact_ratio_linear:
        return _quotient(estimate_of(top), estimate_of(bottom))
    return _ratio_of_rates(groups[like.group].approval_rate, groups[like.against].approval_rate)


def _quotient(top: Interval | None, bottom: Interval | None) -> Interval | None:
    """One ratio over another, with the widest bounds that theirs allow, since their correlation is not stored."""
    if top is None or bottom is None or bottom.low <= 0:
        return None
    return Interval(top.value / bottom.value, top.low / bottom.high, top.high / bottom.low)


def _ratio_of_rates(rate: Interval | None, base: Interval | None) -> Interval | None:
    """The ratio of two groups' rates, with an interval from theirs by Zou and Donner's method, in logarithms."""
    if rate is None or base is None or min(rate.value, rate.low, base.value, base.low) <= 0:
        return None
    ratio = rate.value / base.value
    below = math.hypot(math.log(rate.value / rate.low), math.log(base.high / base.value))
    above = math.hypot(math.log(rate.high / rate.value), math.log(base.value / base.low))
    return Interval(ratio, ratio * math.exp(-below), ratio * math.exp(above))
