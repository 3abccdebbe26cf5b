"""Each group's standing, which is that of its worst row in the table of figures. tables.html draws it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .._scenario.policy import start_of
from .._stats.labels import is_non_answer
from .evidence_record import Disparity, Group
from .figure_record import OF_COLUMNS, Figure, Reason, Status, worst_first
from .readings import Reading, reading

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
}
_LEFT, _RIGHT = -1.5, 3.5  # the chart's edges, in multiples of a figure's limit


@dataclass(frozen=True)
class PolicyRow:
    """One group, with the figure that gives it its status."""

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
) -> list[PolicyRow]:
    """The rows of the main score, or of a further one. The worst come first, and the larger among the unjudged."""
    deciding: dict[tuple[str, str], Figure] = {}
    for figure in _deciding_first([each for each in figures if each.score == score]):
        if figure.group is not None:
            deciding.setdefault((figure.sensitive, figure.group), figure)
    references = {name: next((g.group for g in found.groups if g.reference), None) for name, found in features.items()}
    groups = {(name, group.group): group for name, found in features.items() for group in found.groups}
    keys = dict.fromkeys([*deciding, *sorted(groups, key=lambda key: -groups[key].size)])
    return [PolicyRow(*key, groups.get(key), references.get(key[0]), deciding.get(key)) for key in keys]


def _deciding_first(figures: Sequence[Figure]) -> Iterator[Figure]:
    """The figures that can give a group its status, the worst first.

    A segment, a column or an unnamed comparison does so only if it stops a pass. Of figures that are within their
    limits, the adjusted one says most.
    """
    ranked = worst_first(each for each in figures if each.stops_a_pass or each.is_overall)
    yield from (each for each in ranked if each.status != "within")
    within = (each for each in ranked if each.status == "within")
    yield from sorted(within, key=lambda each: each.measure not in ("adjusted_odds_ratio", "adjusted_gap"))


def by_feature(rows: Sequence[PolicyRow]) -> dict[str, list[PolicyRow]]:
    """The rows under their features, each of which starts with its reference."""
    names = dict.fromkeys(row.sensitive for row in rows)
    ordered = sorted(rows, key=lambda row: not row.is_reference)
    return {name: [row for row in ordered if row.sensitive == name] for name in names}


def with_harm(figures: Sequence[Figure]) -> set[tuple[str, str | None]]:
    """The features and groups whose harm in money is given. Without a finding, it would put a price on chance."""
    gaps = (each for each in figures if each.measure == "adjusted_gap" and each.is_overall)
    return {(each.sensitive, each.group) for each in gaps if each.status == "beyond"}
