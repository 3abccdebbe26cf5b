"""What the evidence comes to under the user's policy, in plain words. None of it is a legal conclusion."""

from collections.abc import Iterator

from .._errors import listing
from .._report.record import ColumnEvidence, Disparity, Evaluation, Finding, Group, LeftOut, RoundResult
from .._scenario.settings import PolicySettings
from .._stats.labels import is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._tables.names import match_key

_WORSE = 0.02  # in a ratio, or in standard deviations: a smaller fall is not remarked on


def findings_of(
    final: Evaluation | None, last: RoundResult | None, left_out: LeftOut, policy: PolicySettings
) -> list[Finding]:
    """The findings on the accepted model or the reviewed score. Lost rows are a finding even without either."""
    findings: list[Finding] = []
    for name, found in final.sensitive.items() if final else ():
        findings += disparities(name, found, policy)
    for name, found in final.sensitive.items() if final else ():
        findings += _proxies(name, found, last, policy)
    if final:
        findings += _direct_use(final)
        findings += _blind_spots(final, left_out)
    for warning in left_out.warnings:
        sensitive = next((name for name in left_out.by_group if f" by {name}:" in warning), None)
        findings.append(Finding(kind="rows", sensitive=sensitive, text=warning))
    return findings


def _direct_use(final: Evaluation) -> Iterator[Finding]:
    """Findings that the score reads a sensitive column, which only a review's contributions can show."""
    for name, found in final.sensitive.items():
        for column, evidence in found.columns.items():
            if match_key(column) == match_key(name) and any(evidence.gap.values()):
                text = f"The score uses {name} itself: its contributions give {column} a part of the gap."
                yield Finding(kind="proxy", sensitive=name, column=column, text=text)


def _blind_spots(final: Evaluation, left_out: LeftOut) -> Iterator[Finding]:
    """Findings that the figures could not have shown a disparity, lest their silence pass for its absence."""
    for name, found in final.sensitive.items():
        known = [group for group in found.groups if not is_non_answer(group.group)]
        unjudged = {group.group for group in known if not group.has_enough_rows}
        trained = {loss.label for loss in left_out.by_group.get(name, []) if loss.eligible - loss.lost >= SMALL_GROUP}
        if all(group.reference or group.group in unjudged for group in known):
            text = (
                f"No groups of {name} could be compared: that takes the reference and another, of {SMALL_GROUP} rows."
            )
        elif final.on == "test" and unjudged & trained:
            text = f"There are too few test rows to compare {name} {listing(sorted(unjudged & trained))}. Test on more."
        else:
            continue
        yield Finding(kind="rows", sensitive=name, text=text)
    if final.outlying_rows and final.cut_off is None:
        text = (
            f"The score lies far from all others in {final.outlying_rows:,} of the rows, which shrinks every "
            "difference between groups. If such a value is a code, list it in data.missing."
        )
        yield Finding(kind="rows", sensitive=None, text=text)


def disparities(name: str, found: Disparity, policy: PolicySettings, score: str = "") -> Iterator[Finding]:
    """Findings that a group, which may be the reference, is worse off. `score` names one of several scores."""
    reference = next((group for group in found.groups if group.reference), None)
    for group in found.groups:
        if reference is None or group.reference or is_non_answer(group.group) or not group.has_enough_rows:
            continue
        for worse, better, sign in ((group, reference, 1), (reference, group, -1)):
            text = _approval_shortfall(group, worse, better, sign, policy)
            text = text or _score_shortfall(group, better, sign, policy)
            if text:
                opening = f"Under {score}, applicants" if score else "Applicants"
                text = f"{opening} with {name} “{worse.group}” {text}"
                yield Finding(kind="disparity", sensitive=name, group=worse.group, text=text)


def _approval_shortfall(compared: Group, worse: Group, better: Group, sign: int, policy: PolicySettings) -> str | None:
    if worse.approved == 0 and better.approved and better.approval_rate:
        rate = better.approval_rate.value
        return f"are never approved, in {worse.rows:,.0f} rows, against {rate:.0%} of “{better.group}”."
    estimates = {
        "": compared.adverse_impact_ratio,
        ", estimated by regression on the shares,": compared.adverse_impact_ratio_linear,
    }
    for how, estimate in estimates.items():
        if estimate is None or (sign < 0 and not estimate.low):
            continue
        ratio, low, high = estimate.value, estimate.low, estimate.high
        if sign < 0:
            ratio, low, high = 1 / ratio, 1 / high, 1 / low
        if ratio < policy.air:
            doubt = " With so few rows, this may be chance." if high >= 1 else ""
            return (
                f"are approved{how} {ratio:.2f} times as often as “{better.group}” ({low:.2f} to {high:.2f}). "
                f"The policy asks for {policy.air:g}.{doubt}"
            )
    return None


def _score_shortfall(compared: Group, better: Group, sign: int, policy: PolicySettings) -> str | None:
    if compared.smd is None or sign * compared.smd.value >= -policy.smd:
        return None
    doubt = " With so few rows, this may be chance." if compared.smd.low * compared.smd.high <= 0 else ""
    return (
        f"score {abs(compared.smd.value):.2f} standard deviations worse than “{better.group}”. "
        f"The policy allows {policy.smd:g}.{doubt}"
    )


def _proxies(name: str, found: Disparity, last: RoundResult | None, policy: PolicySettings) -> Iterator[Finding]:
    flagged = last.tests[name].flagged if last else []
    kept = {action.column for action in last.actions if set(action.flagged) & set(flagged)} if last else set()
    for column, evidence in sorted(found.columns.items(), key=lambda item: -(item[1].auc or 0)):
        if evidence.proxy:
            text = f"{column} is a proxy for {name}: {_proxy_reasons(name, evidence, policy)}."
        elif column in kept:
            text = f"{column} is kept, although its coefficient moves when {name} is added to the model."
        else:
            continue
        yield Finding(kind="proxy", sensitive=name, column=column, text=text)


def _proxy_reasons(name: str, evidence: ColumnEvidence, policy: PolicySettings) -> str:
    reasons = []
    if (evidence.auc_low or 0) >= policy.proxy_auc:
        reasons.append(f"it alone tells “{evidence.group}” from the rest with an AUC of {evidence.auc:.2f}")
    if (evidence.power_lost or 0) >= policy.power_lost:
        reasons.append(f"it loses {evidence.power_lost:.0%} of its predictive power once {name} is known")
    return ", and ".join(reasons)


def worse_off(before: Evaluation, after: Evaluation) -> list[str]:
    """A sentence for each group that a round's removals harmed."""
    sentences = []
    for name, found in after.sensitive.items():
        for old, new in zip(before.sensitive[name].groups, found.groups, strict=False):
            if old.group != new.group or is_non_answer(new.group):
                continue
            if old.adverse_impact_ratio and new.adverse_impact_ratio:
                figure, parity = "adverse impact ratio", 1
                was, now = old.adverse_impact_ratio.value, new.adverse_impact_ratio.value
            elif old.smd and new.smd:
                figure, parity = "standardised mean difference", 0
                was, now = old.smd.value, new.smd.value
            else:
                continue
            if now < min(parity, was) - _WORSE:
                fall = f"its {figure} fell from {was:.2f} to {now:.2f}"
                sentences.append(f"The last removals left {name} “{new.group}” worse off: {fall}.")
    return sentences
