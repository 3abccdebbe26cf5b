"""Applies the register of accepted findings, [[policy.accepted]]. docs/monitoring.md has the rules."""

from collections.abc import Mapping, Sequence
from datetime import date

from .._report.evidence_record import Disparity
from .._report.figure_record import RATIOS, Acceptance
from .._report.record import Finding
from .._report.wording import beside
from .._scenario.policy import PolicySettings, RegisterEntry

Scores = Mapping[str | None, Mapping[str, Disparity]]  # by feature, under None for the main score

# The measures that an entry need not name.
_USUAL_MEASURES = ("air", "adjusted_odds_ratio", "smd", "adjusted_gap", "proxy_auc", "false_denials", "calibration")
_NAMING = ("kind", "sensitive", "group", "column", "segment", "score", "check")


def apply_register(
    matters: Sequence[tuple[Finding, float | None]], scores: Scores, policy: PolicySettings, today: date
) -> tuple[list[Finding], list[str]]:
    """The findings and the open figures as the register leaves them, and a note on each entry that matches none.

    Each comes with its exact value, if the report withholds that.
    """
    registered, notes, used = [], [], list[RegisterEntry]()
    for matter, exact in matters:
        entries = [entry for entry in policy.accepted if _names(entry, matter, scores)]
        used += entries
        registered.append(_under(entries, matter, exact, today))
    for number, entry in enumerate(policy.accepted, 1):
        if entry not in used:
            named = ", ".join(f"{key} “{getattr(entry, key)}”" for key in _NAMING if getattr(entry, key))
            notes.append(
                f"Entry {number} of policy.accepted ({named}) matches no finding. "
                "The finding may be gone, or the entry may be misspelt or incomplete."
            )
    return registered, notes


def _names(entry: RegisterEntry, finding: Finding, scores: Scores) -> bool:
    """Whether the entry is about this finding. One that names no other group is about the reference."""
    if any(getattr(entry, key) != getattr(finding, key) for key in _NAMING):
        return False
    if entry.measure != finding.measure and (entry.measure or finding.measure not in _USUAL_MEASURES):
        return False
    if finding.check and (entry.down_to, entry.up_to) != (None, None):
        return False
    if entry.words and entry.words not in finding.text:
        return False
    if entry.against or finding.against is None:
        return entry.against == finding.against
    found = scores.get(finding.score, {}).get(finding.sensitive or "")
    return found is not None and any(group.reference and group.group == finding.against for group in found.groups)


def _under(entries: list[RegisterEntry], finding: Finding, exact: float | None, today: date) -> Finding:
    """The finding as the entry that runs longest leaves it, of those that hold if any does."""
    if not entries:
        return finding
    entry = max(entries, key=lambda each: (not _objections(each, finding, exact, today), each.until))
    if objections := _objections(entry, finding, exact, today):
        text = f"{finding.text} It is in the register, but {' and '.join(objections)}."
        return finding.model_copy(update={"text": text})
    accepted = Acceptance(owner=entry.owner, reason=entry.reason, until=entry.until, bound=_bound(entry, finding))
    return finding.model_copy(update={"accepted": accepted})


def _bound(entry: RegisterEntry, finding: Finding) -> float | None:
    return entry.down_to if finding.measure in RATIOS else entry.up_to


def _objections(entry: RegisterEntry, finding: Finding, exact: float | None, today: date) -> list[str]:
    """Why an entry no longer accepts its finding."""
    objections = [f"its acceptance expired on {entry.until}"] if today > entry.until else []
    if (value := finding.value if exact is None else exact) is None:
        # A bound that cannot be checked accepts nothing, unless the entry quotes what is said instead.
        is_blind = (entry.down_to, entry.up_to) != (None, None) and not entry.words
        return (
            [*objections, "it has no value to hold to the bound, so its entry needs words"] if is_blind else objections
        )
    bound, is_ratio = _bound(entry, finding), finding.measure in RATIOS
    if bound is None:
        shown = "its value" if finding.value is None else f"{finding.value:.3g}"
        objections.append(f"its entry needs {'down_to' if is_ratio else 'up_to'}, to bound {shown}")
    elif value < bound if is_ratio else value > bound:
        to = f" to {beside(value, bound)}," if exact is None else ""
        objections.append(f"it has worsened{to} beyond the accepted {bound:g}")
    return objections
