"""The cover's table of a pricing review. prices.html draws it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._scenario.policy import PolicySettings, start_of
from .._stats.labels import is_non_answer
from .evidence_record import Disparity, Group
from .policy_table import Assessment, PolicyRow, PolicyTable
from .record import Finding


@dataclass(frozen=True)
class _Raised:
    """The groups of one feature that findings name."""

    beyond_limit: set[str | None]
    unexplained: set[str | None]  # where the policy sets no limit
    raw: set[str | None]


def assess_prices(
    sensitive: Mapping[str, Disparity], policy: PolicySettings, findings: Sequence[Finding]
) -> PolicyTable:
    by_feature = {}
    for name, found in sensitive.items():
        own = [finding for finding in findings if finding.sensitive == name and not (finding.segment or finding.score)]
        raised = _Raised(
            beyond_limit={each.group for each in own if each.kind == "adjusted" and not each.check},
            unexplained={each.group for each in own if each.kind == "adjusted" and each.check},
            raw={each.group for each in own if each.kind == "disparity"},
        )
        groups = sorted(found.groups, key=lambda group: not group.reference)
        by_feature[name] = [PolicyRow(each, "", each.adjusted_gap, _assess(each, raised, policy)) for each in groups]
    gaps = [row.figure for rows in by_feature.values() for row in rows if row.figure and row.group.is_judged]
    limit = start_of(policy.adjusted_gap or 0.0)
    left, right = min([-limit / 2, *(gap.low for gap in gaps)]), max([1.5 * limit, *(gap.high for gap in gaps)])
    return PolicyTable(by_feature, False, 0, limit, left, right if right > left else left + 1)


def _assess(group: Group, raised: _Raised, policy: PolicySettings) -> Assessment:
    if group.group in raised.beyond_limit:
        return Assessment.PAYS_BEYOND_LIMIT
    if group.group in raised.unexplained:
        return Assessment.PAYS_MORE
    if group.group in raised.raw:
        return Assessment.RAW_GAP_TOO_WIDE
    if group.reference:
        return Assessment.REFERENCE
    if is_non_answer(group.group):
        return Assessment.UNKNOWN_GROUP
    if not group.has_enough_rows or "comparison" in group.withheld:
        return Assessment.NOT_COMPARED
    if (gap := group.adjusted_gap) is None:
        return Assessment.UNDEFINED
    if policy.adjusted_gap is None:
        return Assessment.NOT_SHOWN_TO_PAY_MORE
    if gap.high > start_of(policy.adjusted_gap):
        return Assessment.MAY_PAY_BEYOND_LIMIT
    if policy.against_reference and gap.low < -start_of(policy.adjusted_gap):
        return Assessment.REFERENCE_MAY_PAY_MORE
    return Assessment.MEETS
