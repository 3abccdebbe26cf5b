"""Matches two runs' findings. One is gone, or new, only if the other run looked for it and did not find it."""

from typing import NamedTuple

from .._report.evidence_record import Disparity, Group
from .._report.record import Finding, Report
from .._verdict.findings import disparities
from .._verdict.outcomes import was_judged
from .chance import moved_within_chance
from .record import FindingChanges
from .references import reference_of, restated

_JUDGED_FIGURES = (
    "approved",
    "approval_rate",
    "adverse_impact_ratio",
    "adverse_impact_ratio_linear",
    "smd",
    "smd_linear",
)


class _Identity(NamedTuple):
    """What matches a finding across runs."""

    kind: str
    sensitive: str | None
    column: str | None
    group: str | None
    score: str | None  # one of ML's own scores, or None for the model or the reviewed score
    check: str | None
    segment: str | None


def finding_changes(old: Report, new: Report) -> FindingChanges:
    before, after = _raised(old), _raised(new)
    in_old, in_new = {_identity(each, old) for each in before}, {_identity(each, new) for each in after}
    changes = FindingChanges(new=[], gone=[], remaining=[], unexamined=[], unknown_before=[])
    for finding in after:
        if _identity(finding, new) in in_old or _shown_by(old, finding, new):
            changes.remaining.append(finding)
        elif not _looked_for(old, finding, new):
            changes.unknown_before.append(finding)
        elif _may_be_chance(old, finding, new):
            changes.came_within_chance.append(finding)
        else:
            changes.new.append(finding)
    for finding in before:
        if _identity(finding, old) in in_new:
            continue
        if _shown_by(new, finding, old):
            changes.remaining.extend(_shown_by(new, finding, old))
        elif not _looked_for(new, finding, old):
            changes.unexamined.append(finding)
        elif _may_be_chance(new, finding, old):
            changes.went_within_chance.append(finding)
        else:
            changes.gone.append(finding)
    return changes


def _may_be_chance(other: Report, finding: Finding, source: Report) -> bool:
    """Whether drawing other applicants could explain that only `source` raises a finding."""
    ours, theirs = _figures(source, finding, source), _figures(other, finding, source)
    if ours is None or theirs is None or finding.group is None or not _differ_by_sample(other, source):
        return False
    if finding.kind == "adjusted" and other.scenario.parity.given != source.scenario.parity.given:
        return False
    measure, against = finding.measure, finding.against
    if measure is None and finding.kind == "adjusted":  # an earlier release stored neither
        measure, against = "adjusted_gap", reference_of(ours)
    elif measure is None and (again := _disparities_like(finding, ours, source)):
        measure, against = again[0].measure, again[0].against
    if measure is None or against is None:
        return False
    return moved_within_chance(ours, theirs, finding.group, against, measure)


def _differ_by_sample(first: Report, second: Report) -> bool:
    """Whether two runs hold different files to the same limits. On the same rows, no change is chance."""
    shares_a_file = set(first.data.values()) & set(second.data.values())
    return not shares_a_file and first.scenario.policy.limits == second.scenario.policy.limits


def _raised(report: Report) -> list[Finding]:
    if report.findings is not None:
        return report.findings
    features = report.final.sensitive if report.final else {}
    return [each for name, found in features.items() for each in disparities(name, found, report.scenario)]


def _identity(finding: Finding, report: Report) -> _Identity:
    score = _score_of(finding, report)
    return _Identity(
        finding.kind, finding.sensitive, finding.column, finding.group, score, _check_of(finding), finding.segment
    )


def _check_of(finding: Finding) -> str | None:
    """The check behind a finding. Before there were verdicts, a finding about rows was always one of coverage."""
    by_kind = {"rows": "coverage", "adjusted": "adjusted"}
    return finding.check or by_kind.get(finding.kind)


def _score_of(finding: Finding, report: Report) -> str | None:
    """Which of ML's own scores a finding is about. In an earlier release, only its opening words say so."""
    if finding.score:
        return finding.score
    return next((score for score in report.scores if finding.text.startswith(f"Under {score}, applicants")), None)


def _figures(report: Report, finding: Finding, source: Report) -> Disparity | None:
    """The figures in `report` for the score and the sensitive feature of a finding that `source` raised."""
    if score := _score_of(finding, source):
        features = report.scores.get(score, {})
    else:
        features = report.final.sensitive if report.final else {}
    found = features.get(finding.sensitive or "")
    return _in_segment(found, finding.segment) if found and finding.segment else found


