"""Where the marks go in the report's charts.

plots.html draws those of an audit's rounds, search.html the frontier, and segments.html the heat maps. trend.html
draws a figure over ordered points, such as results, periods or cut-offs.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._records.base import Interval, Record
from .._records.evidence import Disparity, Evaluation, Group, Within
from .._records.figures import RATIOS, Measure, worst_first
from .._records.report import CoefficientTest, Estimates, Report, RoundResult
from .._records.search import Alternative, Search
from .._scenario.settings import Scenario
from .._stats.figures import Z_95
from .._stats.strata import outliers
from .standings import FAMILY_LEVEL, signed_limit, unusual_periods

_MOST_TERMS = 12

LEFT, RIGHT, TOP, BOTTOM = 48, 412, 10, 140  # the frame of a trend's chart
LETTER = 6.6  # the room that one takes
_LONGEST_LABEL = 14

_MOST_CHARTS = 4  # of one feature


@dataclass(frozen=True)
class CoefficientMoves:
    moves: dict[str, float]  # √W, with the sign of the move
    limit: int
    ticks: list[int]


def coefficient_moves(model: Estimates, test: CoefficientTest) -> CoefficientMoves:
    terms = sorted(test.wald, key=test.wald.__getitem__, reverse=True)[:_MOST_TERMS]
    moves = {term: math.copysign(math.sqrt(test.wald[term]), test.coef[term] - model.coef[term]) for term in terms}
    limit = math.ceil(max(2.5, *map(abs, moves.values())))
    step = math.ceil(limit / 4)
    return CoefficientMoves(moves, limit, [step * i for i in range(-(limit // step), limit // step + 1)])


@dataclass(frozen=True)
class RoundMark:
    round: int
    x: float  # from 0 to 1, like y
    y: float


@dataclass(frozen=True)
class TradeOff:
    points: list[RoundMark]
    measure: str
    widest: float
    low: float
    high: float


def trade_off(rounds: Sequence[RoundResult], name: str) -> TradeOff | None:
    """Each round's quality against its widest gap between groups."""
    measure = "rmse" if rounds[0].evaluation.accuracy is None else "accuracy"
    gaps: dict[int, float] = {}
    qualities: dict[int, float] = {}
    for number, record in enumerate(rounds, 1):
        own = [abs(group.smd.value) for group in record.evaluation.sensitive[name].groups if group.smd]
        if own:
            gaps[number] = max(own)
            qualities[number] = getattr(record.evaluation, measure)
    if not gaps:
        return None
    widest = 1.15 * max(0.1, *gaps.values())
    lowest, highest = min(qualities.values()), max(qualities.values())
    margin = 0.01 * highest + (highest - lowest) / 5 or 1.0
    low, high = lowest - margin, highest + margin
    points = [RoundMark(number, gap / widest, (qualities[number] - low) / (high - low)) for number, gap in gaps.items()]
    return TradeOff(points, measure, widest, low, high)


def round_ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose a range."""
    if low == high:
        return [low - 1, low, low + 1]
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= (high - low) / 5)
    return [step * i for i in range(math.floor(low / step), math.ceil(high / step) + 1)]


class Point(Record):
    label: str
    figure: Interval | None  # None where it was not measured
    flagged: bool = False


class Series(Record):
    """One figure at each point, in order."""

    title: str
    points: list[Point]
    limit: float | None = None
    adverse: Literal["low", "high"] = "low"  # the side of the limit that is a breach
    parity: float = 1  # the figure of a group that fares as its reference does
    is_ratio_of_counts: bool = False


def with_flags(family: Sequence[Series]) -> list[Series]:
    """Flags the points outside what chance allows against the rest of their series, at 5 % over the whole family.

    The points of a series must be of different people, so this is not for cut-offs.
    """
    measured = [_estimates(series) for series in family]
    tests = sum(len(each) for each in measured if len(each) > 1)
    flagged = []
    for series, by_place in zip(family, measured, strict=True):
        places, table = list(by_place), np.array(list(by_place.values())).reshape(-1, 2)
        odd = {places[each] for each in outliers(table[:, 0], table[:, 1], FAMILY_LEVEL / max(1, tests))}
        points = [point.model_copy(update={"flagged": place in odd}) for place, point in enumerate(series.points)]
        flagged.append(series.model_copy(update={"points": points}))
    return flagged


def _estimates(series: Series) -> dict[int, tuple[float, float]]:
    """Each measured point's estimate and standard error, which is read off the longer arm of its interval."""
    estimates = {}
    for place, point in enumerate(series.points):
        if point.figure and point.figure.high > point.figure.low:
            bounds = np.array([point.figure.low, point.figure.value, point.figure.high])
            if series.is_ratio_of_counts:  # the root steadies a count's variance and, unlike the logarithm, allows 0
                bounds = np.sqrt(bounds.clip(0))
            estimates[place] = float(bounds[1]), float(np.diff(bounds).max() / Z_95)
    return estimates


