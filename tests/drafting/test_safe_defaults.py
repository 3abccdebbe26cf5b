"""A drafted review hides no gap: not by its controls, its filters, its groups or its reference."""

import json

import numpy as np
import pandas as pd
import pytest
import tomli

from fairfhe._drafting.controls import is_fact, is_lenders_choice
from fairfhe._tables.files import from_frame
from tests.support.commands import fairfhe, sets
from tests.support.drafts import draft
from tests.support.parties import join, task_from_settings

ROWS = 6000
ROW = np.arange(ROWS)
RNG = np.random.default_rng(0)
BLACK = ROW % 5 == 0
PEOPLE = pd.DataFrame({"race": np.where(BLACK, "Black", "White"), "fico": RNG.integers(580, 820, ROWS)})
APPROVED = RNG.random(ROWS) < 0.75


def drafted(frame, score):
    return tomli.loads(draft(from_frame(frame), score=score))


def reviewed(frame, score):
    return join(task_from_settings(drafted(frame, score) | {"crypto": {"backend": "clear"}}, from_frame(frame)))


def beyond(report, measure):
    figures = [each for each in report["figures"] if (each["measure"], each["status"]) == (measure, "beyond")]
    return {(each["group"], each["against"]): each["value"] for each in figures if not each.get("segment")}


@pytest.mark.parametrize(
    "name", ["FICO", "credit_score", "VantageScore", "fico_tier", "ltv_tier", "dti", "loan_amount", "months", "assets"]
)
def test_a_fact_of_the_application(name):
    assert (is_fact(name), is_lenders_choice(name)) == (True, False)


@pytest.mark.parametrize(
    "name",
    [
        *("risk_tier", "sub_grade", "credit_tier", "internal_credit_score", "custom_score", "income_score"),
        *("RiskRating", "pricing_class", "exception_amount", "channel", "loan_officer_id", "sales_rep", "merchant"),
    ],
)
def test_a_choice_of_the_lender(name):
    assert (is_fact(name), is_lenders_choice(name)) == (False, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["risk_tier", "broker"])
def test_a_mark_up_through_the_lenders_choice_fails(name):
    rng = np.random.default_rng(1)
    is_dear = rng.random(ROWS) < np.where(BLACK, 0.65, 0.25)
    level = [f"L{each}" for each in 3 * is_dear + ROW % 3]
    frame = PEOPLE.assign(**{name: level}, apr=14 - PEOPLE.fico / 100 + is_dear + rng.normal(0, 0.5, ROWS))
    parity = drafted(frame, "apr")["parity"]
    assert (parity["given"], parity["explain"]) == (["fico"], [name])
    assert beyond(reviewed(frame, "apr"), "adjusted_gap") == {("Black", "White"): pytest.approx(0.4, abs=0.06)}


@pytest.mark.parametrize(("name", "has_caveat"), [("fico", False), ("internal_score", True), ("income", True)])
def test_the_cover_says_if_no_control_is_a_credit_score(name, has_caveat):
    settings = drafted(PEOPLE.rename(columns={"fico": name}).assign(approved=APPROVED * 1), "approved")
    assert ("No control is a credit score" in str(settings.get("report"))) == has_caveat


def test_a_group_that_is_led_to_withdraw_fails():
    withdraws = np.random.default_rng(1).random(ROWS) < np.where(BLACK, 0.4, 0.1)
    frame = PEOPLE.assign(decision=np.select([withdraws, APPROVED], ["Withdrawn", "Approved"], "Denied"))
    rates = (frame.decision == "Approved").groupby(frame.race).mean()
    assert "only" not in drafted(frame, "decision")["data"]
    ratio = pytest.approx(rates.Black / rates.White, abs=2e-3)
    assert beyond(reviewed(frame, "decision"), "air_of_applications") == {("Black", "White"): ratio}


@pytest.mark.slow
def test_a_group_of_29_keeps_its_name_and_fails_on_split_data(tmp_path):
    frame = PEOPLE.assign(id=ROW + 9000, race=PEOPLE.race.mask(ROW < 29, "Few"), approved=(APPROVED & (ROW >= 29)) * 1)
    frame[["id", "race"]].to_csv(tmp_path / "comp.csv", index=False)
    frame.drop(columns="race").to_csv(tmp_path / "ml.csv", index=False)
    done = fairfhe(*["init", "comp.csv", "--ml-data", "ml.csv", "--score", "approved", "--out", "s.toml"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    fairfhe("run", "s.toml", "--out", "out", *sets("crypto.backend=clear"), cwd=tmp_path)
    assert ("Few", "White") in beyond(json.loads((tmp_path / "out/report.json").read_text()), "air")


def test_shares_take_in_the_races_whose_names_say_little():
    names = ["p_white", "p_black", "p_native", "p_multiple"]
    shares = pd.DataFrame(np.random.default_rng(1).dirichlet([4, 2, 0.1, 0.2], ROWS).round(4), columns=names)
    frame = shares.assign(p_prepay=0.02 * PEOPLE.fico / 820, approved=APPROVED * 1)
    data = drafted(frame, "approved")["data"]
    assert (data["shares"], data["sensitive"], data["features"]) == ({"race": names}, ["race"], ["p_prepay"])


def register(**columns):
    """An HMDA file in which 60 % of non-Hispanic White applicants are approved, and 46 % of the others."""
    kind = np.array(["white"] * 9 + ["hispanic"] * 7 + ["black"] * 4)[ROW % 20]
    approved = np.where(kind == "white", 60, 46) > ROW // 20 % 100
    frame = pd.DataFrame(
        {
            "action_taken": np.where(approved, 1, 3),
            "applicant_race_1": np.where(kind == "black", 3, 5),
            "applicant_ethnicity_1": np.where(kind == "hispanic", 1, 2),
            "loan_purpose": np.random.default_rng(1).choice([1, 31, 32], ROWS),
        }
    )
    return frame.assign(**columns)


def test_the_reference_of_hmda_is_non_hispanic_white():
    ratio, reference = pytest.approx(46 / 60, abs=1e-3), "Non-Hispanic White"
    assert beyond(reviewed(register(), "action_taken"), "air") == {
        ("Black or African American", reference): ratio,
        ("Hispanic or Latino", reference): ratio,
    }


@pytest.mark.parametrize("has_ethnicity", [True, False])
def test_the_cover_says_if_white_takes_in_hispanic_applicants(has_ethnicity):
    frame = register() if has_ethnicity else register().drop(columns="applicant_ethnicity_1")
    assert ("Hispanic" in str(drafted(frame, "action_taken")["report"])) != has_ethnicity


def test_hmda_filters_only_what_is_no_application_and_by_its_labels():
    frame = register()
    frame.loc[:499, "action_taken"] = 4 + ROW[:500] // 100
    data = drafted(frame, "action_taken")["data"]
    kept = [code for label in data["only"]["action_taken"] for code in data["merge"]["action_taken"][label]]
    assert kept == ["1", "3", "4", "5"]
    assert data["merge"]["loan_purpose"]["Cash-out refinancing"] == ["32"]
    report = reviewed(frame, "action_taken")
    assert report["rows"]["used"] == ROWS - 500
    applied = frame[frame.action_taken < 6]
    rates = (applied.action_taken == 1).groupby([applied.applicant_race_1, applied.applicant_ethnicity_1]).mean()
    ratio = beyond(report, "air_of_applications")["Black or African American", "Non-Hispanic White"]
    assert ratio == pytest.approx(rates[3, 2] / rates[5, 2], abs=2e-3)
