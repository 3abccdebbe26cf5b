"""The limits that need true outcomes: on a group's excess of false denials, and on its calibration."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .._errors import listing
from .._report.base import Interval
from .._report.evidence_record import Disparity, Evaluation, Group
from .._report.record import Finding
from .._report.wording import beside, first_names
from .._scenario.policy import PolicySettings
from .._stats.parity_result import SMALL_GROUP
from .._types import Favourable
from .problem import Doubt, Problem

Kind = Literal["false_denials", "calibration"]
_WORDS: dict[Kind, str] = {"false_denials": "false denials", "calibration": "calibration"}
_PLACES = 8  # further places of a difference are round-off


@dataclass(frozen=True)
class _Excess:
    """The amount by which one group's figure is more adverse than another's."""

    worse: Group
    better: Group
    amount: Interval


def outcome_limits(policy: PolicySettings) -> dict[Kind, float]:
    """The limits that are set."""
    limits: dict[Kind, float | None] = {"false_denials": policy.false_denials, "calibration": policy.calibration}
    return {kind: limit for kind, limit in limits.items() if limit is not None}


def outcome_findings(final: Evaluation, policy: PolicySettings) -> Iterator[Finding]:
    for kind, limit in outcome_limits(policy).items():
        for name, found in final.sensitive.items():
            for excess in _judged_excesses(found, kind, final.favourable, policy):
                if excess.amount.value > limit:
                    text = f"Applicants with {name} “{excess.worse.group}” {_in_words(excess, kind, limit, found)}"
                    yield Finding(
                        kind=kind,
                        sensitive=name,
                        group=excess.worse.group,
                        text=text,
                        value=excess.amount.value,
                        measure=kind,
                        against=excess.better.group,
                    )


def outcome_doubts(final: Evaluation, policy: PolicySettings) -> Iterator[Doubt]:
    for kind, limit in outcome_limits(policy).items():
        for name, found in final.sensitive.items():
            excesses = _judged_excesses(found, kind, final.favourable, policy)
            spanning = [each for each in excesses if each.amount.value <= limit < each.amount.high]
            unsure = [(each.better if each.worse.reference else each.worse).group for each in spanning]
            if found.probabilistic and excesses:
                text = (
                    f"With only probabilities of {name}, the gaps in {_WORDS[kind]} are weighted by them. "
                    "That understates a gap, so one beyond the limit cannot be ruled out."
                )
                yield Doubt(text, needs_more_rows=False)
            elif unsure:
                groups = first_names(list(dict.fromkeys(unsure)))
                yield Doubt(f"Too uncertain to rule out a gap in {_WORDS[kind]} beyond the limit by {name} ({groups}).")


def unmeasured(final: Evaluation, policy: PolicySettings) -> Iterator[Problem]:
    """The problems of the check `outcomes`: each limit that is set, and whose figure some judged group lacks."""
    for kind in outcome_limits(policy):
        if reason := _why_no_group_has(kind, final):
            yield Problem(f"policy.{kind} could not be judged, since {reason[0]}.", f"{reason[1]}, or unset the limit.")
            continue
        for name, found in final.sensitive.items():
            if lacking := [each.group for each in found.groups if each.is_judged and not _figure(each, kind)]:
                text = f"Too few outcomes are known to judge policy.{kind} for {name} {listing(lacking)}."
                yield Problem(text, "Examine more rows, or join small groups with data.merge.", name)


def was_judged(finding: Finding, theirs: Disparity | None, policy: PolicySettings) -> bool:
    """Whether another run, with these figures and this policy, judged the two groups of a finding."""
    kind = next((kind for kind in outcome_limits(policy) if kind == finding.kind), None)
    if kind is None or theirs is None:
        return False
    excesses = _judged_excesses(theirs, kind, "high", policy)  # the direction alters no pair
    return any((each.worse.group, each.better.group) == (finding.group, finding.against) for each in excesses)


def _why_no_group_has(kind: Kind, final: Evaluation) -> tuple[str, str] | None:
    """The reason and the advice, if the score as a whole cannot give the figure."""
    groups = [group for found in final.sensitive.values() for group in found.groups]
    if final.auc is None:
        return "there is no target with two labels", "Name the true outcome in data.target"
    if kind == "false_denials" and final.cut_off is None:
        return "there is no cut-off", "Set parity.cut_off or parity.approval_rate"
    if all(group.known_outcomes is None for group in groups):
        reason = "the outcome is known in too few rows, or far more often on one side of the cut-off"
        return reason, "Examine rows that have outcomes whatever their decision"
    observed = [group for group in groups if group.observed is not None]
    if kind == "calibration" and observed and all(group.expected is None for group in observed):
        return "the score is not a probability", "Examine the probability behind the score"
    return None


def _figure(group: Group, kind: Kind) -> Interval | None:
    if not group.is_judged or (group.known_outcomes or 0) < SMALL_GROUP:
        return None
    return group.false_denial_rate if kind == "false_denials" else group.calibration


def _judged_excesses(found: Disparity, kind: Kind, favourable: Favourable, policy: PolicySettings) -> list[_Excess]:
    excesses = _excesses(found, kind, favourable)
    return [each for each in excesses if policy.against_reference or not each.worse.reference]


def _excesses(found: Disparity, kind: Kind, favourable: Favourable) -> Iterator[_Excess]:
    """Each group against the reference, both ways."""
    measured = [(group, figure) for group in found.groups if (figure := _figure(group, kind))]
    for reference, base in (each for each in measured if each[0].reference):
        for group, figure in (each for each in measured if not each[0].reference):
            amount = _difference(figure, base)
            if kind == "calibration" and favourable == "low":  # a risk that is overstated is the adverse one
                amount = amount.negative
            yield _Excess(group, reference, amount)
            yield _Excess(reference, group, amount.negative)


def _difference(one: Interval, other: Interval) -> Interval:
    """The difference without round-off, so that one exactly at a limit does not pass it."""
    difference = one.minus(other)
    return Interval(round(difference.value, _PLACES), difference.low, difference.high)


def _in_words(excess: _Excess, kind: Kind, limit: float, found: Disparity) -> str:
    amount, other = excess.amount, f"“{excess.better.group}”"
    points = f"{beside(100 * amount.value, 100 * limit)} points"
    if kind == "false_denials":
        text = f"whose outcome was favourable are denied {points} more often than those of {other}"
    else:
        text = f"are underrated by the score, against their true outcomes, by {points} more than {other}"
    text += (
        ", weighted by the shares" if found.probabilistic else f" ({100 * amount.low:.1f} to {100 * amount.high:.1f})"
    )
    doubt = " With so few rows, this may be chance." if amount.low <= 0 else ""
    return f"{text}. The policy allows {100 * limit:g}.{doubt}"
