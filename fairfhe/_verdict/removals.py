"""Groups that an audit's removals harmed."""

from .._report.evidence_record import Evaluation
from .._stats.labels import is_non_answer

_WORSE = 0.02  # in a ratio, or in standard deviations: a smaller fall is not remarked on


def worse_off(before: Evaluation, after: Evaluation) -> list[str]:
    """A sentence for each group that a round's removals harmed."""
    sentences = []
    for name, found in after.sensitive.items():
        earlier = {group.group: group for group in before.sensitive[name].groups}
        for new in found.groups:
            if (old := earlier.get(new.group)) is None or is_non_answer(new.group):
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
