"""A gap that a fault in the rows could have made is open. One that the fault could not have made still fails."""

import numpy as np
import pandas as pd
import pytest

from tests.support.parties import reviewed, unheld
from tests.support.tables import decisions


def standing(report, measure):
    (row,) = (each for each in report["figures"] if (each["measure"], each["group"]) == (measure, "Black"))
    return report["verdict"], row["status"], row["reason"]


def applications(black_approved):
    frame = decisions("race", ("White", 2100, 1470), ("Black", 900, black_approved))
    return frame.assign(application=[f"A{number}" for number in range(len(frame))])


def loans(mark_up):
    rng = np.random.default_rng(0)
    black, fico = rng.random(4000) < 0.25, rng.normal(700, 50, 4000).round()
    apr = 7 - 0.02 * (fico - 700) + mark_up * black + rng.normal(0, 0.2, 4000)
    return pd.DataFrame({"race": np.where(black, "Black", "White"), "fico": fico, "apr": apr})


PRICE = {"parity": {"favourable": "low", "given": "fico"}, "pricing": {"unit": "percent"}}


def test_repeated_denials_make_no_finding():
    frame = applications(540)  # a ratio of 0.86, which the repeats take to 0.76
    report = reviewed(frame.loc[frame.index.repeat(3 - 2 * frame.approved)], "approved", data={"id": "application"})
    assert standing(report, "air") == ("inconclusive", "open", "repeated rows")
    assert "Repeated rows could explain a gap." in report["verdict_reason"]


@pytest.mark.parametrize(
    ("approved", "expected"), [(400, ("fails", "beyond", None)), (502, ("inconclusive", "open", "repeated rows"))]
)
def test_a_few_repeats_open_only_a_ratio_that_they_could_explain(approved, expected):
    frame = applications(approved)
    report = reviewed(pd.concat([frame, frame[:10]]), "approved", data={"id": "application"})
    assert (standing(report, "air"), unheld(report)) == (expected, {"coverage"})


def test_a_few_repeats_do_not_explain_a_mark_up():
    frame = loans(0.3).assign(loan=[f"L{number}" for number in range(4000)])
    report = reviewed(pd.concat([frame, frame[:10]]), "apr", data={"id": "loan"}, **PRICE)
    assert (standing(report, "adjusted_gap"), unheld(report)) == (("fails", "beyond", None), {"coverage"})


def test_rates_that_are_partly_fractions_make_no_finding(review):
    frame = loans(0)
    slipped = np.random.default_rng(1).random(4000) < np.where(frame.race == "White", 0.06, 0.01)
    report = review(frame.assign(apr=frame.apr.mask(slipped, frame.apr / 100)), "apr", **PRICE)
    assert standing(report, "adjusted_gap") == ("inconclusive", "open", "mixed units")
    assert "mixed units in the score" in report["verdict_reason"]


def test_lost_rows_leave_a_clear_failure_standing(review):
    report = review(decisions("race", ("White", 2100, 1470), ("Black", 900, 400), (None, 900, 500)), "approved")
    assert (standing(report, "air"), unheld(report)) == (("fails", "beyond", None), {"coverage"})
