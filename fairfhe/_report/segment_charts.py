"""The heat maps of segments, and the charts over periods and cut-offs. segments.html draws them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._scenario.policy import start_of
from .._scenario.settings import Scenario
from .base import Interval
from .evidence_record import Disparity, Evaluation, Group, Within
from .record import Finding
from .segments import unusual_periods
from .trend import Point, Series

_MOST_CHARTS = 4  # of one feature


@dataclass(frozen=True)
class Shade:
    """One cell of a heat map."""

    text: str
    tone: str  # a class in style.html


@dataclass(frozen=True)
class HeatColumn:
    """One group in each segment of a column."""

    sensitive: str
    group: str
    shades: dict[str, Shade]
    across: Within | None


def heat_map(figures: Evaluation, column: str, scenario: Scenario, findings: Sequence[Finding]) -> Iterator[HeatColumn]:
    raised = {(each.sensitive, each.segment, label) for each in findings for label in (each.group, each.against)}
    for name, found in figures.sensitive.items():
        for group in _compared(found) if column in found.segments else []:
            shades = {}
            for level, segment in found.segments[column].items():
                cell = next((each for each in segment.groups if each.group == group.group), None)
                shades[level] = _shade(cell, scenario, is_raised=(name, f"{column}={level}", group.group) in raised)
            yield HeatColumn(name, group.group, shades, group.within.get(column))


def _shade(group: Group | None, scenario: Scenario, *, is_raised: bool) -> Shade:
    if group and (group.is_withheld or "comparison" in group.withheld):
        return Shade("withheld", "raised" if is_raised else "")
    if group is None or not group.has_enough_rows:
        return Shade("–", "")
    figure, limit = (
        (group.adverse_impact_ratio, start_of(scenario.policy.air))
        if group.approval_rate
        else (group.smd, -start_of(scenario.policy.smd or 0.3))
    )
    if figure is None:
        return Shade("0" if group.approved == 0 else "–", "raised" if is_raised else "")
    tone = "raised" if is_raised else "beyond" if figure.value < limit else "spans" if figure.low < limit else "within"
    shown = _figure(group, scenario)
    return Shade("–" if shown is None else f"{shown.value:{'+.3g' if scenario.pricing else '.2f'}}", tone)


def period_series(name: str, figures: Evaluation, scenario: Scenario) -> Iterator[Series]:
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
                yield _series(f"{name} “{group.group}”", points, scenario, is_ratio=figures.cut_off is not None)


def cut_off_series(name: str, found: Disparity, scenario: Scenario) -> Iterator[Series]:
    for group in _by_concern(found)[: _MOST_CHARTS if found.cut_offs else 0]:
        points = [
            Point(label=f"{each.cut_off:.3g}", figure=_figure_of(group, each.groups, scenario))
            for each in found.cut_offs
        ]
        yield _series(f"{name} “{group.group}”", points, scenario, is_ratio=True)


def _series(title: str, points: list[Point], scenario: Scenario, *, is_ratio: bool) -> Series:
    if is_ratio:
        return Series(title=title, points=points, limit=start_of(scenario.policy.air))
    return Series(
        title=title, points=points, limit=None if scenario.pricing else -start_of(scenario.policy.smd or 0.3), parity=0
    )


def _figure(group: Group, scenario: Scenario) -> Interval | None:
    if scenario.pricing:
        return group.raw_gap
    return group.adverse_impact_ratio if group.approval_rate else group.smd


def _figure_of(group: Group, among: Sequence[Group], scenario: Scenario) -> Interval | None:
    return next((_figure(each, scenario) for each in among if each.group == group.group), None)


def _compared(found: Disparity) -> list[Group]:
    return [group for group in found.groups if group.is_judged and not group.reference]


def _by_concern(found: Disparity) -> list[Group]:
    """The compared groups, by how many people are how far behind."""
    return sorted(_compared(found), key=lambda group: group.size * (group.smd.value if group.smd else 0))
