"""The verdict, by the rules of docs/reference/verdict.md. A score meets the policy only when every check holds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .._report.evidence_record import Disparity, Evaluation
from .._report.record import Check, CheckName, Finding, FindingKind, LeftOut, RoundResult, Verdict
from .._report.wording import counted, first_names
from .._scenario.settings import Scenario
from . import checks
from .adjusted import adjusted, unsure_adjusted
from .coverage import coverage
from .findings import disparities, unsure_groups
from .outcomes import outcome_doubts, outcome_findings, outcome_limits, unmeasured
from .problem import Doubt, Problem
from .proxies import direct_use, proxies, unsure_columns
from .segments import segment_doubts, segment_findings

# For each check: the kind of its findings, and what it says when it holds.
_CHECKS: dict[CheckName, tuple[FindingKind, str]] = {
    "coverage": ("rows", "No large or uneven part of the rows was lost."),
    "groups": ("rows", "Each sensitive feature has known groups that could be compared."),
    "cut_off": ("check", "The cut-off divides the applicants, so a ratio under the limit was possible."),
    "values": ("rows", "No value that was read as a quantity seems to be a code."),
    "direction": ("check", "It is known which scores are good for the applicant."),
    "contributions": ("check", "The contributions add up to the score, or to a rising function of it."),
    "adjusted": ("adjusted", "With the controls held equal, no group is shown to be worse off than the policy allows."),
    "outcomes": ("check", "Every judged group has the true outcomes that the policy's limits need."),
}
_ANSWER_FINDINGS = "Justify the columns that drive each finding, which the report names, or look for an alternative."
_KINDS: dict[FindingKind, tuple[str, str]] = {
    "disparity": ("disparity", "disparities"),
    "adjusted": ("adjusted gap", "adjusted gaps"),
    "false_denials": ("gap in false denials", "gaps in false denials"),
    "calibration": ("gap in calibration", "gaps in calibration"),
    "proxy": ("proxy", "proxies"),
}


@dataclass(frozen=True)
class Judgement:
    """The fields of a report that say what its figures come to. A job that ended with no score has no verdict."""

    verdict: Verdict | None
    verdict_reason: str | None
    next_step: str | None
    checks: list[Check]
    findings: list[Finding]
    doubts: list[str]  # a sentence for each interval that spans a limit


def judge(
    final: Evaluation | None,
    last: RoundResult | None,
    further: Mapping[str, Mapping[str, Disparity]],
    left_out: LeftOut,
    scenario: Scenario,
) -> Judgement:
    """Judges the reviewed score or the model that `last` accepted, and any `further` scores."""
    policy, features = scenario.policy, final.sensitive if final else {}
    findings = [each for name, found in features.items() for each in disparities(name, found, scenario)]
    problems = _problems(final, left_out, scenario)
    beyond = _findings(problems, beyond_limit=True)
    findings = beyond + findings if scenario.pricing else findings + beyond
    findings += list(segment_findings(final, scenario, findings)) if final else []
    findings += outcome_findings(final, policy) if final else []
    findings += [each for name, found in features.items() for each in proxies(name, found, last, policy)]
    findings += direct_use(final, scenario) if final else []
    for score, by_feature in further.items():
        findings += [each for name, found in by_feature.items() for each in disparities(name, found, scenario, score)]
    findings += _findings(problems, beyond_limit=False)
    held = {name: text for name, (_, text) in _CHECKS.items()}
    uncovered = f" The verdict does not cover what data.only left out: {counted(left_out.filtered, 'row')}."
    if left_out.filtered:
        held["coverage"] += uncovered
    outcomes = [
        Check(name=name, held=not each, text=" ".join(problem.text for problem in each) or held[name])
        for name, each in problems.items()
    ]
    if final is None:
        return Judgement(None, None, None, outcomes, findings, [])
    doubts = _doubts(final, further, scenario)
    verdict, reason, next_step = _conclude(findings, outcomes, doubts)
    if left_out.filtered and verdict == "meets":
        reason += uncovered
    if scenario.segment_columns and verdict == "meets":
        reason += " No segment is shown to fall short, though a small one could."
    if last and verdict == "meets":
        target = scenario.data.target
        reason += f" That is true of the model that this audit trained, and says nothing of {target} itself."
        next_step += f" If {target} is the lender's own decision or price, review it too, with review.score."
    return Judgement(verdict, reason, next_step, outcomes, findings, [doubt.text for doubt in doubts])


def _problems(final: Evaluation | None, left_out: LeftOut, scenario: Scenario) -> dict[CheckName, list[Problem]]:
    """The problems of each check that applies."""
    problems: dict[CheckName, Iterable[Problem]] = {"coverage": coverage(final, left_out, scenario.policy)}
    if final:
        problems["groups"] = checks.groups(final, left_out)
        if final.cut_off is not None:
            problems["cut_off"] = checks.cut_off(final, scenario)
        elif not scenario.adjusts and (unjudged := list(checks.no_cut_off(final))):
            problems["cut_off"] = unjudged
        problems["values"] = checks.values(final)
        if not scenario.pricing:
            problems["direction"] = checks.direction(final, scenario)
        if scenario.review and scenario.review.contributions:
            problems["contributions"] = checks.contributions(final)
        if scenario.adjusts:
            problems["adjusted"] = adjusted(final, scenario.policy, scenario.pricing)
        if outcome_limits(scenario.policy):
            problems["outcomes"] = unmeasured(final, scenario.policy)
    return {name: list(each) for name, each in problems.items()}


def _findings(problems: Mapping[CheckName, list[Problem]], *, beyond_limit: bool) -> list[Finding]:
    return [
        Finding(
            kind=_CHECKS[name][0],
            sensitive=each.sensitive,
            column=each.column,
            group=each.group,
            text=f"{each.text} {each.advice}".strip(),
            check=None if beyond_limit else name,
            value=each.value,
            measure=each.measure,
            against=each.against,
        )
        for name, own in problems.items()
        for each in own
        if each.beyond_limit == beyond_limit
    ]


def _doubts(final: Evaluation, further: Mapping[str, Mapping[str, Disparity]], scenario: Scenario) -> list[Doubt]:
    policy, texts = scenario.policy, []
    for score, features in {"": final.sensitive, **further}.items():
        by_feature = {name: unsure_groups(found, policy) for name, found in features.items()}
        if unsure := [f"{name} ({first_names(groups)})" for name, groups in by_feature.items() if groups]:
            where = f" under {score}" if score else " in the raw price" if scenario.pricing else ""
            texts.append(f"Too uncertain to rule out a disparity{where} by {' or '.join(unsure)}.")
    if gaps := [f"{name} “{group}”" for name, group in dict.fromkeys(unsure_adjusted(final, policy))]:
        texts.append(f"Too uncertain to rule out an adjusted gap beyond the limit for {first_names(gaps)}.")
    for name, found in final.sensitive.items():
        if columns := unsure_columns(found, policy):
            texts.append(f"Too uncertain to rule out that {first_names(columns)} is a proxy for {name}.")
    return [*map(Doubt, texts), *outcome_doubts(final, policy), *segment_doubts(final)]


def _conclude(findings: list[Finding], outcomes: list[Check], doubts: list[Doubt]) -> tuple[Verdict, str, str]:
    """The verdict, its reason, and what to do next."""
    breaches = [finding.kind for finding in findings if finding.check is None]
    unheld = [check.name for check in outcomes if any(finding.check == check.name for finding in findings)]
    checks_failed = f"{counted(len(unheld), 'check')} did not hold ({', '.join(unheld)})"
    if breaches:
        parts = [counted(breaches.count(kind), *words) for kind, words in _KINDS.items() if kind in breaches]
        reason = f"Found: {', '.join(parts)}." + (f" Also, {checks_failed}." if unheld else "")
        if unheld:
            return "fails", reason, f"{_ANSWER_FINDINGS} Follow the advice on each check too, and run again."
        return "fails", reason, _ANSWER_FINDINGS
    if unheld:
        return (
            "inconclusive",
            f"No figure is shown to be beyond a limit, but {checks_failed}.",
            "Follow the advice that ends each numbered finding, where you can, and run again.",
        )
    if not all(doubt.needs_more_rows for doubt in doubts):
        reason = "No figure is shown to be beyond a limit, but some could not be measured well enough to tell."
        return "inconclusive", reason, "Examine known groups in place of shares, or join small groups and segments."
    if doubts:
        reason = "No figure is shown to be beyond a limit, but an interval spans one."
        return (
            "inconclusive",
            reason,
            "Examine more rows, such as a longer period, or join small groups with data.merge.",
        )
    return "meets", "Every check held, and every judged figure is within its limit.", "File the report."
