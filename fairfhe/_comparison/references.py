"""Restates a run's group figures against another reference group, so that two runs can be compared on one."""

import math

from .._report.base import Interval
from .._report.evidence_record import Disparity, Group

_PARITY = Interval(1, 1, 1)  # the reference's ratio to itself
_DIFFERENCES = ("smd", "smd_linear", "raw_gap", "adjusted_gap")
_RATIOS = ("adverse_impact_ratio", "adverse_impact_ratio_linear", "adjusted_odds_ratio")


def reference_of(found: Disparity | None) -> str | None:
    return next((group.group for group in found.groups if group.reference), None) if found else None


def restated(found: Disparity, reference: str | None) -> Disparity | None:
    """The figures against `reference`, or None if the run could not judge that group.

    A figure that the report does not hold enough to restate becomes None.
    """
    if reference == reference_of(found):
        return found
    base = next((group for group in found.groups if group.group == reference and group.has_enough_rows), None)
    if base is None:
        return None
    groups = [_against(group, base) for group in found.groups]
    return found.model_copy(update={"groups": groups, "against_best": []})


def _against(group: Group, base: Group) -> Group:
    figures: dict[str, Interval | None] = dict.fromkeys([*_DIFFERENCES, *_RATIOS, "harm"])
    if group.reference:  # the same two groups, the other way round
        for name in _DIFFERENCES:
            figures[name] = getattr(base, name) and getattr(base, name).negative
        for name in _RATIOS:
            figures[name] = _quotient(_PARITY, getattr(base, name))
    elif group is not base and group.has_enough_rows:
        figures["adverse_impact_ratio"] = _ratio_of_rates(group.approval_rate, base.approval_rate)
        figures["adverse_impact_ratio_linear"] = _quotient(
            group.adverse_impact_ratio_linear, base.adverse_impact_ratio_linear
        )
    return group.model_copy(update={"reference": group is base, **figures})


def _quotient(top: Interval | None, bottom: Interval | None) -> Interval | None:
    """One ratio over another, with the widest bounds that theirs allow, since their correlation is not stored."""
    if top is None or bottom is None or bottom.low <= 0:
        return None
    return Interval(top.value / bottom.value, top.low / bottom.high, top.high / bottom.low)


def _ratio_of_rates(rate: Interval | None, base: Interval | None) -> Interval | None:
    """The ratio of two groups' rates, with an interval from theirs by Zou and Donner's method, in logarithms."""
    if rate is None or base is None or min(rate.value, rate.low, base.value, base.low) <= 0:
        return None
    ratio = rate.value / base.value
    below = math.hypot(math.log(rate.value / rate.low), math.log(base.high / base.value))
    above = math.hypot(math.log(rate.high / rate.value), math.log(base.value / base.low))
    return Interval(ratio, ratio * math.exp(-below), ratio * math.exp(above))
