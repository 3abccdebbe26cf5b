"""The judged figures and the sentences of a result that is partly withheld. A finding is always stated."""

import re
from collections.abc import Iterable, Iterator, Mapping

from .._records.evidence import Disparity, Group, Subgroup
from .._records.figures import MEASURES, Figure
from .._records.report import LeftOut, Loss, Report, divisions, uneven_losses
from .._stats.labels import CROSSING
from .._tables.columns import match_key
from .withholding import Place, Withheld

SMALL_GROUP_LABEL = "(a small group)"
_MANY_ROWS = 300  # with which a ratio in two decimals no longer gives the count behind it
_UNCOUNTED_PLACES = 2  # of a figure whose rows no report counts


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
        if figure.rounded:  # by an earlier pass
            yield figure
            continue
        if cells := _withheld_behind(figure, whole, shown, withheld):
            figure = _rounded(figure, cells, withheld)
        elif _tells_of_few(figure, whole, withheld):
            figure = _in_round_numbers(figure, _UNCOUNTED_PLACES)
        if figure.stops_a_pass or not figure.rounded:
            yield _as_its_evidence(figure, whole, shown, withheld)


def _withheld_behind(figure: Figure, whole: Report, shown: Report, withheld: Withheld) -> list[Place]:
    """The cells that a figure compares, if the report withholds or rounds it."""
    name, found = figure.sensitive, whole.features_of(figure.score).get(figure.sensitive)
    if found is None or figure.group is None or figure.against is None:
        return []
    cells = [Place(name, label, *_segment_of(figure, found)) for label in (figure.group, figure.against)]
    if MEASURES[figure.measure].field in Group.fields_of("error rates"):
        is_withheld = any(withheld.error_rates(name, cell.group) for cell in cells)
    elif MEASURES[figure.measure].field in Group.fields_of("calibration"):
        is_withheld = any(withheld.calibration(name, cell.group) for cell in cells)
    elif figure.measure == "air_of_applications":  # beside the plain ratio, it gives the undecided files' number
        is_withheld = any(0 < group.undecided < withheld.floor for group in _compared(figure, found.groups))
        is_withheld |= _losses(figure, whole) != _losses(figure, shown)
    elif figure.segment in found.segments:  # across the segments of a column
        exact, left = (
            [group.within.get(figure.segment or "") for group in _compared(figure, each.groups)]
            for each in (found, shown.features_of(figure.score).get(figure.sensitive) or found)
        )
        is_withheld = exact != left
    else:
        is_withheld = False
    return cells if is_withheld or any(cell in withheld for cell in cells) else []


def _tells_of_few(figure: Figure, whole: Report, withheld: Withheld) -> bool:
    """Whether a figure that compares no cells of the report's tables would give a few people away."""
    if figure.measure == "joint_proxy_auc":
        return figure.group in withheld.groups(figure.sensitive)
    if figure.named or whole.final is None:
        return False
    if any(each.is_beside_few and _comparison(each) == _comparison(figure) for each in whole.final.subgroups):
        return True
    # Crossed groups and bands of age may be the very cells that a table withholds, under other names.
    features = set(map(match_key, figure.sensitive.split(CROSSING)))
    return not figure.segment and any(not cell.column or match_key(cell.column) in features for cell in withheld.cells)


def _as_its_evidence(figure: Figure, whole: Report, shown: Report, withheld: Withheld) -> Figure:
    """The figure with no more of a label, a p-value or a sentence than the report's own evidence has."""
    found, left = (each.features_of(figure.score).get(figure.sensitive) for each in (whole, shown))
    gone = withheld.groups(figure.sensitive)
    is_vague = figure.measure == "parity_test" and bool(gone)
    if found and left and (place := _segment_of(figure, found)) and not figure.rounded:
        exact, blurred = (
            [group.differs_p for group in _compared(figure, each.segments[place[0]][place[1]].groups)]
            for each in (found, left)
        )
        is_vague = exact != blurred and figure.p in exact
    is_small = withheld.is_small(Place(figure.sensitive, figure.group or ""))  # the group that a proxy tells
    fields = {
        "group": SMALL_GROUP_LABEL if is_small else figure.group,
        "p": first_digit(figure.p) if is_vague and figure.p else figure.p,
        "detail": "" if names_any(figure.detail, gone) else figure.detail,
    }
    return figure.model_copy(update=fields)


def _segment_of(figure: Figure, found: Disparity) -> tuple[str, ...]:
    """The column and the level of the figure's segment, if the report has a table of it."""
    segments = {f"{column}={level}": (column, level) for column, levels in found.segments.items() for level in levels}
    return segments.get(figure.segment or "", ())


def _compared(figure: Figure, groups: Iterable[Group]) -> list[Group]:
    return [group for group in groups if group.group in (figure.group, figure.against)]


def _comparison(each: Figure | Subgroup) -> tuple[str | None, ...]:
    return each.sensitive, each.group, each.against, each.segment


def _losses(figure: Figure, report: Report) -> list[Loss]:
    losses = report.left_out.by_group.get(figure.sensitive, []) if report.left_out else []
    return [loss for loss in losses if loss.label in (figure.group, figure.against)]


def _rounded(figure: Figure, cells: list[Place], withheld: Withheld) -> Figure:
    """The figure with a rounded value or, if one of its cells is itself under the floor, with none."""
    group, against = (
        SMALL_GROUP_LABEL if withheld.is_small(Place(cell.feature, cell.group)) else cell.group for cell in cells
    )
    rows = min(withheld.sizes.get(cell, 0) for cell in cells)
    column, level = cells[0].column, cells[0].level
    segment = f"{column}=(a small segment)" if withheld.is_small(Place("", "", column, level)) else figure.segment
    vague = _in_round_numbers(figure, places_for(rows) if rows >= withheld.floor else None)
    return vague.model_copy(update={"group": group, "against": against, "segment": segment})


def _in_round_numbers(figure: Figure, places: int | None) -> Figure:
    """The figure without its interval and its test, which would give its rows. With no places it has no value."""
    value = None
    if figure.value is not None and places:
        is_in_units = figure.measure == "adjusted_gap"  # of the score, which may be of any size
        value = float(f"{figure.value:.{places}g}") if is_in_units else round(figure.value, places)
    return figure.model_copy(
        update={"value": value, "rounded": True, "exact": figure.value} | dict.fromkeys(("low", "high", "p"))
    )
