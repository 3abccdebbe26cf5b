"""What the search aims at and what it must not cause, as the verdict's rule has them."""

from dataclasses import replace

from ..._report.base import Interval
from ..._report.evidence_record import Evaluation
from ..._report.search_record import GroupChange
from ..._scenario.settings import Scenario
from ..._verdict.groups import GroupQuestions
from ..._verdict.rule import judged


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
