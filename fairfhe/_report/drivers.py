"""Where the marks go in the charts of each column's part of a gap. columns.html draws them."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._records.evidence import Disparity, Group
from .._records.report import Finding
from .._types import Favourable
from .._wording import gap_format
from .charts import LETTER, round_ticks

_MOST_BARS = 8
_MOST_GROUPS = 4
_MOST_LABELS = 8
_LONGEST_LABEL = 22
LEFT, RIGHT, TOP, BOTTOM = 56, 406, 22, 222  # the frame of the scatter chart
_LINE = 12  # the height of a label


def charted_groups(name: str, found: Disparity, favourable: Favourable, findings: Sequence[Finding]) -> list[str]:
    """The groups with a finding, and one that is behind in any case. A gap counts by the people it affects."""
    sign = 1 if favourable == "high" else -1
    own = [finding for finding in findings if finding.sensitive == name and not (finding.segment or finding.score)]
    gaps = [finding for finding in own if finding.kind in ("disparity", "adjusted")]
    named = {finding.against if finding.group == found.reference else finding.group for finding in gaps}

    def measured(group: Group) -> bool:
        return group.is_judged and not group.reference and group.group in found.gap

    def rank(group: Group) -> tuple[bool, bool, float]:
        gap = sign * found.gap[group.group]
        return gap >= 0, group.group not in named, -abs(gap) * group.size

    ranked = [group.group for group in sorted(filter(measured, found.groups), key=rank)]
    return ranked[:1] + [group for group in ranked[1:] if group in named][: _MOST_GROUPS - 1]


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    start: float  # in percent of the chart's width
    width: float
    kind: str  # column, proxy, rest or whole


@dataclass(frozen=True)
class DriverChart:
    bars: list[Bar]
    zero: float
    number_format: str


def driver_chart(found: Disparity, group: str, is_review: bool) -> DriverChart:
    """The bars of one group's gap. Only a review has an unexplained part: a fitted model's columns explain all."""
    parts = {name: column.gap[group] for name, column in found.columns.items() if group in column.gap}
    ranked = sorted(parts, key=lambda name: abs(parts[name]), reverse=True)
    others = [name for name in ranked[_MOST_BARS:] if not found.columns[name].proxy]
    if len(others) == 1:
        others = []
    rows = [(name, parts[name], "proxy" if found.columns[name].proxy else "column") for name in ranked]
    rows = [row for row in rows if row[0] not in others]
    if others:
        rows.append((f"{len(others)} other columns", sum(parts[name] for name in others), "rest"))
    if is_review and group in found.unexplained_gap:
        rows.append(("Unexplained", found.unexplained_gap[group], "rest"))
    rows.append(("Whole gap", found.gap[group], "whole"))
    values = [value for _, value, _ in rows]
    low, high = min(0, *values), max(0, *values)
    unit = 96 / (high - low or 1)
    zero = 2 - low * unit
    bars = [Bar(label, value, zero + min(0, value) * unit, abs(value) * unit, kind) for label, value, kind in rows]
    return DriverChart(bars, zero, common_format(values))


def common_format(values: Sequence[float]) -> str:
    """One format for a whole column of figures, with enough decimals to give the largest figure three digits."""
    return gap_format(max(map(abs, values), default=0))


@dataclass(frozen=True)
class Label:
    text: str
    x: float  # of its left end
    y: float

    @property
    def end(self) -> float:
        return self.x + LETTER * len(self.text)

    def meets(self, other: "Label") -> bool:
        return abs(self.y - other.y) < _LINE and self.x < other.end and other.x < self.end


@dataclass(frozen=True)
class Dot:
    column: str
    x: float
    y: float
    proxy: bool
    label: Label | None


@dataclass(frozen=True)
class Scatter:
    dots: list[Dot]
    x_ticks: dict[float, float]  # each value's place
    y_ticks: dict[float, float]
    limit: float


def scatter(found: Disparity, group: str, proxy_auc: float) -> Scatter | None:
    points = {
        name: (auc, column.gap[group])
        for name, column in found.columns.items()
        if (auc := column.auc_by_group.get(group)) is not None and group in column.gap
    }
    if not points:
        return None
    gaps = [gap for _, gap in points.values()]
    ticks = round_ticks(min(0, *gaps), max(0, *gaps))
    largest = max(abs(gap) for _, gap in points.values()) or 1

    def across(auc: float) -> float:
        return round(LEFT + 8 + (RIGHT - LEFT - 8) * (max(0.5, auc) - 0.5) / 0.5, 1)

    def down(gap: float) -> float:
        return round(BOTTOM - 8 - (BOTTOM - TOP - 16) * (gap - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    def interest(name: str) -> float:
        auc, gap = points[name]
        return 2 * found.columns[name].proxy + max(2 * auc - 1, abs(gap) / largest)

    places = {name: (across(auc), down(gap)) for name, (auc, gap) in points.items()}
    taken = [Label("o", x - 3, y + 4) for x, y in places.values()]  # the dots themselves
    dots = []
    for rank, name in enumerate(sorted(points, key=interest, reverse=True)):
        proxy = found.columns[name].proxy
        label = _free_label(name, *places[name], taken) if proxy or rank < _MOST_LABELS else None
        if label:
            taken.append(label)
        dots.append(Dot(name, *places[name], proxy, label))
    x_ticks = {tenths / 10: across(tenths / 10) for tenths in range(5, 11)}
    return Scatter(dots, x_ticks, {tick: down(tick) for tick in ticks}, across(proxy_auc))


def _free_label(name: str, x: float, y: float, taken: Sequence[Label]) -> Label | None:
    text = name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"
    width = LETTER * len(text)
    for rise in (4, -8, 16):
        for start in (x + 7, x - 7 - width):
            label = Label(text, start, y + rise)
            if label.x > LEFT and label.end < RIGHT + 12 and not any(map(label.meets, taken)):
                return label
    return None
