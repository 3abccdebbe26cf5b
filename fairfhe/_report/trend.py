"""A figure over ordered points, such as results, periods or cut-offs, and its chart. trend.html draws it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._stats.intervals import Z_95
from .._stats.outliers import outliers
from .base import Interval, Record
from .plots import round_ticks

LEFT, RIGHT, TOP, BOTTOM = 48, 412, 10, 140  # the frame of the chart
_LETTER = 6.6  # the room that one takes
_LONGEST_LABEL = 14
_LEVEL = 0.05  # the chance of any flag, if nothing changes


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
        odd = {places[each] for each in outliers(table[:, 0], table[:, 1], _LEVEL / max(1, tests))}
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


def chart(series: Series) -> TrendChart:
    shown = [series.parity] if series.limit is None else [series.parity, series.limit]
    for point in series.points:
        shown += [point.figure.low, point.figure.high] if point.figure else []
    room = (RIGHT - LEFT) / max(1, len(series.points))
    labels = [_shortened(point.label) for point in series.points]
    every = math.ceil(_LETTER * (max(map(len, labels), default=0) + 1) / room)
    marks = [
        Mark(point, round(LEFT + room * (place + 0.5), 1), "" if place % every else labels[place])
        for place, point in enumerate(series.points)
    ]
    return TrendChart(marks, round_ticks(min(shown), max(shown)))


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else "…" + label[1 - _LONGEST_LABEL :]