def _in_segment(found: Disparity, name: str) -> Disparity | None:
    for column, levels in found.segments.items():
        for level, segment in levels.items():
            if name == f"{column}={level}":
                return found.model_copy(update={"groups": segment.groups, "against_best": []})
    return None


def _on_same_reference(other: Report, finding: Finding, source: Report) -> Disparity | None:
    theirs = _figures(other, finding, source)
    return theirs and restated(theirs, reference_of(_figures(source, finding, source)))


def _disparities_like(finding: Finding, found: Disparity, judge: Report) -> list[Finding]:
    raised = disparities(finding.sensitive or "", found, judge.scenario)
    return [each for each in raised if (each.kind, each.group) == (finding.kind, finding.group)]


def _shown_by(other: Report, finding: Finding, source: Report) -> list[Finding]:
    """The same disparity in the other run's figures, once they are stated against the reference of `source`."""
    theirs = _on_same_reference(other, finding, source) if finding.kind == "disparity" else None
    shown = _disparities_like(finding, theirs, other) if theirs else []
    if score := _score_of(finding, source):
        return [each.model_copy(update={"text": f"Under {score}: {each.text}"}) for each in shown]
    if segment := finding.segment:
        return [each.model_copy(update={"text": f"In {segment}: {each.text}", "segment": segment}) for each in shown]
    return shown


def _looked_for(other: Report, finding: Finding, source: Report) -> bool:
    """Whether the other run measured all that a finding of `source` rests on."""
    if finding.kind == "disparity":
        return _measured_disparity(other, finding, source)
    if other.final is None or other.findings is None:
        return False
    if finding.kind in ("false_denials", "calibration"):
        return was_judged(finding, _figures(other, finding, source), other.scenario.policy)
    if finding.kind == "proxy":
        return _measured_proxy(other, finding, source)
    made = [check.name for check in other.checks] or ["coverage"]
    if _check_of(finding) not in made or finding.sensitive not in (None, *other.final.sensitive):
        return False
    return finding.kind != "adjusted" or _measured_adjusted(other, finding, source)


def _measured_adjusted(other: Report, finding: Finding, source: Report) -> bool:
    """Whether the other run has an adjusted gap between the finding's group and the same reference."""
    if finding.group is None:
        return True
    ours, theirs = _figures(source, finding, source), _figures(other, finding, source)
    if ours is None or theirs is None or reference_of(ours) != reference_of(theirs):
        return False
    measured = {label for label, group in _judged_groups(theirs).items() if group.adjusted_gap}
    if finding.group == reference_of(ours):  # the finding does not say which group it was behind
        return all(group.group in measured for group in ours.groups if group.adjusted_gap)
    return finding.group in measured


def _measured_disparity(other: Report, finding: Finding, source: Report) -> bool:
    """Whether `source` would raise the finding just the same from only the figures that the other run has too."""
    ours, theirs = _figures(source, finding, source), _on_same_reference(other, finding, source)
    if ours is None or theirs is None:
        return False
    judged = _judged_groups(theirs)
    shared = [_shared_figures(group, judged[group.group]) for group in ours.groups if group.group in judged]
    raised = _disparities_like(finding, ours, source)
    return bool(raised) and raised == _disparities_like(finding, ours.model_copy(update={"groups": shared}), source)


def _judged_groups(found: Disparity) -> dict[str, Group]:
    return {group.group: group for group in found.groups if group.has_enough_rows}


def _shared_figures(ours: Group, theirs: Group) -> Group:
    return ours.model_copy(update={name: None for name in _JUDGED_FIGURES if getattr(theirs, name) is None})


def _measured_proxy(other: Report, finding: Finding, source: Report) -> bool:
    ours, theirs = _figures(source, finding, source), _figures(other, finding, source)
    if ours is None or theirs is None:
        return False
    raised, again = ours.columns.get(finding.column or ""), theirs.columns.get(finding.column or "")
    if source.review and not (raised and raised.proxy):  # the score uses the sensitive feature itself
        return other.review is not None and other.review.gap_scale == "contributions"
    if again is None:
        # An audit's model reads only the columns that it lists. A reviewed score may read one that was not supplied.
        return other.review is None
    if raised is None:
        return False
    if raised.proxy:
        by_auc = (raised.auc_low or 0) >= source.scenario.policy.proxy_auc
        measured = again.auc is not None and raised.group in _judged_groups(theirs)
        return measured and (by_auc or other.review is None)  # only an audit measures the power that a column loses
    return other.review is None  # the column was kept, although its coefficient moved
