"""Which measures are judged, and by what limits. The defaults are conventions of the trade, not law."""

from typing import Literal

from .._report.evidence_record import Disparity
from .._report.figure_record import Measure
from .._scenario.policy import Limit
from .._scenario.settings import Scenario

Subject = Literal["decision", "price", "score"]

SMD = 0.3
_ODDS_RATIO = (0.8, 0.64)
_GAP = (0.1, 0.2)  # in points of an interest rate, or else in standard deviations
_PER_POINT = {"percent": 1, "bp": 100}


def subject_of(found: Disparity, scenario: Scenario, score: str | None = None) -> Subject:
    """What is being judged. `score` names one of ML's further scores."""
    if scenario.pricing and not score:
        return "price"
    return "decision" if found.is_decision else "score"


def limits_for(found: Disparity, scenario: Scenario, score: str | None = None) -> dict[Measure, Limit]:
    """The defaults for what is judged, and over them every limit that the policy states."""
    subject, has_controls = subject_of(found, scenario, score), bool(scenario.parity.held_equal)
    policy, pricing = scenario.policy, scenario.pricing if subject == "price" else None
    limits: dict[Measure, Limit] = {}
    if any(group.approval_rate for group in found.groups):
        limits["air"] = policy.air
    if subject == "score" or (subject == "price" and not has_controls):
        limits["smd"] = SMD
    # A randomised decision has no odds ratio, and nor has a further score. Each has its gap.
    has_odds = subject == "decision" and not (found.randomised or score)
    if has_controls and has_odds:
        limits["adjusted_odds_ratio"] = _ODDS_RATIO
    elif has_controls or pricing:
        unit = _PER_POINT[pricing.unit] if pricing and pricing.unit in _PER_POINT else found.deviation or 0.0
        limits["adjusted_gap"] = float(f"{_GAP[0] * unit:.3g}"), float(f"{_GAP[1] * unit:.3g}")
    stated: dict[Measure, Limit | None] = {"smd": policy.smd}
    if not score:
        stated |= {"adjusted_gap": policy.adjusted_gap, "adjusted_odds_ratio": policy.adjusted_odds_ratio}
        stated |= {"false_denials": policy.false_denials, "calibration": policy.calibration}
    return limits | {measure: limit for measure, limit in stated.items() if limit is not None}
