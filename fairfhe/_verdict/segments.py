"""Findings within segments and periods. There are many, so one is raised only where chance is ruled out over all."""

import math
from collections.abc import Iterator, Sequence

from .._report.evidence_record import Disparity, Evaluation, Group
from .._report.record import Finding
from .._report.segments import FAMILY_LEVEL, compared_cells
from .._report.wording import beside, first_names
from .._scenario.settings import Scenario
from .findings import disparities
from .problem import Doubt

_MATERIAL = 0.1  # a change in the logarithm of a ratio, or in a mean difference


def segment_findings(final: Evaluation, scenario: Scenario, overall: Sequence[Finding]) -> Iterator[Finding]:
    """The findings that a group falls short within a segment, or across the segments of a column.

    Where a group falls short over all rows already, only a segment that is clearly worse still is raised.
    """
    short = {(finding.sensitive, finding.group) for finding in overall if finding.kind == "disparity"}
    cells = list(compared_cells(final))
    for cell in cells:
        found = final.sensitive[cell.sensitive]
        pair = found.model_copy(update={"groups": [cell.reference, cell.group], "against_best": []})
        for finding in disparities(cell.sensitive, pair, scenario):
            p = cell.group.parity_p
            if (finding.sensitive, finding.group) in short:
                change = _standing(cell.group) - _standing(_named(found, cell.group.group))
                worsening = -change if finding.group == cell.group.group else change
                p = cell.group.differs_p if worsening > _MATERIAL else None
            if p is not None and p * len(cells) < FAMILY_LEVEL:
                text = f"Where {cell.column} is “{cell.level}”, {finding.text[0].lower()}{finding.text[1:]}"
                yield finding.model_copy(update={"text": text, "segment": f"{cell.column}={cell.level}"})
    for name, found in final.sensitive.items():
        for group in (each for each in found.groups if each.is_judged and (name, each.group) not in short):
            yield from _across_segments(name, group, scenario.policy.air)


def _across_segments(name: str, group: Group, limit: float) -> Iterator[Finding]:
    """A group can fall short in every segment and not over all rows, if it applies more where approval is easier."""
    for column, within in group.within.items():
        if (ratio := within.ratio) and ratio.value < limit and ratio.is_clearly_not(1):
            text = (
                f"With the same {column}, applicants with {name} “{group.group}” are approved "
                f"{beside(ratio.value, limit)} times as often as the reference ({ratio.low:.2f} to {ratio.high:.2f}). "
                f"The policy asks for {limit:g}."
            )
            yield Finding(
                kind="disparity",
                sensitive=name,
                group=group.group,
                segment=column,
                measure="air",
                value=ratio.value,
                text=text,
            )


def segment_doubts(final: Evaluation) -> Iterator[Doubt]:
    if weighted := [name for name, found in final.sensitive.items() if found.segments and found.probabilistic]:
        text = f"Within segments, the figures by {first_names(weighted)} are weighted, which understates a gap."
        yield Doubt(text, needs_more_rows=False)


def _named(found: Disparity, label: str) -> Group:
    return next(group for group in found.groups if group.group == label)


def _standing(group: Group) -> float:
    """The logarithm of the ratio or, with no cut-off, the mean difference."""
    if group.approval_rate is None:
        return group.smd.value if group.smd else 0.0
    if group.adverse_impact_ratio is None:  # the group or its reference has no approvals
        return math.inf if group.approved else -math.inf
    return math.log(group.adverse_impact_ratio.value)
