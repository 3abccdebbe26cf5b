"""The rule that gives a figure its status."""

import pytest

from fairfhe._records.base import Interval
from fairfhe._verdict.rule import Question, judged, verdict_of


def odds(figure, p, **others):
    asked = {"sensitive": "race", "measure": "adjusted_odds_ratio", "limit": (0.8, 0.64), "adverse": "low"}
    return Question(figure=figure and Interval(*figure), p=p, **(asked | others))


@pytest.mark.parametrize(
    ("question", "status", "verdict"),
    [
        (odds((0.7, 0.55, 0.9), 0.004), "beyond", "fails"),
        (odds((0.7, 0.45, 1.1), 0.12), "open", "inconclusive"),
        (odds((0.85, 0.7, 0.98), 0.03), "within", "meets"),
        (odds((0.8, 0.64, 1.0), 0.05), "within", "meets"),
        (odds((0.85, 0.6, 1.2), 0.4), "open", "inconclusive"),
        (odds((0.85, 0.7, 0.98), 0.03, limit=0.8), "open", "inconclusive"),
        (odds(None, None), "open", "inconclusive"),
        (odds((0.7, 0.45, 1.1), 0.12, excused="small"), "noted", "meets"),
        (odds((0.3, 0.15, 0.6), 0.001, excused="small"), "beyond", "fails"),
        (odds((0.3, 0.15, 0.6), 0.001, excused="favoured"), "noted", "meets"),
        (odds((0.3, 0.15, 0.6), 0.001, excused="unnamed", cannot_fail="unnamed"), "open", "inconclusive"),
        (odds((0.7, 0.55, 0.9), 0.004, second=Interval(0.9, 0.8, 1.0)), "open", "inconclusive"),
    ],
)
def test_a_figures_status_gives_the_verdict(question, status, verdict):
    figures = judged([question])
    assert ([each.status for each in figures], verdict_of(figures, [])) == ([status], verdict)


def test_a_family_shares_one_chance_of_five_per_cent():
    low, even = odds((0.7, 0.5, 0.97), 0.03, family="odds"), odds((1.0, 0.9, 1.1), 1.0, family="odds")
    assert [each.status for each in judged([low])] == ["beyond"]
    assert [each.status for each in judged([low, even])] == ["open", "within"]
