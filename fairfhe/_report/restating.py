"""The judged figures and the sentences of a result that is partly withheld. A finding is always stated."""

import re
from collections.abc import Iterable, Iterator, Mapping

from .._stats.labels import CROSSING
from .evidence_record import Disparity
from .figure_record import Figure
from .losses import divisions, uneven_losses
from .record import LeftOut, Report
from .suppression import Place
from .withholding import Withheld

SMALL_GROUP_LABEL = "(a small group)"
_MANY_ROWS = 300  # with which a ratio in two decimals no longer gives the count behind it


def places_for(rows: float) -> int:
    """The decimals in which a figure of so many rows does not give their counts back."""
    return 2 if rows >= _MANY_ROWS else 1


def first_digit(value: float) -> float:
    """The value cut off after its first digit. Rounding could lift a p-value over a level such as 0.05."""
    digits, _, exponent = f"{value:e}".partition("e")
    return float(f"{digits[0]}e{exponent}")


def names_any(sentence: str, labels: Iterable[str]) -> bool:
    return any(f"“{label}”" in sentence or repr(label) in sentence for label in labels)


class Sentences:
    """Takes rare labels out of any sentence, and puts vaguer warnings in the place of exact ones."""

    def __init__(self, rare: Iterable[tuple[str, str]], vaguer: Mapping[str, str]) -> None:
        self._changes = dict(vaguer)
        for feature, label in rare:
            self._changes[f"“{label}”"] = self._changes[repr(label)] = SMALL_GROUP_LABEL
            self._changes[repr(f"{feature}={label}")] = f"{feature} {SMALL_GROUP_LABEL}"
            if CROSSING in label:  # another label, without its quotes, could be any word or number
                self._changes[label] = SMALL_GROUP_LABEL
        longest_first = sorted(self._changes, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._changes[found[0]], text) if self._changes else text


def vaguer_warnings(whole: LeftOut | None, shown: LeftOut | None, floor: int) -> dict[str, str]:
    """Each warning of uneven losses that quotes a withheld count, and what is said in its place."""
    if whole is None or shown is None:
        return {}
    vaguer = {}
    for uneven in uneven_losses(whole):
        quoted = [*uneven.differing, uneven.largest]
        if any(loss not in divisions(shown)[uneven.by] for loss in quoted):
            worst = max(quoted, key=lambda loss: loss.lost_share)
            where = f", most often from {worst.label}" if (worst.lost or 0) >= floor else ""
            vaguer[str(uneven)] = f"Rows were lost unevenly by {uneven.by}{where}. The counts are withheld."
    return vaguer


def screened_figures(whole: Report, shown: Report, withheld: Withheld) -> Iterator[Figure]:
    """The judged figures without those of withheld cells. One that stops a pass stays, in round numbers."""
    for figure in whole.figures:
        if not (cells := _withheld_behind(figure, whole, shown, withheld)):
            is_small = withheld.is_small(Place(figure.sensitive, figure.group or ""))  # the group that a proxy tells
            yield figure.model_copy(update={"group": SMALL_GROUP_LABEL}) if is_small else figure
        elif figure.stops_a_pass:
            yield _rounded(figure, cells, withheld)


def _withheld_behind(figure: Figure, whole: Report, shown: Report, withheld: Withheld) -> list[Place]:
    """The cells that a figure compares, if the report withholds or rounds it."""
    name, found = figure.sensitive, _evidence(figure, whole)
    if found is None or figure.group is None or figure.against is None:
        return []
    segments = {f"{column}={level}": (column, level) for column, levels in found.segments.items() for level in levels}
    place = segments.get(figure.segment or "", ())
    cells = [Place(name, label, *place) for label in (figure.group, figure.against)]
    if figure.measure == "false_denials":
        is_withheld = any(withheld.error_rates(name, cell.group) for cell in cells)
    elif figure.measure == "calibration":
        is_withheld = any(withheld.calibration(name, cell.group) for cell in cells)
    elif figure.segment in found.segments:  # across the segments of a column
        exact, left = (
            [group.within.get(figure.segment or "") for group in each.groups if group.group == figure.group]
            for each in (found, _evidence(figure, shown) or found)
        )
        is_withheld = exact != left
    else:
        is_withheld = False
    return cells if is_withheld or any(cell in withheld for cell in cells) else []


def _evidence(figure: Figure, report: Report) -> Disparity | None:
    features = report.scores[figure.score] if figure.score else report.final.sensitive if report.final else {}
    return features.get(figure.sensitive)


def _rounded(figure: Figure, cells: list[Place], withheld: Withheld) -> Figure:
    """The figure with a rounded value or, if one of its cells is itself under the floor, with none."""
    group, against = (
        SMALL_GROUP_LABEL if withheld.is_small(Place(cell.feature, cell.group)) else cell.group for cell in cells
    )
    rows, value = min(withheld.sizes.get(cell, 0) for cell in cells), None
    if figure.value is not None and rows >= withheld.floor:
        places = places_for(rows)
        is_in_units = figure.measure == "adjusted_gap"  # of the score, which may be of any size
        value = float(f"{figure.value:.{places}g}") if is_in_units else round(figure.value, places)
    column, level = cells[0].column, cells[0].level
    segment = f"{column}=(a small segment)" if withheld.is_small(Place("", "", column, level)) else figure.segment
    fields = {"group": group, "against": against, "segment": segment, "value": value, "rounded": True}
    return figure.model_copy(update=fields | dict.fromkeys(("low", "high", "p")))
