"""Which measures are judged and by what limits, the one rule for a figure's status, and the one for the verdict.

The default limits are conventions of the trade, not law.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal

from .._records.base import Interval
from .._records.evidence import Disparity
from .._records.figures import MEASURES, Figure, Measure, Reason, Status
from .._records.report import Check, Verdict
from .._scenario.policy import SIGNIFICANCE, Limit, end_of, start_of
from .._scenario.settings import Scenario

Subject = Literal["decision", "event", "price", "score"]

_SMD = 0.3
ODDS_RATIO = (0.8, 0.64)
_GAP = (0.1, 0.2)  # in points of an interest rate, or else in standard deviations
_PER_POINT = {"percent": 1, "bp": 100}

_PLACES = 9  # further places of a distance from a limit are round-off


def subject_of(found: Disparity, scenario: Scenario, score: str | None = None) -> Subject:
    """What is being judged. `score` names one of ML's further scores."""
    if scenario.pricing and not score:
        return "price"
    if scenario.event and not score:
        return "event"
    return "decision" if found.is_decision else "score"


def limits_for(found: Disparity, scenario: Scenario, score: str | None = None) -> dict[Measure, Limit]:
    """The defaults for what is judged, and over them every limit that the policy states."""
    subject, has_controls = subject_of(found, scenario, score), bool(scenario.parity.held_equal)
    policy, pricing = scenario.policy, scenario.pricing if subject == "price" else None
    limits: dict[Measure, Limit] = {}
    if subject != "event" and any(group.approval_rate for group in found.groups):
        limits["air"] = policy.air
    if subject == "score" or (subject == "price" and not has_controls):
        limits["smd"] = _SMD
    # A randomised decision has no odds ratio, and nor has a further score. Each has its gap.
    has_odds = subject in ("decision", "event") and not (found.randomised or score)
    if has_odds and (has_controls or subject == "event"):
        limits["adjusted_odds_ratio"] = ODDS_RATIO
    elif has_controls or pricing or subject == "event":
        unit = _PER_POINT[pricing.unit] if pricing and pricing.unit in _PER_POINT else found.deviation or 0.0
        limits["adjusted_gap"] = float(f"{_GAP[0] * unit:.3g}"), float(f"{_GAP[1] * unit:.3g}")
    statable: list[Measure] = ["smd"] if score else [measure for measure, each in MEASURES.items() if each.field]
    stated = {measure: getattr(policy, measure) for measure in statable}
    return limits | {measure: limit for measure, limit in stated.items() if limit is not None}


@dataclass(frozen=True, kw_only=True)
class Question:
    """A figure that is yet to be judged, with what is asked of it."""

    sensitive: str
    measure: Measure
    figure: Interval | None
    p: float | None
    limit: Limit | None  # with none, the test alone decides
    adverse: Literal["low", "high"]
    group: str | None = None
    against: str | None = None
    segment: str | None = None
    column: str | None = None
    score: str | None = None
    detail: str = ""
    named: bool = True
    family: Hashable = None  # whose tests share policy.significance. With none, the test stands alone
    level: float | None = None  # of its test, if that is not policy.significance
    is_mirror: bool = False  # whether it is another figure the other way round, and so no test of its own
    is_minor: bool = False  # whether it is listed only if it stops a pass
    second: Interval | None = None  # another estimate of the same, which must agree
    disagreement: Reason = "shares"  # why it is open if they do not
    excused: Reason | None = None  # why it need not be cleared
    cannot_fail: Reason | None = None  # why it is at worst open
    cannot_pass: Reason | None = None  # why it is at best open


def judged(questions: Sequence[Question], significance: float = SIGNIFICANCE) -> list[Figure]:
    questions = [replace(each, level=each.level or significance) for each in questions]
    tests = Counter(each.family for each in questions if each.p is not None and not each.is_mirror)
    figures = [_judged(each, 1 if each.family is None else max(1, tests[each.family])) for each in questions]
    return [row for asked, row in zip(questions, figures, strict=True) if row.stops_a_pass or not asked.is_minor]


def _judged(question: Question, tests: int) -> Figure:
    value, low, high = (None,) * 3 if question.figure is None else astuple(question.figure)
    named = {key: getattr(question, key) for key in Figure.model_fields if key in Question.__dataclass_fields__}
    figure = Figure(**named, value=value, low=low, high=high, status="open", reason=None)
    status, reason = _status(question, figure, tests)
    return figure.model_copy(update={"status": status, "reason": reason})


def _status(question: Question, figure: Figure, tests: int) -> tuple[Status, Reason | None]:
    def is_past(value: float, limit: float) -> bool:
        return round(figure.shortfall(value) - figure.allowance(limit), _PLACES) > 0

    assert question.level is not None
    limit, is_significant = question.limit, question.p is not None and question.p * tests < question.level
    estimates = [each for each in (question.figure, question.second) if each]
    if limit is None:
        beyond, within = [is_significant], [question.p is not None and not is_significant]
    else:
        worst = (each.low if question.adverse == "low" else each.high for each in estimates)
        beyond = [is_past(each.value, start_of(limit)) for each in estimates]
        within = [not (past or is_past(bound, end_of(limit))) for past, bound in zip(beyond, worst, strict=True)]
    if within and all(within) and not question.cannot_pass:
        return "within", None
    if beyond and all(beyond) and is_significant and question.excused not in ("favoured", "harmless"):
        return ("open", question.cannot_fail) if question.cannot_fail else ("beyond", None)
    if question.excused:
        return "noted", question.excused
    if not beyond or question.p is None:
        return "open", "not computed"
    return "open", question.cannot_pass or (question.disagreement if len(set(beyond)) > 1 else "uncertain")


def verdict_of(figures: Sequence[Figure], checks: Sequence[Check]) -> Verdict:
    if any(figure.status == "beyond" for figure in figures):
        return "fails"
    is_open = any(figure.status == "open" for figure in figures) or not all(check.held for check in checks)
    return "inconclusive" if is_open else "meets"
