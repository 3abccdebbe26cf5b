"""Tables on which a disparity could pass unseen. Each gives its right figure, and the check that it breaks."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairfhe import InputError
from tests.support.parties import audit, group_of, reviewed, split_audit, unheld
from tests.support.tables import counted, decisions

RATE = {"unit": "percent"}


def scored(rows=2000):
    rng = np.random.default_rng(0)
    black = rng.random(rows) < 0.3
    frame = pd.DataFrame({"race": np.where(black, "Black", "White"), "income": rng.normal(-0.3 * black)})
    frame["util"] = rng.normal(0.8 * black)
    return rng, frame.assign(p=expit(1 + 0.8 * frame.income - 0.9 * frame.util)), black


def with_shap(frame):
    return frame.assign(shap_income=0.8 * frame.income, shap_util=-0.9 * frame.util)


def fico_of(frame):
    return (700 + 45 * (0.8 * frame.income - 0.9 * frame.util)).clip(300, 850).round()


def behind(report):
    return [finding["group"] for finding in report["findings"] if finding["kind"] == "disparity"]


def left_open(report):
    return [(each["group"], each["measure"], each["reason"]) for each in report["figures"] if each["status"] == "open"]


def texts(report):
    return " ".join(finding["text"] for finding in report["findings"])


def test_a_fair_decision_meets_the_policy(review):
    report = review(decisions("race", ("White", 3000, 1800), ("Black", 1000, 590)), "approved")
    assert (report["verdict"], report["findings"], report["doubts"]) == ("meets", [], [])
    assert [check["name"] for check in report["checks"]] == ["coverage", "groups", "cut_off", "values", "direction"]


def test_an_interval_that_spans_the_limit_is_inconclusive_and_no_finding(review):
    report = review(decisions("race", ("White", 3000, 1800), ("Black", 100, 52)), "approved")
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])
    assert "race “Black”" in report["doubts"][0]


@pytest.mark.parametrize("label", ["No co-applicant", "Declined", "Prefer not to say", "Keine Angabe"])
def test_a_non_answer_hides_nothing_as_the_largest_group(review, label):
    report = review(decisions("race", (label, 2000, 1400), ("White", 1500, 1200), ("Black", 1000, 600)), "approved")
    assert (report["verdict"], behind(report)) == ("fails", ["Black"])
    assert "0.75 times as often as “White”" in texts(report)


def test_a_stated_reference_is_the_only_one():
    frame = decisions("race", ("Asian", 2000, 1400), ("White", 1500, 1200), ("Black", 1000, 600))
    assert behind(reviewed(frame, "approved", parity={"reference": {"race": "Asian"}})) == []


def test_rows_that_only_ml_holds_count(tmp_path):
    blocks = [("White", 1, 1, 1500), ("White", 0, 1, 50), ("White", 0, 0, 450)]
    blocks += [("Black", 1, 1, 450), ("Black", 0, 1, 55), ("Black", 0, 0, 495)]
    frame = counted(["race", "approved", "known"], *blocks).rename_axis("id")
    frame.loc[frame.known == 1, ["race"]].to_csv(tmp_path / "comp.csv")
    frame[["approved", "income"]].to_csv(tmp_path / "ml.csv")
    data = {"target": None, "features": None, "sensitive": "race"}
    report = split_audit(tmp_path, data=data, review={"score": "approved"}, policy={"smd": 0.5})
    assert (report["verdict"], report["left_out"]["only_at_ml"]) == ("inconclusive", 945)
    assert "coverage" in unheld(report)
    assert "32% of the eligible rows" in texts(report)
    assert "90% of denied, against 0% of approved" in texts(report)


@pytest.mark.parametrize("on_missing", ["drop", "level"])
def test_a_few_lost_denials_that_could_hide_a_small_groups_ratio_count(review, on_missing):
    frame = decisions("race", ("White", 19400, 15520), ("Black", 400, 290), (None, 200, 0))
    report = review(frame, "approved", data={"on_missing": on_missing})
    assert (report["verdict"], unheld(report)) == ("inconclusive", {"coverage"})
    assert "“Black”" in texts(report)


def test_a_review_keeps_the_rows_of_a_third_label(review):
    blocks = []
    for race, high, low, declined in (("White", 1600, 100, 300), ("Black", 500, 55, 445)):
        blocks += [(race, 700, "Paid", high - 50), (race, 700, "Charged off", 50)]
        blocks += [(race, 640, "Paid", low - 20), (race, 640, "Charged off", 20), (race, 600, "Declined", declined)]
    data = {"target": "status", "positive": "Paid", "negative": "Charged off"}
    report = review(counted(["race", "fico", "status"], *blocks), "fico", data=data, parity={"cut_off": 660})
    black = group_of(report, "Black")
    assert (report["verdict"], black["adverse_impact_ratio"]) == ("fails", 0.625)
    assert "false_denial_rate" not in black  # most of the denied have no outcome


def test_a_missing_control_loses_no_row_from_the_ratio(review):
    blocks = [("White", 1, 1, 420), ("White", 1, 0, 80), ("White", 0, 1, 500)]
    blocks += [("Black", 1, 1, 390), ("Black", 0, 1, 530), ("Black", 0, 0, 80)]
    frame = counted(["race", "approved", "known"], *blocks)
    frame["income"] = frame.income.where(frame.pop("known") == 1)
    report = review(frame, "approved", parity={"given": "income"})
    assert report["verdict"] == "fails"
    assert "“Black” are approved 0.78 times as often as “White”" in texts(report)


@pytest.mark.parametrize(
    ("policy", "verdict"), [({}, "fails"), ({"adjusted_gap": 0.05}, "fails"), ({"adjusted_gap": 0.3}, "meets")]
)
def test_a_mark_up_is_raised_unless_the_policy_allows_it(review, policy, verdict):
    rng, frame, black = scored(4000)
    frame = frame[["race"]].assign(fico=rng.normal(700, 50, 4000).round())
    frame["apr"] = 9 - 0.03 * (frame.fico - 700) + 0.2 * black + rng.normal(0, 0.1, 4000)
    report = review(frame, "apr", parity={"favourable": "low", "given": "fico"}, pricing=RATE, policy=policy)
    raised = [(each["kind"], each["group"]) for each in report["findings"]]
    assert (report["verdict"], raised) == (verdict, [] if verdict == "meets" else [("adjusted", "Black")])
    assert group_of(report, "Black")["adjusted_gap"] == pytest.approx(0.2, abs=0.01)


def test_a_few_whole_numbers_are_groups(review):
    report = review(decisions("race", (5, 2000, 1400), (2, 400, 360), (3, 400, 180)), "approved")
    assert (report["verdict"], group_of(report, "3")["adverse_impact_ratio"]) == ("fails", 0.6429)


def test_a_number_cut_at_its_median_earns_no_pass():
    frame = decisions("race", ("White", 4000, 2400)).assign(race=np.arange(4000) % 97)
    assert unheld(reviewed(frame, "approved")) == {"groups"}
    assert reviewed(frame, "approved", parity={"cuts": {"race": 50}})["verdict"] == "meets"


def shares_and_members(rows):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([0.9, 0.4, 0.3], rows)
    black = (rng.random((rows, 1)) > shares.cumsum(axis=1)).sum(axis=1) == 1
    return rng, pd.DataFrame(shares, columns=["white", "black", "hispanic"]), black


def test_a_constant_share_leaves_the_others_their_ratio_by_regression(review):
    rng, shares, black = shares_and_members(4000)
    frame = (0.98 * shares).assign(multi=0.02, approved=(rng.random(4000) < np.where(black, 0.48, 0.75)) * 1)
    report = review(frame, "approved", data={"shares": {"race": [*shares, "multi"]}})
    assert (report["verdict"], left_open(report)) == ("inconclusive", [("black", "air", "shares")])
    assert group_of(report, "black")["adverse_impact_ratio_linear"] == pytest.approx(0.63, abs=0.02)


def test_shares_with_no_cut_off_are_judged_by_regression(review):
    rng, shares, black = shares_and_members(8000)
    report = review(shares.assign(score=rng.normal(-0.5 * black)), "score", data={"shares": {"race": list(shares)}})
    found = group_of(report, "black")
    assert found["smd_linear_low"] < -0.49 < found["smd_linear_high"] < -0.3 < found["smd"]
    assert ("black", "smd", "shares") in left_open(report)


def test_shares_fail_a_lender_when_both_estimates_are_beyond_the_limit(review):
    rng, shares, black = shares_and_members(4000)
    frame = shares.assign(approved=(rng.random(4000) < np.where(black, 0.2, 0.75)) * 1)
    report = review(frame, "approved", data={"shares": {"race": list(shares)}})
    assert (report["verdict"], behind(report)) == ("fails", ["black"])


def test_a_few_rows_with_no_shares_are_unknown(review):
    rng, shares, _ = shares_and_members(2000)
    shares[:12] = np.nan
    data = {"shares": {"race": list(shares)}, "on_missing": "level"}
    report = review(shares.assign(approved=rng.integers(0, 2, 2000)), "approved", data=data)
    assert (report["rows"]["used"], group_of(report, "missing")["rows"]) == (2000, 12)
    assert group_of(report, "black")["adverse_impact_ratio_linear"] == pytest.approx(1, abs=0.2)


def test_a_code_in_the_score_is_named(review):
    rng, frame, black = scored()
    frame = frame.drop(columns="p").assign(
        fico=fico_of(frame).mask(rng.random(2000) < np.where(black, 0.3, 0.03), 8888)
    )
    report = review(frame, "fico", parity={"cut_off": 660})
    assert "values" in unheld(report)
    assert "fico seems to hold a code" in texts(report)
    declared = review(frame, "fico", parity={"cut_off": 660}, data={"codes": {"fico": [8888]}})
    assert "values" not in unheld(declared)
    assert group_of(declared, "Black")["adverse_impact_ratio"] == pytest.approx(0.63, abs=0.03)


@pytest.mark.slow
def test_a_code_or_an_id_among_the_controls_is_named(review):
    rng, frame, _ = scored()
    fico, coded = fico_of(frame), rng.random(2000) < 0.1
    apr = 6 + 0.005 * (700 - fico.mask(coded, 650)) + rng.normal(0, 0.1, 2000)
    frame = frame[["race"]].assign(fico=fico.mask(coded, 8888), officer_id=rng.integers(1, 9, 2000), apr=apr)
    parity = {"favourable": "low", "given": ["fico", "officer_id"]}
    named = [
        each["column"] for each in review(frame, "apr", parity=parity)["findings"] if each.get("check") == "values"
    ]
    assert named == ["fico", "officer_id"]
    data = {"codes": {"fico": [8888]}, "categorical": "officer_id"}
    declared = review(frame, "apr", parity=parity, pricing=RATE, data=data)
    assert (unheld(declared), group_of(declared, "Black")["adjusted_gap"]) == (set(), pytest.approx(0, abs=0.02))


def test_a_code_in_a_sensitive_number_is_named():
    frame = decisions("age", ("any", 4000, 2400)).assign(
        age=np.where(np.arange(4000) % 9, 20 + np.arange(4000) % 61, 999)
    )
    assert unheld(reviewed(frame, "approved", "age")) == {"values"}


@pytest.mark.parametrize("column", ["race", "race_Black", "cat__race_Black", "is_black"])
def test_contributions_that_name_a_sensitive_column_are_a_finding(review, column):
    rng, frame, black = scored(4000)
    frame = with_shap(frame.assign(income=rng.normal(size=4000), util=rng.normal(size=4000)))
    frame[f"shap_{column}"] = -0.15 * black
    frame["p"] = expit(1 + frame.filter(like="shap_").sum(axis=1))
    report = review(frame, "p", parity={"cut_off": 0.7}, review={"contributions": "shap_"})
    assert (report["verdict"], unheld(report)) == ("fails", set())
    assert texts(report).startswith("The score uses race itself")


def test_a_score_that_is_known_to_read_a_sensitive_column_fails():
    report = reviewed(decisions("race", ("White", 900, 500), ("Black", 900, 500)), "approved", review={"reads": "race"})
    assert (report["verdict"], texts(report)) == ("fails", "The decision uses race itself. It reads race.")


def test_contributions_of_other_rows_give_no_drivers(review):
    frame = with_shap(scored()[1])
    settings = {"parity": {"cut_off": 0.7}, "review": {"contributions": "shap_"}}
    assert "contributions" not in unheld(review(frame, "p", **settings))
    frame[["shap_income", "shap_util"]] = np.roll(frame[["shap_income", "shap_util"]], 1, axis=0)
    report = review(frame, "p", **settings)
    assert "contributions" in unheld(report)
    assert not any(each["gap"] for each in report["review"]["sensitive"]["race"]["columns"].values())


@pytest.mark.parametrize(("target", "words"), [("default", "names say that it is bad"), ("y", "nothing confirms")])
def test_a_direction_that_an_audit_does_not_state_needs_the_targets_word(target, words):
    rng, frame, _ = scored()
    frame = frame.assign(**{target: (rng.random(2000) > frame.p) * 1})
    data = {"target": target, "positive": 1, "sensitive": ["race"], "features": ["income"]}
    assert words in texts(audit(frame, data=data, parity={"favourable": None}))


def test_a_review_of_a_number_is_refused_until_its_direction_is_stated(review):
    with pytest.raises(InputError, match=r"parity\.favourable"):
        review(scored()[1], "p", parity={"cut_off": 0.3, "favourable": None})


def test_a_decision_that_may_mean_denial_earns_no_pass():
    frame = decisions("race", ("White", 14000, 12600), ("Black", 6000, 5640)).rename(columns={"approved": "flag"})
    assert "direction" in unheld(reviewed(frame, "flag", parity={"favourable": None}))


def test_ties_that_miss_the_approval_rate_are_named(review):
    blocks = [(race, grade, rows) for race in ("White", "Black") for grade, rows in ((1, 200), (2, 700), (3, 100))]
    report = review(counted(["race", "grade"], *blocks), "grade", parity={"approval_rate": 0.25})
    assert (report["verdict"], unheld(report)) == ("inconclusive", {"cut_off"})
    assert "10% or 80%, not 25%" in texts(report)


@pytest.mark.parametrize(("approved", "cut_off"), [((500, 380), 0), ((990, 900), 0.5)])
def test_a_cut_off_that_could_show_no_disparity_earns_no_pass(review, approved, cut_off):
    frame = decisions("race", ("White", 1000, approved[0]), ("Black", 1000, approved[1]))
    report = review(frame, "approved", parity={"cut_off": cut_off}, policy={"smd": 1})
    assert (report["verdict"], unheld(report)) == ("inconclusive", {"cut_off"})


def test_a_ratio_just_under_the_limit_shows_enough_digits():
    report = reviewed(decisions("race", ("White", 2000, 1000), ("Black", 2000, 797)), "approved")
    assert "approved 0.797 times as often" in texts(report)


def test_a_decision_in_words(review):
    frame = decisions("race", ("White", 1200, 900), ("Black", 1000, 450)).replace(
        {"approved": {1: "Approved", 0: "Denied"}}
    )
    with pytest.raises(InputError, match=r"review\.approved"):
        review(frame, "approved")
    report = review(frame, "approved", review={"approved": "Approved"})
    assert group_of(report, "Black")["adverse_impact_ratio"] == 0.6
    frame = pd.concat([frame, frame[:20].assign(approved="Withdrawn")], ignore_index=True)
    with pytest.raises(InputError, match=r"review\.denied"):
        review(frame, "approved", review={"approved": "Approved"})
    report = review(frame, "approved", review={"approved": "Approved", "denied": "Denied"})
    assert (report["rows"]["dropped"], group_of(report, "Black")["adverse_impact_ratio"]) == (20, 0.6)


def test_an_audit_s_pass_says_that_it_is_not_of_the_target():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"race": rng.choice(["White", "Black"], 4000), "income": rng.normal(size=4000)})
    frame["premium"] = frame.income + 2 * (frame.race == "Black") + rng.normal(size=4000)
    report = audit(frame, data={"target": "premium", "sensitive": ["race"]}, parity={"favourable": "low"})
    assert report["verdict"] == "meets"
    assert "says nothing of premium itself" in report["verdict_reason"]


def test_a_rare_share_s_wild_estimate_is_only_noted():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"rare": rng.beta(2, 100, 3000), "income": rng.normal(size=3000), "p": rng.normal(size=3000)})
    data = {"shares": {"race": ["common", "rare"]}}
    reports = [
        reviewed(frame.assign(common=1 - frame.rare, p=sign * frame.p), "p", data=data, parity={"cut_off": 0})
        for sign in (1, -1)
    ]
    assert min(group_of(report, "rare")["adverse_impact_ratio_linear"] for report in reports) < 0.8
    ratios = [each for report in reports for each in report["figures"] if each["measure"] == "air"]
    assert {(each["status"], each["reason"]) for each in ratios if each["value"] < 0.8} == {("noted", "small")}
    assert [report["verdict"] for report in reports] == ["meets"] * 2
