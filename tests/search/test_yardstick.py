"""The search aims at the groups that the policy minds, by the verdict's own rule."""

import numpy as np
import pytest

from bench.alternatives import COLUMNS, planted
from fairfhe import actors
from fairfhe._records.base import Interval
from fairfhe._records.report import Report
from fairfhe._records.search import GroupChange
from fairfhe._search.judging import Yardstick


def reviewed(frame, score, sensitive, **settings):
    options = {"target": "repaid", "favourable": "high", "approval_rate": 0.5, "features": COLUMNS}
    return Report.model_validate(actors.review(score, frame, sensitive=sensitive, settings=settings, **options).report)


def test_the_search_does_not_aim_at_a_group_that_is_only_behind_joint_files():
    frame = planted(6000, 0, proxy=True).assign(sex=np.resize(["Joint", "Joint", "Male"], 6000))
    score = frame.income - 0.5 * frame.zone - (frame.sex == "Male")
    report = reviewed(frame, score, ["group", "sex"], search={}, parity={"reference": {"sex": "Joint"}})
    ratios = {row.group: row for row in report.figures if row.measure == "air" and row.is_overall}
    assert ratios["Male"].status == "noted"
    assert ratios["Male"].value < ratios["b"].value
    assert report.search.current.air == pytest.approx(ratios["b"].value, abs=0.002)


@pytest.mark.parametrize(
    ("group", "after", "policy", "fails"),
    [
        ("b", 1.3, {}, True),
        ("b", 1.2, {}, False),
        ("b", 1.2, {"air": [0.9, 0.8]}, True),
        ("b", 1.3, {"against_reference": False}, False),
        ("Joint", 1.3, {}, False),
    ],
)
def test_a_candidate_may_not_lift_a_group_until_the_reference_fails(group, after, policy, fails):
    frame = planted(600, 0, proxy=False).replace({"group": {"b": group}})
    report = reviewed(frame, frame.income - frame.debt, "group", policy=policy)
    figures = {"before": 1, "after": after, "change": Interval(0.3, 0.1, 0.5), "more_approved": 9}
    change = GroupChange(sensitive="group", group=group, reference=False, rows=200, **figures)
    assert Yardstick(report.final, report.scenario).fails_the_reference(change) == fails
