"""Which candidate to recommend, by the verdict's own limits, and what can be said if there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import ndtri

from .._records.base import Interval
from .._records.evidence import Evaluation
from .._records.search import GroupChange, SearchVerdict
from .._scenario.settings import Scenario, SearchSettings
from .._verdict.figures import GroupQuestions
from .._verdict.rule import judged
from .._wording import counted
from .trials import Measured

_RATE_GAP = 0.02  # between two approval rates that still count as one. Ties in a score can force a wider one
_POWER = 0.8  # the chance with which a gain must be found, to count as one that the rows could have shown
_LIKELY_AUC_GAIN = 0.05  # the most that one model of the same applicants is believed to gain on another
_READ_THE_GROUPS = ("reweight", "correct")  # in training, so another method is preferred in a near tie


class Yardstick:
    """What the search aims at and what it must not cause, as the verdict's rule has them."""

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

    def gain(self, found: Measured) -> GroupChange | None:
        wanted = self.furthest.sensitive, self.furthest.group
        return next((each for each in found.compared if (each.sensitive, each.group) == wanted), None)

    def is_implausible(self, found: Measured) -> bool:
        """Whether a given score ranks so well that its model has probably seen these rows' outcomes."""
        least_gain = -found.loss - found.z * found.facts.auc_error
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
        if found.loss > self.most_loss:
            return f"it loses {found.loss:.4f} of AUC, and search.max_auc_loss is {self.most_loss:g}"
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


@dataclass(frozen=True)
class Conclusion:
    verdict: SearchVerdict
    text: str
    shown: Measured | None = None  # the recommended candidate, or else the most promising
    detectable_gain: float | None = None


def conclude(standard: Standard, tried: Sequence[Measured], *, complete: bool) -> Conclusion:
    """The search's verdict, which is “none” only where a gain that matters is ruled out.

    `tried` has simultaneous intervals. A search that was cut short is not `complete`.
    """
    if found := standard.choose(tried):
        return Conclusion("found", _recommendation(standard, found), found)
    settings, count = standard.settings, counted(len(tried), "candidate")
    if tried and all(each.is_its_baseline for each in tried):
        text = "The search is inconclusive: every candidate scores as the model it came from, so nothing new was tried."
        return Conclusion("inconclusive", text)
    believed = [each for each in tried if not standard.is_implausible(each)]
    # An interval that leaves room for a loss of AUC within the limit is enough.
    accurate = [each for each in believed if each.loss - each.z * each.facts.auc_error <= standard.most_loss]
    if open_cases := [each for each in accurate if standard.may_matter(each)]:
        best = max(open_cases, key=lambda each: each.merit)
        detectable = round(standard.detectable_gain(best), 4)
        text = (
            f"The search is inconclusive. None of {count} is recommended, but a gain of {settings.min_gain:g} in the "
            f"ratio is not ruled out. The most promising is “{best.entry.name}”, and {standard.objection(best)}. "
            f"These rows could have shown a gain of about {detectable:.2g}."
        )
        return Conclusion("inconclusive", text, best, detectable)
    if len(believed) < len(tried):
        return Conclusion("inconclusive", "The search is inconclusive: a challenger's AUC is too high to be believed.")
    if not complete or not tried:
        return Conclusion("inconclusive", f"The search is inconclusive: it stopped early, after {count}.")
    only_scorecards = all(each.entry.candidate.method in ("drop", "reweight") for each in tried)
    if not accurate and standard.scenario.review and only_scorecards:
        text = (
            f"The search is inconclusive: no scorecard came within {settings.max_auc_loss:g} of the score's AUC, so "
            'they say nothing of models like it. Try the methods "retrain" or "correct".'
        )
        return Conclusion("inconclusive", text)
    text = (
        f"No alternative was found among {count}: each loses more than {settings.max_auc_loss:g} of AUC, or is shown "
        f"to raise the lowest ratio by less than {settings.min_gain:g}. That speaks only of what was tried."
    )
    return Conclusion("none", text)


def _recommendation(standard: Standard, found: Measured) -> str:
    before, gain, caveat = standard.current, standard.gain(found), ""
    if found.entry.candidate.method == "retrain" and gain:
        caveat = (
            f" It was judged against the same learner on all columns, trained on the same rows, which has a ratio of "
            f"{gain.before:.2f} and an AUC of {found.facts.baseline_auc:.3f}."
        )
    is_given = found.entry.candidate.method == "score"
    if is_given:
        caveat = " Its scores were given: if its model was trained on these rows, they flatter it."
    where = "On these rows" if is_given else "Out of sample"
    return (
        f"A less discriminatory alternative was found: “{found.entry.name}”. {where} it raises the lowest "
        f"ratio from {before.air:.2f} to {found.air:.2f}, "
        f"with an AUC of {found.facts.auc:.3f} against {before.facts.auc:.3f}.{caveat}"
    )
