"""The heat maps of segments, and the charts over periods and cut-offs. segments.html draws them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._scenario.settings import Scenario
from .base import Interval
from .evidence_record import Disparity, Evaluation, Group, Within
from .figure_record import RATIOS, Measure, worst_first
from .readings import signed_limit
from .record import Report
from .segments import unusual_periods
from .trend import Point, Series

_MOST_CHARTS = 4  # of one feature


@dataclass(frozen=True)
class Shade:
    """One cell of a heat map."""

    text: str
    tone: str  # the status of its worst figure, which is a class in style.html


@dataclass(frozen=True)
class HeatColumn:
    """One group in each segment of a column."""

    sensitive: str
    group: str
    shades: dict[str, Shade]
    across: Within | None


def heat_map(figures: Evaluation, column: str, report: Report) -> Iterator[HeatColumn]:
    tones: dict[tuple[str, str | None, str | None], str] = {}
    for row in worst_first(each for each in report.figures if each.segment and not each.score):
        for label in (row.group, row.against):  # the reference has no cell, so its figure shades the other group's
            tones.setdefault((row.sensitive, row.segment, label), row.status)
    for name, found in figures.sensitive.items():
        for group in _compared(found) if column in found.segments else []:
            shades = {}
            for level, segment in found.segments[column].items():
                cell = next((each for each in segment.groups if each.group == group.group), None)
                tone = tones.get((name, f"{column}={level}", group.group), "")
                shades[level] = Shade(_text(cell, report.scenario), tone)
            yield HeatColumn(name, group.group, shades, group.within.get(column))


def _text(group: Group | None, scenario: Scenario) -> str:
    if group and (group.is_withheld or "comparison" in group.withheld):
        return "withheld"
    if group is None or not group.has_enough_rows:
        return "–"
    if (shown := _figure(group, scenario)) is None:
        return "0" if group.approved == 0 else "–"
    return f"{shown.value:{'.2f' if group.approval_rate or not scenario.pricing else '+.3g'}}"


def period_series(name: str, figures: Evaluation, report: Report) -> Iterator[Series]:
    scenario = report.scenario
    period, found = scenario.segments and scenario.segments.period, figures.sensitive[name]
    if not isinstance(period, str) or period not in found.segments:
        return
    unusual = {(c.group.group, c.level) for c in unusual_periods(figures, period) if c.sensitive == name}
    flagged = {label for label, _ in unusual}
    for rank, group in enumerate(_by_concern(found)):
        if rank < _MOST_CHARTS or group.group in flagged:
            points = [
                Point(
                    label=level,
                    figure=_figure_of(group, each.groups, scenario),
                    flagged=(group.group, level) in unusual,
                )
                for level, each in found.segments[period].items()
            ]
            if sum(point.figure is not None for point in points) > 1:
                yield _series(f"{name} “{group.group}”", points, report, _measure(group, scenario))


def cut_off_series(name: str, found: Disparity, report: Report) -> Iterator[Series]:
    for group in _by_concern(found)[: _MOST_CHARTS if found.cut_offs else 0]:
        points = [
            Point(label=f"{each.cut_off:.3g}", figure=_figure_of(group, each.groups, report.scenario))
            for each in found.cut_offs
        ]
        yield _series(f"{name} “{group.group}”", points, report, "air")


def _series(title: str, points: list[Point], report: Report, measure: Measure | None) -> Series:
    """The chart has the limit by which its measure was judged, if it was."""
    series = Series(title=title, points=points, parity=1 if measure in RATIOS else 0)
    for each in report.figures:
        if each.measure == measure and not each.score:
            return series.model_copy(update={"limit": signed_limit(each), "adverse": each.adverse})
    return series


def _measure(group: Group, scenario: Scenario) -> Measure | None:
    """What the cells and the points show. With none, it is a price's raw gap."""
    if group.approval_rate:
        return "air"
    if scenario.pricing:
        return "adjusted_gap" if scenario.parity.held_equal else None
    return "smd"


def _figure(group: Group, scenario: Scenario) -> Interval | None:
    figures = {"air": group.adverse_impact_ratio, "adjusted_gap": group.adjusted_gap, "smd": group.smd}
    return figures.get(_measure(group, scenario) or "", group.raw_gap)


def _figure_of(group: Group, among: Sequence[Group], scenario: Scenario) -> Interval | None:
    return next((_figure(each, scenario) for each in among if each.group == group.group), None)


def _compared(found: Disparity) -> list[Group]:
    return [group for group in found.groups if group.is_judged and not group.reference]


def _by_concern(found: Disparity) -> list[Group]:
    """The compared groups, by how many people are how far behind."""
    return sorted(_compared(found), key=lambda group: group.size * (group.smd.value if group.smd else 0))
