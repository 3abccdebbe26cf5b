"""Events, overrides and filters by range."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from scipy.stats import binomtest
from statsmodels.stats.contingency_tables import Table2x2

from actors._console import summarise
from fairfhe import InputError
from fairfhe._protocol.ml_policy import MlPolicy
from fairfhe._records.report import Report
from fairfhe._report.page import render
from fairfhe._report.workbook import workbook
from fairfhe._scenario.loading import validate
from tests.support.parties import both_reviews, group_of, reviewed, run_comp, task_of

WITHDRAWN = {"events": {"withdrawn": ["Withdrawn", "Incomplete"]}}
DECIDED = {"approved": "Approved", "denied": "Denied"}
CONTROLS = {"given": ["dti"], "form": "linear"}
OVERRIDES = {"score": "scorecard", "cut_off": 620}


def applications(rows=4000):
    """Black applicants withdraw more, are steered more, and are denied more although they pass."""
    rng = np.random.default_rng(1)
    black = rng.random(rows) < 0.3
    dti, scorecard = rng.normal(0.3 * black, 1), rng.integers(560, 720, rows)
    denied = rng.random(rows) < np.where(scorecard >= 620, 0.04 + 0.07 * black, 0.8)
    withdrew = rng.random(rows) < expit(-2.1 + 0.3 * dti + 0.55 * black)
    left = rng.choice(["Withdrawn", "Incomplete"], rows)
    return pd.DataFrame(
        {
            "race": np.where(black, "Black", "White"),
            "dti": dti.round(3),
            "scorecard": scorecard,
            "day": (pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(rows) % 365, "D")).astype(str),
            "action": np.where(withdrew, left, np.where(denied, "Denied", "Approved")),
            "first": np.where(rng.random(rows) < 0.1 + 0.1 * black, "Dear", None),
            "second": rng.choice(np.array(["Dear", "Plain", None]), rows, p=[0.05, 0.45, 0.5]),
        }
    )


FRAME = applications()
ONLY_DTI = {"features": ["dti"]}


def logit_odds(frame, happened, controls=""):
    fit = smf.logit(f"y ~ black {controls}", frame.assign(y=1 * happened, black=1 * (frame.race == "Black"))).fit(
        disp=0
    )
    return np.exp([fit.params["black"], *fit.conf_int().loc["black"]])


def bounds(group, name):
    return [group[name + suffix] for suffix in ("", "_low", "_high")]


def outcome_of(frame=FRAME, score="action", data=None, **tables):
    tables["review"] = {"score": score} | tables["review"]
    data = {"target": None, "sensitive": "race"} | ONLY_DTI | (data or {})
    return run_comp(task_of(frame, data=data, **tables), None)


def found(report):
    return [(each["event"], each["group"]) for each in report["findings"]]


def test_an_event_has_the_rate_the_odds_and_the_excess_of_other_libraries(review):
    report = review(FRAME, "action", data=ONLY_DTI, review=WITHDRAWN, parity=CONTROLS)
    black, happened, is_black = (
        group_of(report, "Black"),
        FRAME.action.isin(["Withdrawn", "Incomplete"]),
        FRAME.race == "Black",
    )
    test = binomtest(happened[is_black].sum(), is_black.sum())
    assert bounds(black, "event_rate") == pytest.approx(
        [test.statistic, *test.proportion_ci(method="wilson")], abs=1e-4
    )
    assert bounds(black, "event_odds_ratio") == pytest.approx(logit_odds(FRAME, happened, "+ dti"), rel=3e-3)
    gap = smf.ols("y ~ black + dti", FRAME.assign(y=1 * happened, black=1 * is_black)).fit().params["black"]
    assert black["excess_events"] == round(gap * is_black.sum())
    assert found(report) == [("withdrawn", "Black")]
    assert "air" not in {each["measure"] for each in report["figures"]}


def test_with_no_controls_the_raw_odds_of_any_of_several_columns_are_judged(review):
    report = review(FRAME, ["first", "second"], data=ONLY_DTI, review={"events": {"steered": "Dear"}})
    happened = (FRAME[["first", "second"]] == "Dear").any(axis=1)
    table = Table2x2(pd.crosstab(FRAME.race, ~happened).to_numpy())
    odds = bounds(group_of(report, "Black"), "event_odds_ratio")
    assert odds == pytest.approx([table.oddsratio, *table.oddsratio_confint()], rel=3e-3)
    assert (report["rows"]["used"], found(report)) == (len(FRAME), [("steered", "Black")])
    assert report["scenario"]["review"]["score"] == ["first", "second"]


@pytest.mark.slow
def test_encrypted_odds_of_an_event_equal_those_of_statsmodels(tmp_path):
    settings = {"data": ONLY_DTI, "review": WITHDRAWN, "parity": CONTROLS, "backend": "pyfhel"}
    report = reviewed(FRAME, "action", folder=tmp_path, **settings)
    expected = logit_odds(FRAME, FRAME.action.isin(["Withdrawn", "Incomplete"]), "+ dti")
    assert report["crypto"]["encrypted"]
    assert bounds(group_of(report, "Black"), "event_odds_ratio") == pytest.approx(expected, rel=5e-3)


def test_an_event_that_the_reference_never_has_is_a_finding():
    frame = FRAME.assign(first=FRAME["first"].where(FRAME.race == "Black"))
    report = outcome_of(frame, ["first"], review={"events": {"steered": "Dear"}}).report
    assert found(report.as_dict()) == [("steered", "Black")]


@pytest.mark.slow
def test_the_reader_sees_each_event_by_its_name_and_no_approvals(capsys, tmp_path):
    events = {"events": {"<b>left</b>": "Withdrawn", "closed": "Incomplete"}}
    frame = FRAME.assign(branch=np.where(FRAME.index % 2, "north", "south"))
    stored = outcome_of(frame, review=events, segments={"by": "branch"}).report.as_dict()
    report = Report.model_validate(stored)
    summarise(report, tmp_path)
    page, sheets = render(report), pd.read_excel(io.BytesIO(workbook(report)), None)
    assert "<b>left" not in page
    for text in (capsys.readouterr().out, re.sub(r"<style.*?</style>", "", page, flags=re.DOTALL)):
        assert "odds of “closed”" in text
        assert not re.findall(r".{30}(?:approv|denial|denied).{30}", text, re.IGNORECASE)
    assert set(sheets["Groups"]["Event"]) == set(sheets["Figures"]["Event"]) == set(events["events"])
    assert not [name for name in sheets["Groups"] if re.search("approv|denial", name, re.IGNORECASE)]
    shown = sheets["Figures"].query("Measure == 'odds of “closed”' and Group == 'Black' and Segment.isna()")["Value"]
    assert shown.item() == pytest.approx(logit_odds(FRAME, FRAME.action == "Incomplete")[0], rel=1e-3)


def test_the_register_tells_events_apart():
    entry = {"kind": "adjusted", "sensitive": "race", "group": "Black", "down_to": 0.1}
    entry |= {"owner": "Lending", "reason": "Under repair", "until": "2999-01-01"}
    policy = {"accepted": [entry | {"event": "closed"}, entry | {"event": "clozed"}]}
    report = outcome_of(review={"events": {"left": "Withdrawn", "closed": "Incomplete"}}, policy=policy).report
    assert {each.event: bool(each.accepted) for each in report.findings} == {"left": False, "closed": True}
    assert [note[:7] for note in report.notes if "policy.accepted" in note] == ["Entry 2"]


def test_a_lower_significance_leaves_a_weak_finding_open():
    verdicts = [outcome_of(review=WITHDRAWN, policy={"significance": each}).report.verdict for each in (0.05, 1e-30)]
    assert verdicts == ["fails", "inconclusive"]


@pytest.mark.slow
def test_planted_overrides_are_found_on_their_own_side(review):
    report = review(FRAME, "action", data=ONLY_DTI, review=DECIDED, overrides=OVERRIDES, parity=CONTROLS)
    assert [each for each in found(report) if each[0]] == [("denied above the cut-off", "Black")]
    decided = FRAME[FRAME.action.isin(["Approved", "Denied"])]
    for part, rows in zip(
        report["parts"][1:], (decided.query("scorecard >= 620"), decided.query("scorecard < 620")), strict=True
    ):
        expected = logit_odds(rows, rows.action == "Denied", "+ dti")
        assert bounds(group_of(part, "Black"), "event_odds_ratio") == pytest.approx(expected, rel=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize("cut_off", [620, 0])
def test_a_side_with_no_overrides_or_no_rows_is_a_note(review, cut_off):
    frame = FRAME.assign(action=FRAME.action.where(FRAME.scorecard >= 620, "Denied"))
    report = review(frame, "action", data=ONLY_DTI, review=DECIDED, overrides=OVERRIDES | {"cut_off": cut_off})
    assert {each.get("event") for each in report["figures"]} == {None, "denied above the cut-off"}
    assert report["notes"][0].startswith("“no exception granted” has no figures.")


@pytest.mark.slow
def test_a_pooled_run_lists_the_overridden_files_beside_the_matched_ones():
    frame = FRAME.assign(scorecard=-FRAME.scorecard)
    overrides = {"score": "scorecard", "cut_off": -619.5, "favourable": "low"}
    files = outcome_of(frame, review=DECIDED, overrides=overrides, parity=CONTROLS, files={"pairs": 3}).files
    sheets = pd.read_excel(io.BytesIO(files.as_xlsx()), None)
    listed = {kind: set(rows["id"] - 1) for kind, rows in sheets["Overrides"].groupby("override")}
    assert listed == {
        "denied below the cut-off": set(FRAME.query("scorecard >= 620 and action == 'Denied'").index),
        "exception granted": set(FRAME.query("scorecard < 620 and action == 'Approved'").index),
    }
    assert len(sheets["Pairs"]) == 3


@pytest.mark.parametrize("at_comp", [["race"], ["race", "scorecard", "day"]])
def test_a_range_filters_numbers_and_dates_in_either_file(tmp_path, at_comp):
    kept = {"scorecard": {"from": 600, "below": 700}, "day": {"above": "2025-01-31", "to": "2025-11-30"}}
    settings = {"data": {"sensitive": "race", "range": kept} | ONLY_DTI, "review": {"score": "action"} | WITHDRAWN}
    pooled, split = both_reviews(tmp_path, FRAME, at_comp, **settings)
    rows = FRAME.query("600 <= scorecard < 700 and '2025-01-31' < day <= '2025-11-30'")
    for report in (pooled, split):
        assert report["rows"]["used"] == len(rows)
        assert sum(each["filtered"] for each in report["left_out"]["by_group"]["race"]) == len(FRAME) - len(rows)
        expected = logit_odds(rows, rows.action.isin(["Withdrawn", "Incomplete"]))[0]
        assert group_of(report, "Black")["event_odds_ratio"] == pytest.approx(expected, rel=3e-3)
    assert any(b"scorecard" in frame for frame in split["sent_to_ml"]) == ("scorecard" not in at_comp)
    assert "scorecard is at least 600 and below 700" in render(Report.model_validate(pooled))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"review": {"events": {"left": "Withdrawen"}}}, "has no 'Withdrawen'.*Did you mean 'Withdrawn'"),
        ({"score": ["first", "second"], "review": {"events": {"steered": "Plaine"}}}, "Did you mean 'Plain'"),
        ({"score": ["first", "second"], "review": DECIDED}, "needs `events`"),
        ({"review": WITHDRAWN | DECIDED}, "stands instead"),
        ({"review": WITHDRAWN, "parity": {"given": "action"}}, "part of the event"),
        ({"review": WITHDRAWN, "overrides": OVERRIDES}, "name a decision"),
        ({"review": WITHDRAWN, "data": {"range": {"dti": {"form": 1}}}}, "Did you mean 'from'"),
        ({"review": WITHDRAWN, "data": {"range": {"day": {"from": 1}}}}, "holds dates"),
        ({"review": WITHDRAWN, "data": {"range": {"dti": {"from": "2025-01-01"}}}}, "holds none"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(tables, message):
    with pytest.raises(InputError, match=message):
        outcome_of(**tables)


def test_the_sides_of_the_cut_off_stay_within_a_range_on_the_same_score():
    data = {"path": "x", "sensitive": "race", "range": {"Scorecard": {"from": 600, "below": 660}}}
    parts = validate({"data": data, "review": {"score": "action"}, "overrides": OVERRIDES}, "test").parts()
    assert [str(part.data.range["scorecard"]) for part in parts[1:]] == [
        "at least 620 and below 660",
        "at least 600 and below 620",
    ]
    assert sum(part.policy.significance for part in parts) == pytest.approx(0.05)


def with_few(case):
    """Two more groups. Three Asian applicants have no score, or are all that it has below the cut-off."""
    frame = FRAME[FRAME.action.isin(["Approved", "Denied"])].reset_index(drop=True)
    frame.loc[:199, "race"], frame.loc[200:499, "race"] = "Asian", "Other"
    if case == "no score":
        return frame.assign(scorecard=frame.scorecard.where(frame.index >= 3))
    frame.loc[:199, "scorecard"] = [600] * 3 + [700] * 197
    return frame


@pytest.mark.parametrize("case", ["no score", "small side"])
def test_the_sides_less_the_decision_describe_no_few(review, case):
    settings = {"data": ONLY_DTI, "review": DECIDED, "overrides": OVERRIDES}
    report = review(with_few(case), "action", **settings)
    whole, *sides = (
        {each["group"]: each["rows"] for each in part["review"]["sensitive"]["race"]["groups"] if each["rows"]}
        for part in report["parts"]
    )
    assert len(whole) == 4
    assert [set(side) for side in sides] == [set() if case == "no score" else {"White", "Black"}] * 2
    exact = reviewed(with_few(case), "action", report={"min_cell": 1}, **settings)
    assert (report["verdict"], found(report)) == (exact["verdict"], found(exact))
    (gap,) = (
        each
        for each in report["figures"]
        if (each.get("event"), each["group"]) == ("denied above the cut-off", "Black")
    )
    assert (gap["status"], gap["low"] is None) == ("beyond", case == "no score")
    assert "denied above the cut-off" in render(
        Report.model_validate({k: report[k] for k in Report.model_fields if k in report})
    )


def test_a_side_that_ml_finds_too_small_is_a_note_and_stops_a_pass(tmp_path):
    frame = FRAME.assign(action=np.where(FRAME.index % 2, "Approved", "Denied"))
    settings = {"data": ONLY_DTI, "review": DECIDED, "overrides": OVERRIDES | {"cut_off": 570}}
    limits = MlPolicy(min_rows=500, unencrypted=True, ledger=str(tmp_path / "ledger.jsonl"))
    report = reviewed(frame, "action", folder=tmp_path, limits=limits, **settings)
    assert report["notes"][0].startswith("“no exception granted” has no figures. ML refused")
    assert {each["status"] for each in report["figures"]} == {"within"}
    assert report["verdict"] == "inconclusive"
