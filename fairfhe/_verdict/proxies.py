"""The figures on whether a column stands in for a sensitive feature, or the score reads that feature itself."""

import re
from collections.abc import Iterator
from dataclasses import replace

from .._drafting.vocabulary import words_of
from .._limits import LEAST_JUDGED_SHARE
from .._report.base import Interval
from .._report.evidence_record import Disparity, Evaluation
from .._report.figure_record import Measure
from .._report.record import RoundResult
from .._report.wording import first_names
from .._scenario.settings import Scenario
from .._stats.labels import CROSSING, is_non_answer
from .._tables.names import match_key
from .groups import favoured, p_of_limit
from .rule import Question

_DERIVED = {"", "bin", "binned", "band", "bucket", "group", "flag", "ind", "code", "sq", "squared", "log", "woe"}
_COMMON_LABELS = {"", "yes", "no", "true", "false", "other", "joint", "none", "under", "and over", "everyone else"}


def proxy_questions(name: str, final: Evaluation, last: RoundResult | None, scenario: Scenario) -> Iterator[Question]:
    """`last` is the round of an audit that accepted the model."""
    found, policy = final.sensitive[name], scenario.policy
    small = {group.group for group in found.groups if group.size < LEAST_JUDGED_SHARE * final.rows}

    def strength(measure: Measure, column: str | None, auc: float, low: float, group: str | None) -> Question:
        """Nearly every column differs by group a little, so its test is against the limit."""
        figure, limit = Interval(auc, low, min(1.0, round(2 * auc - low, 4))), policy.proxy_auc
        asked = Question(
            sensitive=name, column=column, measure=measure, figure=figure, p=None, limit=limit, adverse="high"
        )
        return replace(asked, group=group, p=p_of_limit(asked), excused="small" if group in small else None)

    def certain(measure: Measure, column: str, detail: str = "") -> Question:
        return Question(
            sensitive=name,
            column=column,
            measure=measure,
            figure=None,
            p=0.0,
            limit=None,
            adverse="high",
            detail=detail,
        )

    flagged = last.tests[name].flagged if last else []
    kept = {action.column for action in last.actions if set(action.flagged) & set(flagged)} if last else set()
    for column, evidence in found.columns.items():
        if evidence.auc is not None and evidence.auc_low is not None:
            yield strength("proxy_auc", column, evidence.auc, evidence.auc_low, evidence.group)
        if (lost := evidence.power_lost) is not None:  # which is given only where its tests are significant
            yield replace(certain("power_lost", column), figure=Interval(lost, lost, lost), limit=policy.power_lost)
        if column in kept and not evidence.proxy:
            yield certain("kept_term", column)
    if (joint := found.joint_proxy) and not any(evidence.proxy for evidence in found.columns.values()):
        detail = f"Most of that comes from {first_names(joint.columns)}."
        asked = replace(strength("joint_proxy_auc", None, joint.auc, joint.auc_low, joint.group), detail=detail)
        # Enough sound credit factors together tell the young or the old, so that alone shows nothing.
        are_controls = set(map(match_key, joint.columns)) <= set(map(match_key, scenario.parity.held_equal))
        is_harmless = are_controls or not _has_gap(name, joint.group, found, scenario)
        yield replace(asked, excused="harmless") if is_harmless else asked
    sources = dict.fromkeys(final.traits.contributions if final.traits else [], "Its contributions include")
    sources |= dict.fromkeys(scenario.review.reads if scenario.review else [], "It reads")
    stating = scenario.data.columns_stating(name)
    for column, how in sources.items():
        if match_key(column) in map(match_key, stating) or _encodes(column, name, found):
            yield certain("direct_use", column, f"{how} {column}.")


def _has_gap(feature: str, label: str, found: Disparity, scenario: Scenario) -> bool:
    """Whether the group is clearly behind or ahead, but for being favoured as the law allows."""
    reference = next(group.group for group in found.groups if group.reference)
    sign = 1 if scenario.parity.favourable == "high" else -1
    for group in (each for each in found.groups if each.is_judged and label in (each.group, reference)):
        for gap, way in ((group.smd, 1), (group.adjusted_gap, sign)):
            pair = (group.group, reference) if gap and way * gap.value < 0 else (reference, group.group)
            if gap and gap.is_clearly_not(0) and not favoured(feature, *pair):
                return True
    return False


def _encodes(column: str, feature: str, found: Disparity) -> bool:
    """Whether a column's name is the feature's, or an encoding of it such as race_Black, cat__age_band or is_female."""
    if match_key(column) == match_key(feature):
        return True
    words, own = words_of(column.rpartition("__")[2]), words_of(feature)
    labels = {words_of(part) for group in found.groups for part in (group.group, *group.group.split(CROSSING))}
    if own and (rest := re.fullmatch(rf"{re.escape(own)}\b ?(.*)", words)):
        return rest[1] in labels | _DERIVED
    named = {label for label in labels - _COMMON_LABELS if len(label) > 2 and not is_non_answer(label)}
    return words.removeprefix("is ") in named
