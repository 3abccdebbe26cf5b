"""Whether a figure moved between two runs by more than chance."""

from .._report.base import Interval
from .._report.evidence_record import Disparity
from .references import reference_of, restated

_FIELDS = {  # a group's estimates of each measure
    "air": ("adverse_impact_ratio", "adverse_impact_ratio_linear"),
    "smd": ("smd", "smd_linear"),
    "adjusted_gap": ("adjusted_gap",),
    "adjusted_odds_ratio": ("adjusted_odds_ratio",),
}


def moved_within_chance(first: Disparity, second: Disparity, group: str, against: str, measure: str) -> bool:
    """Whether both runs have the measure between the two groups, and no estimate of it changed beyond chance."""
    changes = []
    for field in _FIELDS.get(measure, ()):
        old, new = (_figure(found, group, against, field) for found in (first, second))
        if old and new:
            changes.append(new.minus(old))
    return bool(changes) and all(change.low <= 0 <= change.high for change in changes)


def _figure(found: Disparity, group: str, against: str, field: str) -> Interval | None:
    against_best = found.model_copy(update={"groups": found.against_best})
    stated = against_best if reference_of(against_best) == against else restated(found, against)
    return next((getattr(each, field) for each in stated.groups if each.group == group), None) if stated else None
