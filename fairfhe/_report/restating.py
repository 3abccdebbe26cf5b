"""The sentences of a result whose figures are partly withheld. A finding is always stated, if need be more vaguely."""

import re
from collections.abc import Iterable, Mapping

from .._stats.labels import CROSSING
from .evidence_record import Disparity
from .losses import divisions, uneven_losses
from .record import Check, Finding, LeftOut, Report
from .suppression import Place
from .withholding import Withheld

SMALL_GROUP_LABEL = "(a small group)"
_MANY_ROWS = 300  # with which a ratio in two decimals no longer gives the count behind it

# For each measure: what a group suffers, with its rounded figure and with none.
_SHORTFALLS = {
    "air": ("are approved about {:g} times as often as", "are approved less often than"),
    "smd": ("fare about {:g} standard deviations worse than", "fare worse than"),
    "adjusted_gap": ("fare about {:g} worse, with the controls held equal, than", "have an adjusted gap from"),
    "adjusted_odds_ratio": ("have about {:g} times the adjusted odds of approval of", "have lower adjusted odds than"),
    "false_denials": ("have a rate of false denials about {:g} above that of", "have more false denials than"),
    "calibration": ("are underrated by the score by about {:g} more than", "are underrated by the score more than"),
}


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


def restated_findings(whole: Report, shown: Report, withheld: Withheld, reword: Sentences) -> Report:
    """The shown report, with findings and checks that quote nothing that it withholds."""
    findings, lacks_adjusted = [], False
    for finding in whole.findings or []:
        if cells := _withheld_behind(finding, whole, shown, withheld):
            finding = _restated(finding, cells, withheld)
            lacks_adjusted |= finding.kind == "adjusted"
        findings.append(finding.model_copy(update={"text": reword(finding.text)}))

    def restated(check: Check) -> Check:
        if lacks_adjusted and check.name == "adjusted":  # whose text repeats its findings'
            return check.model_copy(update={"text": " ".join(f.text for f in findings if f.kind == "adjusted")})
        return check.model_copy(update={"text": reword(check.text)})

    return shown.model_copy(update={"findings": findings, "checks": list(map(restated, whole.checks))})


def _withheld_behind(finding: Finding, whole: Report, shown: Report, withheld: Withheld) -> list[Place]:
    """The cells that a finding compares, if the figure that it quotes is withheld or rounded."""
    name, found = finding.sensitive, _figures(finding, whole)
    if name is None or found is None or finding.group is None or finding.measure not in _SHORTFALLS:
        return []
    against = finding.against or next(group.group for group in found.groups if group.reference)
    segments = {f"{column}={level}": (column, level) for column, levels in found.segments.items() for level in levels}
    cells = [Place(name, label, *segments.get(finding.segment or "", ())) for label in (finding.group, against)]
    if finding.kind == "false_denials":
        is_withheld = any(withheld.error_rates(name, cell.group) for cell in cells)
    elif finding.kind == "calibration":
        is_withheld = any(withheld.calibration(name, cell.group) for cell in cells)
    elif finding.segment in found.segments:  # across the segments of a column
        exact, left = (
            [group.within.get(finding.segment or "") for group in each.groups if group.group == finding.group]
            for each in (found, _figures(finding, shown) or found)
        )
        is_withheld = exact != left
    else:
        is_withheld = False
    return cells if is_withheld or any(cell in withheld for cell in cells) else []


def _figures(finding: Finding, report: Report) -> Disparity | None:
    features = report.scores[finding.score] if finding.score else report.final.sensitive if report.final else {}
    return features.get(finding.sensitive or "")


def _restated(finding: Finding, cells: list[Place], withheld: Withheld) -> Finding:
    """The finding with a rounded figure or, if one of its cells is itself under the floor, with none."""
    worse, better = (
        SMALL_GROUP_LABEL if withheld.is_small(Place(cell.feature, cell.group)) else cell.group for cell in cells
    )
    rows, value = min(withheld.sizes.get(cell, 0) for cell in cells), None
    if finding.value is not None and rows >= withheld.floor:
        places = places_for(rows)
        is_in_units = finding.measure == "adjusted_gap"  # of the score, which may be of any size
        value = float(f"{finding.value:.{places}g}") if is_in_units else round(finding.value, places)
    column, level, segment = cells[0].column, cells[0].level, finding.segment
    if column and withheld.is_small(Place("", "", column, level)):
        opening, segment = f"In a small segment of {column}, applicants", column
    elif column:
        opening = f"Where {column} is “{level}”, applicants"
    elif segment:
        opening = f"With the same {segment}, applicants"
    else:
        opening = f"Under {finding.score}, applicants" if finding.score else "Applicants"
    with_figure, with_none = _SHORTFALLS[finding.measure or ""]
    sentences = [
        f"{opening} with {finding.sensitive} “{worse}” "
        f"{with_none if value is None else with_figure.format(value)} “{better}”.",
        "The policy sets no limit on that." if finding.check else "That is beyond the policy's limit.",
        "The exact figures are withheld, to protect a small group.",
    ]
    if finding.lapsed:
        sentences.append("It is in the register, but its entry no longer accepts it.")
    fields = {"text": " ".join(sentences), "value": value, "group": worse, "segment": segment}
    return finding.model_copy(update=fields | {"against": finding.against and better})
