"""Which candidate to recommend, by the verdict's own limits, and what can be said if there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import ndtri

from .._records.base import Interval
from .._records.evidence import Evaluation
from .._records.search import GroupChange
from .._scenario.settings import Scenario, SearchSettings
from .._verdict.figures import GroupQuestions
from .._verdict.rule import judged
from .trials import Measured

# What the search aims at and what it must not cause, as the verdict's rule has them.


class Yardstick:
    def __init__(self, final: Evaluation, scenario: Scenario) -> None:
        self._limit = scenario.policy.air
        asked = [
            question
            for name, found in final.sensitive.items()
            for question in GroupQuestions(name, found, scenario).overall()
        ]
        failing = {(each.sensitive, each.group) for each in judged(asked) if each.status == "beyond"}
        # The features and groups whose shortfall the policy does not mind, such as one behind the elderly.
        self.excused = frozenset(
            {(each.sensitive, each.group) for each in asked if each.excused and not each.is_mirror} - failing
        )
        self._of_reference = {(each.sensitive, each.against): each for each in asked if each.is_mirror}

    def fails_the_reference(self, group: GroupChange) -> bool:
        """Whether the reference would have a finding against the group, were the candidate's ratio certain."""
        asked = self._of_reference.get((group.sensitive, group.group))
        if asked is None or not group.after:
            return False
        ratio = Interval(group.after, group.after, group.after).reciprocal
        certain = replace(asked, measure="air", figure=ratio, second=None, p=0.0, limit=self._limit, adverse="low")
        return any(each.status == "beyond" for each in judged([replace(certain, cannot_fail=None)]))


# Which candidate to recommend, and what can be said if there is none.

_RATE_GAP = 0.02  # between two approval rates that still count as one. Ties in a score can force a wider one
_POWER = 0.8  # the chance with which a gain must be found, to count as one that the rows could have shown
_LIKELY_AUC_GAIN = 0.05  # the most that one model of the same applicants is believed to gain on another
_READ_THE_GROUPS = ("reweight", "correct")  # in training, so another method is preferred in a near tie


@dataclass(frozen=True)
class Standard:
    """What the current model sets."""

    current: Measured
    furthest: GroupChange  # the group with the lowest ratio
    scenario: Scenario
    yardstick: Yardstick

    @property
    def settings(self) -> SearchSettings:
        assert self.scenario.search is not None
        return self.scenario.search

    @property
    def most_loss(self) -> float:
        return self.settings.max_auc_loss

    def loss(self, found: Measured) -> float:
        return found.facts.baseline_auc - found.facts.auc

    def gain(self, found: Measured) -> GroupChange | None:
        return found.change_of(self.furthest.sensitive, self.furthest.group)

    def is_implausible(self, found: Measured) -> bool:
        """Whether a given score ranks so well that its model has probably seen these rows' outcomes."""
        least_gain = -self.loss(found) - found.z * found.facts.auc_error
        believed = min(_LIKELY_AUC_GAIN, (1 - found.facts.baseline_auc) / 2)  # near 1 there is less to gain
        return found.entry.candidate.method == "score" and least_gain > believed

    def objection(self, found: Measured) -> str | None:
        """Why it is no better alternative, if it is none."""
        gain, name = self.gain(found), f"{self.furthest.sensitive} “{self.furthest.group}”"
        if self.is_implausible(found):
            return (
                f"its AUC of {found.facts.auc:.3f} against {found.facts.baseline_auc:.3f} is implausible, as if its "
                "model had been trained on these rows. Give search.scores for rows that the model has not seen"
            )
        if self._ties(found):
            return "its scores tie too often to approve the same share of applicants"
        if self.loss(found) > self.most_loss:
            return f"it loses {self.loss(found):.4f} of AUC, and search.max_auc_loss is {self.most_loss:g}"
        if gain is None:
            return f"there are too few rows of {name}"
        if found.merit <= self.current.merit or gain.change.value <= 0:
            return "it does not raise the lowest ratio"
        if gain.change.low <= 0:
            return f"its gain for {name} may be chance"
        if not self.may_matter(found):
            return f"its gain for {name} is under search.min_gain"
        for group in found.compared:
            if group.change.high < 0 and group.after < 1:
                return f"it leaves {group.sensitive} “{group.group}” worse off"
            if group.change.low > 0 and self.yardstick.fails_the_reference(group):
                return f"it lifts {group.sensitive} “{group.group}” so far that the reference falls short"
        return None

    def _ties(self, found: Measured) -> bool:
        return abs(found.facts.approval_rate - self.current.facts.approval_rate) > _RATE_GAP

    def may_be_accurate(self, found: Measured) -> bool:
        """Whether its interval leaves room for a loss of AUC within the limit."""
        return self.loss(found) - found.z * found.facts.auc_error <= self.most_loss

    def may_matter(self, found: Measured) -> bool:
        """Whether its interval leaves room for a gain of search.min_gain. Nothing is gained beyond parity."""
        gain = self.gain(found)
        if 1 - self.furthest.before < self.settings.min_gain:
            return False
        return gain is None or self._ties(found) or gain.change.high >= self.settings.min_gain

    def detectable_gain(self, found: Measured) -> float:
        """The least true gain that would have been found four times in five."""
        gain = self.gain(found)
        return 1.0 if gain is None else (gain.change.high - gain.change.value) * (1 + float(ndtri(_POWER)) / found.z)

    def choose(self, tried: Sequence[Measured]) -> Measured | None:
        """The highest ratio among those with no objection. A near tie goes to the simplest."""
        if not (fit := [each for each in tried if not self.objection(each)]):
            return None
        best = max(fit, key=lambda each: each.merit)
        gain = self.gain(best)
        assert gain is not None
        half_an_error = (gain.change.value - gain.change.low) / (2 * best.z)
        return min((each for each in fit if each.merit >= best.merit - half_an_error), key=_complexity)


def _complexity(found: Measured) -> tuple[bool, int, float]:
    candidate = found.entry.candidate
    return candidate.method in _READ_THE_GROUPS, len(candidate.dropped), -found.merit


def frontier(tried: Sequence[Measured], current: Measured) -> list[Measured]:
    """The candidates that nothing else matches in both AUC and ratio, from the highest AUC down."""
    found, highest = [], -1.0
    for each in sorted([current, *tried], key=lambda each: (-each.facts.auc, -each.merit)):
        if each.merit > highest:
            found.append(each)
            highest = each.merit
    return [each for each in found if each is not current]
