"""Judged figures as tables give them: each in a few words, each group's standing, and the periods that stand out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .._records.evidence import Disparity, Evaluation, Group
from .._records.figures import OF_COLUMNS, RATIOS, Figure, Reason, Status, worst_first
from .._scenario.policy import Limit, end_of, start_of
from .._stats.labels import is_non_answer
from .._wording import beside, gap_format

_MOST_ODDS = 1000  # of denial, which have no bound where those of approval may be 0

_WORDS: dict[Status, str] = {"beyond": "Fails", "open": "Open", "noted": "Noted", "within": "Meets it"}
_TONES: dict[Status | None, str] = {"beyond": "hit", "open": "doubt"}  # classes in style.html
_REASONS: dict[Reason, str] = {
    "uncertain": "uncertain",
    "not computed": "not computed",
    "shares": "estimated groups",
    "no controls": "no controls",
    "few clusters": "few clusters",
    "small levels": "small levels",
    "uneven": "uneven gap",
    "unnamed": "not named",
    "small": "small",
    "segment": "one segment",
    "favoured": "allowed",
    "harmless": "credit factors, or no gap",
    "repeated rows": "repeated rows",
    "mixed units": "mixed units",
}
_LEFT, _RIGHT = -1.5, 3.5  # the chart's edges, in multiples of a figure's limit

FAMILY_LEVEL = 0.05  # the chance that any cell of a fair table is singled out


@dataclass(frozen=True)
class Reading:
    """The parts of one figure as text. A part that the figure lacks is empty."""

    name: str
    where: str  # the rows, the column or the other group, if they are not the usual ones
    value: str
    interval: str
    limit: str
    to_rule_out: str  # for a pass, if that is not the limit itself

    def __str__(self) -> str:
        parts = self.name, self.where, self.value or "with no value", self.interval and f"({self.interval})"
        return " ".join(filter(None, parts))


def reading(figure: Figure, reference: str | None) -> Reading:
    """`reference` is the group that the reader takes a figure to be against."""
    column, _, level = (figure.segment or "").partition("=")
    places = [
        f"of {figure.column}" if figure.column else "",
        f"against {figure.against}" if figure.against not in (None, reference) else "",
        f"where {column} is {level}" if level else f"with the same {column}" if column else "",
    ]
    if (limit := signed_limit(figure)) is not None:
        limit = _shown(figure, limit)
    form = gap_format(limit or figure.value or 1) if figure.measure == "adjusted_gap" else ".2f"
    if figure.measure == "adjusted_gap" and limit:  # in one digit fewer, unless a number would seem to touch a limit
        short = gap_format(10 * limit)
        numbers = {format(each, short) for each in (figure.value, figure.low, figure.high) if each is not None}
        form = form if numbers & {format(each, short) for each in (limit, signed_limit(figure, end_of))} else short
    value = interval = ""
    if figure.value is not None:
        shown = _shown(figure, figure.value)
        if figure.rounded:
            value = f"about {shown:.2g}"
        else:
            value = beside(shown, limit) if form == ".2f" and limit is not None else format(shown, form)
    if figure.low is not None and figure.high is not None and figure.low != figure.high:
        low, high = sorted(_shown(figure, bound) for bound in (figure.low, figure.high))
        is_unbounded = figure.measure in RATIOS and high >= _MOST_ODDS
        interval = f"{low:{form}} or more" if is_unbounded else f"{low:{form}} to {high:{form}}"
    start, end = (_limit_text(figure, signed_limit(figure, part)) for part in (start_of, end_of))
    where = " ".join(filter(None, places))
    return Reading(figure.name, where, value, interval, start, "" if end == start else end)


def _limit_text(figure: Figure, limit: float | None) -> str:
    if limit is None:
        return ""
    return format(float(f"{_shown(figure, limit):.3g}"), "+,g" if figure.measure == "adjusted_gap" else "g")


def signed_limit(figure: Figure, part: Callable[[Limit], float] = start_of) -> float | None:
    """One end of the figure's limit, on the side of parity that is adverse."""
    if figure.limit is None:
        return None
    return part(figure.limit) * (1 if figure.measure in RATIOS or figure.adverse == "high" else -1)


def _shown(figure: Figure, value: float) -> float:
    """The odds of approval are judged, and those of denial are shown."""
    return 1 / max(value, 1 / _MOST_ODDS) if figure.measure == "adjusted_odds_ratio" else value


