"""The figures that need true outcomes: a group's excess of false denials, and of being underrated by the score."""

from .._report.base import Interval
from .._report.evidence_record import Disparity, Group
from .._report.figure_record import Measure
from .._stats.parity_result import SMALL_GROUP
from .._types import Favourable

_PLACES = 6  # further places of a difference are round-off


def outcome_gap(measure: Measure, group: Group, other: Group, favourable: Favourable) -> Interval | None:
    """The amount by which one group's figure is more adverse than another's."""
    own, base = (_figure(each, measure) for each in (group, other))
    if own is None or base is None:
        return None
    gap = own.minus(base)
    gap = Interval(round(gap.value, _PLACES), round(gap.low, _PLACES), round(gap.high, _PLACES))
    is_overstated_risk = measure == "calibration" and favourable == "low"  # which is the adverse way then
    return gap.negative if is_overstated_risk else gap


def _figure(group: Group, measure: Measure) -> Interval | None:
    if not group.is_judged or (group.known_outcomes or 0) < SMALL_GROUP:
        return None
    return group.false_denial_rate if measure == "false_denials" else group.calibration


def why_unmeasured(measure: Measure, found: Disparity) -> str:
    """A sentence on why a group lacks the figure, and what to do."""
    observed = [group for group in found.groups if group.observed is not None]
    if all(group.known_outcomes is None for group in found.groups):
        return (
            "There is no target with two labels, or it is known in too few rows, or far more often on one side of the "
            "cut-off. Name in data.target an outcome that is known whatever the decision, or unset the limit."
        )
    if measure == "false_denials" and all(group.approval_rate is None for group in found.groups):
        return "There is no cut-off. Set parity.cut_off or parity.approval_rate, or unset the limit."
    if measure == "calibration" and observed and all(group.expected is None for group in observed):
        return "The score is not a probability. Examine the probability behind it, or unset the limit."
    return "Too few outcomes are known. Examine more rows, or join small groups with data.merge."
