"""An event's figures in its own terms. It is examined as a denial is, so they restate those that may be shown."""

from collections.abc import Sequence

from .._records.base import Interval
from .._records.evidence import Disparity, Evaluation, Group, Segment
from .._records.figures import raw_odds_ratio
from .._scenario.settings import Scenario

_PLACES = 6


def with_event_figures(review: Evaluation, scenario: Scenario) -> Evaluation:
    def restated(found: Disparity) -> Disparity:
        segments = {
            column: {level: Segment(groups=_restated(each.groups, is_raw=True)) for level, each in levels.items()}
            for column, levels in found.segments.items()
        }
        groups = _restated(
            found.groups, is_raw=not (scenario.parity.held_equal or found.probabilistic or found.randomised)
        )
        return found.model_copy(update={"groups": groups} | ({"segments": segments} if segments else {}))

    return review.model_copy(update={"sensitive": {name: restated(each) for name, each in review.sensitive.items()}})


def _restated(groups: Sequence[Group], *, is_raw: bool) -> list[Group]:
    """`is_raw` says that two rates may give the odds ratio, where no regression has."""
    reference = next((group for group in groups if group.reference), None)

    def restated(group: Group) -> Group:
        rate, odds = group.approval_rate, group.adjusted_odds_ratio
        is_compared = group.has_enough_rows and not (group.reference or "comparison" in group.withheld)
        if is_raw and is_compared and reference and not odds:
            odds = raw_odds_ratio(group, reference)
        figures = {
            "event_rate": rate and Interval(1 - rate.value, 1 - rate.high, 1 - rate.low).rounded(_PLACES),
            "event_odds_ratio": odds.reciprocal.rounded(_PLACES) if odds and odds.low > 0 else None,
            "excess_events": group.excess_denials,
        }
        return group.model_copy(update=figures)

    return list(map(restated, groups))
