"""Findings that a column stands in for a sensitive feature, or that the score reads that feature itself."""

import re
from collections.abc import Iterator

from .._drafting.vocabulary import words_of
from .._report.evidence_record import ColumnEvidence, Disparity, Evaluation
from .._report.record import Finding, RoundResult
from .._scenario.policy import PolicySettings
from .._scenario.settings import Scenario
from .._stats.labels import CROSSING, is_non_answer
from .._tables.names import match_key

_DERIVED = {"", "bin", "binned", "band", "bucket", "group", "flag", "ind", "code", "sq", "squared", "log", "woe"}
_COMMON_LABELS = {"", "yes", "no", "true", "false", "other", "joint", "none", "under", "and over", "everyone else"}


def proxies(name: str, found: Disparity, last: RoundResult | None, policy: PolicySettings) -> Iterator[Finding]:
    flagged = last.tests[name].flagged if last else []
    kept = {action.column for action in last.actions if set(action.flagged) & set(flagged)} if last else set()
    for column, evidence in sorted(found.columns.items(), key=lambda item: -(item[1].auc or 0)):
        measure, value = None, None
        if evidence.proxy:
            by_auc = (evidence.auc_low or 0) >= policy.proxy_auc
            measure, value = ("proxy_auc", evidence.auc) if by_auc else ("power_lost", evidence.power_lost)
            text = f"{column} is a proxy for {name}: {_proxy_reasons(name, evidence, policy)}."
        elif column in kept:
            text = f"{column} is kept, although its coefficient moves when {name} is added to the model."
        else:
            continue
        yield Finding(kind="proxy", sensitive=name, column=column, text=text, value=value, measure=measure)


def _proxy_reasons(name: str, evidence: ColumnEvidence, policy: PolicySettings) -> str:
    reasons = []
    if (evidence.auc_low or 0) >= policy.proxy_auc:
        reasons.append(f"it alone tells “{evidence.group}” from the rest with an AUC of {evidence.auc:.2f}")
    if (evidence.power_lost or 0) >= policy.power_lost:
        reasons.append(f"it loses {evidence.power_lost:.0%} of its predictive power once {name} is known")
    return ", and ".join(reasons)


def unsure_columns(found: Disparity, policy: PolicySettings) -> list[str]:
    """The columns whose strength as a proxy reaches the limit, while its lower bound does not."""
    return [name for name, each in found.columns.items() if not each.proxy and (each.auc or 0) >= policy.proxy_auc]


def direct_use(final: Evaluation, scenario: Scenario) -> Iterator[Finding]:
    """Findings that a reviewed score reads a sensitive column, by its contributions or by review.reads."""
    sources = dict.fromkeys(final.traits.contributions if final.traits else [], "its contributions include")
    sources |= dict.fromkeys(scenario.review.reads if scenario.review else [], "it reads")
    for name, found in final.sensitive.items():
        stating = scenario.data.columns_stating(name)
        for column, how in sources.items():
            if match_key(column) in map(match_key, stating) or _encodes(column, name, found):
                text = f"The score uses {name} itself: {how} {column}."
                yield Finding(kind="proxy", sensitive=name, column=column, text=text)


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
