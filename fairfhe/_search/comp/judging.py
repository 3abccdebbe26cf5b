"""Which candidate to put to the test, and whether it passes."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..._report.search_record import GroupChange
from ..._scenario.settings import Scenario
from .paired import Measured, Z

_RATE_GAP = 0.02  # between two approval rates that still count as one. Ties in a score can force a wider one


@dataclass(frozen=True)
class Standard:
    """What the current model sets, on the rows of one stage."""

    current: Measured
    furthest: GroupChange  # the group with the lowest ratio in the choosing rows
    scenario: Scenario

    @property
    def most_loss(self) -> float:
        assert self.scenario.search is not None
        return self.scenario.search.max_auc_loss

    def loss(self, found: Measured) -> float:
        return self.current.facts.auc - found.facts.auc

    def gain(self, found: Measured) -> GroupChange | None:
        return found.change_of(self.furthest.sensitive, self.furthest.group)

    def objection(self, found: Measured, *, must_be_sure: bool) -> str | None:
        """Why it is no better alternative, if it is none."""
        gain, name = self.gain(found), f"{self.furthest.sensitive} “{self.furthest.group}”"
        if abs(found.facts.approval_rate - self.current.facts.approval_rate) > _RATE_GAP:
            return "its scores tie too often to approve the same share of applicants"
        if self.loss(found) > self.most_loss:
            return f"it loses {self.loss(found):.4f} of AUC, and search.max_auc_loss is {self.most_loss:g}"
        if gain is None:
            return f"there are too few rows of {name}"
        if found.merit <= self.current.merit or gain.change.value <= 0:
            return "it does not raise the lowest ratio"
        if must_be_sure and gain.change.low <= 0:
            return f"its gain for {name} may be chance"
        for group in found.compared:
            if group.change.high < 0 and group.after < 1:
                return f"it leaves {group.sensitive} “{group.group}” worse off"
            if group.change.low > 0 and group.after > 1 / self.scenario.policy.air:
                return f"it lifts {group.sensitive} “{group.group}” so far that the reference falls short"
        return None

    def choose(self, tried: Sequence[Measured]) -> Measured | None:
        """The highest ratio. Those that are likely to pass the test come first, and a near tie goes to the simplest."""
        fit = [each for each in tried if not self.objection(each, must_be_sure=False)]
        fit = [each for each in fit if not self.objection(each, must_be_sure=True)] or fit
        fit = [each for each in fit if self.loss(each) + Z * each.facts.auc_error <= self.most_loss] or sorted(
            fit, key=self.loss
        )[:1]
        if not fit:
            return None
        best = max(fit, key=lambda each: each.merit)
        gain = self.gain(best)
        assert gain is not None
        near = [each for each in fit if each.merit >= best.merit - (gain.change.value - gain.change.low) / (2 * Z)]
        return min(
            near,
            key=lambda each: (
                each.entry.candidate.method == "reweight",
                len(each.entry.candidate.dropped),
                -each.merit,
            ),
        )


def frontier(tried: Sequence[Measured], current: Measured) -> list[Measured]:
    """The candidates that nothing else matches in both AUC and ratio, from the highest AUC down."""
    found, highest = [], -1.0
    for each in sorted([current, *tried], key=lambda each: (-each.facts.auc, -each.merit)):
        if each.merit > highest:
            found.append(each)
            highest = each.merit
    return [each for each in found if each is not current]