@dataclass(frozen=True)
class GroupStanding:
    """One group, with its worst row in the table of figures, which gives it its status. tables.html draws it."""

    sensitive: str
    label: str
    group: Group | None  # None if only the table of figures has it
    reference: str | None
    figure: Figure | None

    @property
    def status(self) -> Status | None:
        return self.figure.status if self.figure else None

    @property
    def tone(self) -> str:
        return _TONES.get(self.status, "mark")

    @property
    def is_reference(self) -> bool:
        return self.label == self.reference

    @property
    def words(self) -> str:
        if figure := self.figure:
            why = "proxy" if figure.status == "beyond" and figure.measure in OF_COLUMNS else ""
            why = _REASONS[figure.reason] if figure.reason else why
            return f"{_WORDS[figure.status]}: {why}" if why else _WORDS[figure.status]
        caveat = self.group.caveat if self.group else ""
        if self.is_reference:
            return f"Reference; {caveat}" if caveat else "Reference"
        if is_non_answer(self.label):
            return "Not judged"
        return caveat[:1].upper() + caveat[1:] or "Not judged"

    @property
    def reading(self) -> Reading | None:
        return reading(self.figure, self.reference) if self.figure else None

    @property
    def marks(self) -> list[float]:
        """The places of the figure and its bounds across the chart, which has every figure's limit at one place."""
        figure = self.figure
        if figure is None or figure.value is None or figure.limit is None or figure.measure in OF_COLUMNS:
            return []
        allowance = max(figure.allowance(start_of(figure.limit)), 1e-12)
        values = figure.value, *(figure.bounds or (figure.value, figure.value))
        return [percent(figure.shortfall(value) / allowance) for value in values]


def percent(limits: float) -> float:
    """The place across the chart of a figure so many times its limit from parity, or the edge if it lies beyond."""
    return round(3 + 94 * min(1, max(0, (limits - _LEFT) / (_RIGHT - _LEFT))), 1)


def standings(
    features: Mapping[str, Disparity], figures: Sequence[Figure], score: str | None = None
) -> list[GroupStanding]:
    """The rows of the main score, or of a further one. The worst come first, and the larger among the unjudged."""
    deciding: dict[tuple[str, str], Figure] = {}
    for figure in _deciding_first([each for each in figures if each.score == score]):
        if figure.group is not None:
            deciding.setdefault((figure.sensitive, figure.group), figure)
    references = {name: found.reference for name, found in features.items()}
    groups = {(name, group.group): group for name, found in features.items() for group in found.groups}
    keys = dict.fromkeys([*deciding, *sorted(groups, key=lambda key: -groups[key].size)])
    return [GroupStanding(*key, groups.get(key), references.get(key[0]), deciding.get(key)) for key in keys]


def _deciding_first(figures: Sequence[Figure]) -> Iterator[Figure]:
    """The figures that can give a group its status, the worst first.

    A segment, a column or an unnamed comparison does so only if it stops a pass. Of figures that are within their
    limits, the adjusted one says most.
    """
    ranked = worst_first(each for each in figures if each.stops_a_pass or each.is_overall)
    yield from (each for each in ranked if each.status != "within")
    within = (each for each in ranked if each.status == "within")
    yield from sorted(within, key=lambda each: each.measure not in ("adjusted_odds_ratio", "adjusted_gap"))


def by_feature(rows: Sequence[GroupStanding]) -> dict[str, list[GroupStanding]]:
    """The rows under their features, each of which starts with its reference."""
    names = dict.fromkeys(row.sensitive for row in rows)
    ordered = sorted(rows, key=lambda row: not row.is_reference)
    return {name: [row for row in ordered if row.sensitive == name] for name in names}


def with_harm(figures: Sequence[Figure]) -> set[tuple[str, str | None]]:
    """The features and groups whose harm in money is given. Without a finding, it would put a price on chance."""
    gaps = (each for each in figures if each.measure == "adjusted_gap" and each.is_overall)
    return {(each.sensitive, each.group) for each in gaps if each.status == "beyond"}


@dataclass(frozen=True)
class Cell:
    """One group in one period."""

    sensitive: str
    level: str
    group: Group


def unusual_periods(figures: Evaluation, period: str | None) -> list[Cell]:
    """The cells whose figure differs from that of the other periods by more than chance allows, over all of them."""
    cells = [
        Cell(name, level, group)
        for name, found in figures.sensitive.items()
        for level, segment in found.segments.get(period or "", {}).items()
        for group in segment.groups
        if group.is_judged and group.parity_p is not None  # which takes a reference that is large enough too
    ]
    p_values = [1.0 if cell.group.differs_p is None else cell.group.differs_p for cell in cells]
    return [cell for cell, p in zip(cells, p_values, strict=True) if p * len(cells) < FAMILY_LEVEL]