@dataclass(frozen=True)
class Mark:
    point: Point
    x: float
    label: str  # empty where there is no room for one


@dataclass(frozen=True)
class TrendChart:
    marks: list[Mark]
    ticks: list[float]

    def y(self, value: float) -> float:
        """A value's height in the chart, or the chart's edge if it lies beyond."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(BOTTOM - (BOTTOM - TOP) * min(1, max(0, share)), 1)

    @property
    def line(self) -> str:
        """The SVG path through the estimates, which breaks where one is missing."""
        steps, command = [], "M"
        for mark in self.marks:
            if mark.point.figure:
                steps.append(f"{command}{mark.x} {self.y(mark.point.figure.value)}")
            command = "L" if mark.point.figure else "M"
        return "".join(steps)


def trend_plot(series: Series) -> TrendChart:
    shown = [series.parity] if series.limit is None else [series.parity, series.limit]
    for point in series.points:
        shown += [point.figure.low, point.figure.high] if point.figure else []
    room = (RIGHT - LEFT) / max(1, len(series.points))
    labels = [_shortened(point.label) for point in series.points]
    every = math.ceil(LETTER * (max(map(len, labels), default=0) + 1) / room)
    marks = [
        Mark(point, round(LEFT + room * (place + 0.5), 1), "" if place % every else labels[place])
        for place, point in enumerate(series.points)
    ]
    return TrendChart(marks, round_ticks(min(shown), max(shown)))


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else "…" + label[1 - _LONGEST_LABEL :]


@dataclass(frozen=True)
class FrontierChart:
    models: list[Alternative]  # from the highest AUC down
    aucs: list[float]  # the ticks, like the next
    ratios: list[float]

    def x(self, auc: float) -> float:
        return round(70 + 620 * (auc - self.aucs[0]) / (self.aucs[-1] - self.aucs[0]), 1)

    def y(self, ratio: float) -> float:
        return round(230 - 215 * (ratio - self.ratios[0]) / (self.ratios[-1] - self.ratios[0]), 1)


def frontier_chart(search: Search, limit: float) -> FrontierChart | None:
    if search.current is None or search.current.air is None:
        return None
    models = [each for each in search.candidates if each.air is not None]
    shown = [search.current, *models]
    aucs = _ticks([each.auc for each in shown], 0.01)
    ratios = _ticks([limit, *(each.air or 0.0 for each in shown)], 0.1)
    return FrontierChart(sorted(models, key=lambda each: -each.auc), aucs, ratios)


def _ticks(values: list[float], least_span: float) -> list[float]:
    low, high = min(values) - least_span / 5, max(values) + least_span / 5
    steps = (factor * 10.0**power for power in range(-3, 3) for factor in (1, 2, 5))
    step = next((each for each in steps if 7 * each >= max(high - low, least_span)), high)
    return [round(step * count, 3) for count in np.arange(np.floor(low / step), np.ceil(high / step) + 1).tolist()]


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
        return "0" if group.approved == 0 and not scenario.event else "–"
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
        if each.measure == measure and each.is_of_event:  # whose points hold nothing equal
            limit = None if report.scenario.parity.held_equal else 1 / (signed_limit(each) or 1)
            return series.model_copy(update={"limit": limit, "adverse": "high"})
        if each.measure == measure and not each.score:
            return series.model_copy(update={"limit": signed_limit(each), "adverse": each.adverse})
    return series


def _measure(group: Group, scenario: Scenario) -> Measure | None:
    """What the cells and the points show. With none, it is a price's raw gap."""
    if scenario.event:
        return "adjusted_odds_ratio"
    if group.approval_rate:
        return "air"
    if scenario.pricing:
        return "adjusted_gap" if scenario.parity.held_equal else None
    return "smd"


def _figure(group: Group, scenario: Scenario) -> Interval | None:
    figures = {"air": group.adverse_impact_ratio, "adjusted_gap": group.adjusted_gap, "smd": group.smd}
    figures["adjusted_odds_ratio"] = group.event_odds_ratio
    return figures.get(_measure(group, scenario) or "", group.raw_gap)


def _figure_of(group: Group, among: Sequence[Group], scenario: Scenario) -> Interval | None:
    return next((_figure(each, scenario) for each in among if each.group == group.group), None)


def _compared(found: Disparity) -> list[Group]:
    return [group for group in found.groups if group.is_judged and not group.reference]


def _by_concern(found: Disparity) -> list[Group]:
    """The compared groups, by how many people are how far behind."""
    return sorted(_compared(found), key=lambda group: group.size * (group.smd.value if group.smd else 0))
