"""Matches two runs' findings. One is new, or gone, only if the other run has its figure and that figure changed."""

from typing import Literal

from .._report.estimates import estimate_of, is_past_limit
from .._report.figure_record import Figure
from .._report.record import Finding, Report
from .figures import disparity_in, estimate_in, is_clearly_worse, method_of
from .record import FindingChanges

# Why only one run raises a finding.
Cause = Literal["change", "chance", "rule", "unexamined"]


def finding_changes(old: Report, new: Report) -> FindingChanges:
    came, went = _only_in(new, old), _only_in(old, new)
    before = set(map(_identity, old.findings))
    return FindingChanges(
        remaining=[finding for finding in new.findings if _identity(finding) in before],
        new=came["change"],
        gone=went["change"],
        came_within_chance=came["chance"],
        went_within_chance=went["chance"],
        came_by_rule=came["rule"],
        went_by_rule=went["rule"],
        unknown_before=came["unexamined"],
        unexamined=went["unexamined"],
    )


def _identity(finding: Finding) -> tuple[object, ...]:
    """A group's finding is the same one whichever group it is behind, and by whichever measure of that kind."""
    which = finding.measure == "air_of_applications" if finding.group else finding.check
    return finding.kind, finding.sensitive, finding.column, finding.group, finding.score, finding.segment, which


def _only_in(source: Report, other: Report) -> dict[Cause, list[Finding]]:
    shared = set(map(_identity, other.findings))
    causes: dict[Cause, list[Finding]] = {"change": [], "chance": [], "rule": [], "unexamined": []}
    for finding in source.findings:
        if _identity(finding) not in shared:
            causes[_cause(finding, source, other)].append(finding)
    return causes


def _cause(finding: Finding, source: Report, other: Report) -> Cause:
    if other.final is None or finding.sensitive not in (None, *other.final.sensitive):
        return "unexamined"
    rows = [row for row in source.figures if row.stops_a_pass and finding.is_at(row) and row.against == finding.against]
    if row := next((row for row in rows if finding.measure in (None, row.measure)), None):
        return _cause_of_figure(row, source, other)
    if not any(check.name == finding.check for check in other.checks):
        return "unexamined"
    # A check has no figure. It shows a change only if other rows were held to the same limits.
    is_alike = source.scenario.policy.limits == other.scenario.policy.limits
    return "change" if is_alike and not _share_a_file(source, other) else "rule"


def _share_a_file(first: Report, second: Report) -> bool:
    return bool(set(first.data.values()) & set(second.data.values()))


def _cause_of_figure(row: Figure, source: Report, other: Report) -> Cause:
    ours, theirs = estimate_of(row), estimate_in(other, row)
    if theirs is None:
        return "change" if _is_ruled_out(row, other) else "unexamined"
    if method_of(source, row) != method_of(other, row):
        return "rule"
    policies = source.scenario.policy, other.scenario.policy
    stated = {getattr(policy, row.measure, None) for policy in policies}
    is_by_lenders_choice = len(stated) > 1 and None not in stated
    if is_by_lenders_choice or (ours and is_clearly_worse(ours.minus(theirs), row)):
        return "change"
    if ours is None or _share_a_file(source, other):  # on the same rows, no change is chance
        return "rule" if row.limit is None or is_past_limit(row, theirs.value) else "change"
    return "chance" if policies[0].limits == policies[1].limits else "rule"


def _is_ruled_out(row: Figure, other: Report) -> bool:
    """Whether the other run would have had a row on this column, were there anything to find."""
    if row.measure == "direct_use":
        return other.review is not None and other.review.gap_scale == "contributions"
    found = disparity_in(other, row.sensitive)
    # An audit's model reads only the columns that it lists. A reviewed score may read one that was not supplied.
    if row.column is None or other.review or not (found and found.columns):
        return False
    return row.measure != "proxy_auc" or row.column not in found.columns
