"""Whether the examined rows stand for all decisions."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._limits import LEAST_JUDGED_SHARE
from .._report.evidence_record import Disparity, Evaluation, Group
from .._report.figure_record import Figure
from .._report.losses import uneven_losses
from .._report.record import LeftOut, MatchRates
from .._scenario.policy import PolicySettings, end_of
from .._stats.labels import is_non_answer
from .problem import Problem

_CLEAR = 3.0  # standard errors
_MOST_UNJUDGED = 0.5  # of the rows
_MOST_NAMED = 5  # labels in one sentence
_LEAST_MATCHED = 0.8  # of the rows. The Census lists the surnames of nine people in ten
_ADVICE = "Fill in what is missing or, if such rows are outside the review, leave them out with data.only."


def coverage(
    final: Evaluation | None, left_out: LeftOut, figures: Sequence[Figure], policy: PolicySettings
) -> Iterator[Problem]:
    features = {str(uneven): uneven.by for uneven in uneven_losses(left_out) if uneven.by in left_out.by_group}
    for warning in left_out.warnings:
        yield Problem(warning, _ADVICE, features.get(warning))
    if repeats := left_out.repeats:
        ids = "1 id" if repeats.ids == 1 else f"{repeats.ids:,} ids"
        text = f"{repeats.rows:,} rows share {ids} in {repeats.column}, so some applications count more than once."
        yield Problem(text, "Keep one row for each application, in the file or with data.only.")
    for name, rates in left_out.bisg.items():
        yield from _unmatched(name, rates)
    for name, found in final.sensitive.items() if final else ():
        if not left_out.warnings and (group := _could_hide(found, *_excess_lost(left_out), policy)):
            text = f"The lost rows differ in their decisions, by enough to hide a disparity for {name} “{group}”."
            yield Problem(text, _ADVICE, name)
        if (rest := found.unknown or found.unjudged) and final:
            yield from _unjudged(name, found, rest, final.rows, figures, policy)


def _unmatched(name: str, rates: MatchRates) -> Iterator[Problem]:
    """Rows with an unknown name or place get much the same shares whatever their race, so their gaps do not show."""
    for what, rate in (("surname", rates.surname), ("place", rates.place)):
        if rate < _LEAST_MATCHED:
            text = (
                f"The tables of the {rates.year} Census have the {what} in only {rate:.0%} of the rows, "
                f"so the estimate of {name} could hide a disparity."
            )
            yield Problem(text, f"Check the columns that data.bisg.{name} names, and fill in their empty cells.", name)


def _excess_lost(left_out: LeftOut) -> tuple[float, float]:
    """The approvals and the denials that were lost beyond the other decision's rate, if that is clearly no chance."""
    by_label = {loss.label: loss for loss in left_out.by_decision}
    if not {"approved", "denied"} <= by_label.keys():
        return 0.0, 0.0
    approved, denied = by_label["approved"], by_label["denied"]
    pooled = 1 - (approved.used + denied.used) / (approved.eligible + denied.eligible)
    error = np.sqrt(pooled * (1 - pooled) * (1 / approved.eligible + 1 / denied.eligible))
    excess = denied.lost_share - approved.lost_share
    if abs(excess) < _CLEAR * error:
        return 0.0, 0.0
    return max(0.0, -excess) * approved.eligible, max(0.0, excess) * denied.eligible


def _is_known(group: Group, found: Disparity) -> bool:
    return group.is_judged and group.group not in found.unrecognised


def _could_hide(found: Disparity, approvals: float, denials: float, policy: PolicySettings) -> str | None:
    """A group that would fall short, if the denials were all its own and the approvals all the reference's."""
    reference = next((group for group in found.groups if group.reference), None)
    if reference is None or reference.approval_rate is None or not (approvals or denials):
        return None
    best = (reference.approval_rate.value * reference.size + approvals) / (reference.size + approvals)
    least = LEAST_JUDGED_SHARE * sum(group.size for group in found.groups)
    for group in (each for each in found.groups if each.size >= least):
        ratio = group.adverse_impact_ratio
        if _is_known(group, found) and group.approval_rate and ratio and ratio.value >= policy.least_air:
            worst = group.approval_rate.value * group.size / (group.size + denials)
            if worst < policy.least_air * best:
                return group.group
    return None


def _could_shift(found: Disparity, figures: Sequence[Figure]) -> str | None:
    """A group whose gap would pass its limit, if all that the non-answers fare worse were that group's own."""
    sizes = {group.group: group.size for group in found.groups}
    unknown = [group for group in found.groups if is_non_answer(group.group) or group.group in found.unrecognised]
    known_share = 1 - sum(group.size for group in unknown) / sum(sizes.values())
    for figure in (each for each in figures if each.status == "within" and each.measure in ("smd", "adjusted_gap")):
        assert figure.value is not None and figure.limit is not None
        gaps = [(group.size, group.smd if figure.measure == "smd" else group.adjusted_gap) for group in unknown]
        excess = sum(rows * figure.shortfall(gap.value) for rows, gap in gaps if gap and gap.is_clearly_not(0))
        if (rows := sizes[figure.group or ""]) < LEAST_JUDGED_SHARE * sum(sizes.values()):
            continue
        if figure.group in found.unrecognised:
            continue
        if figure.shortfall(figure.value) + excess * known_share / rows > end_of(figure.limit):
            return figure.group
    return None


def _unjudged(
    name: str, found: Disparity, rest: Group, rows: int, figures: Sequence[Figure], policy: PolicySettings
) -> Iterator[Problem]:
    """Rows whose group is a non-answer, unrecognised or too small are lost to this feature's figures."""
    share = rest.size / rows
    opening = f"{share:.0%} of the rows are in no known group of {name} that is large enough to judge"
    advice = "Join small groups with data.merge."
    if 2 * sum(group.size for group in found.groups if is_non_answer(group.group)) > rest.size:
        advice = "Most of them gave no answer. Unless your records have their groups, this file cannot pass."
    if strange := [f"“{each.group}”" for each in found.groups if each.is_judged and not _is_known(each, found)]:
        opening += f" (not recognised: {', '.join(strange[:_MOST_NAMED])})"
        advice = f"List the labels that are groups of people in data.groups.{name}. The others count as no answer."
    ratio, rate = rest.adverse_impact_ratio, rest.approval_rate
    if share > _MOST_UNJUDGED:
        yield Problem(f"{opening}, so the others may not stand for them.", advice, name)
    elif strange and sum(_is_known(group, found) for group in found.groups) < 2:
        yield Problem(f"{opening}, which leaves no two groups to compare.", advice, name)
    elif rate is None:
        if group := _could_shift(found, [each for each in figures if each.sensitive == name and each.is_overall]):
            yield Problem(
                f"{opening}. They fare so much worse that they could hide a disparity for “{group}”.", advice, name
            )
    elif ratio is None or ratio.is_clearly_not(1):
        usual = next(
            (group.approval_rate.value for group in found.groups if group.reference and group.approval_rate), 0
        )
        usual = rate.value / ratio.value if ratio else usual
        approvals = rest.size * max(0.0, rate.value - usual) / max(1 - usual, 1e-9)
        denials = rest.size * max(0.0, usual - rate.value) / max(usual, 1e-9)
        if group := _could_hide(found, approvals, denials, policy):
            rates = f"{rate.value:.0%} of them are approved, against {usual:.0%} of the others"
            yield Problem(f"{opening}. {rates}, which could hide a disparity for “{group}”.", advice, name)
