"""Short programs that follow the release's docs, for the functions, commands, settings and fields that it added."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf
import tomli
from fairfhe.actors import review
from sklearn.linear_model import LogisticRegression

from tests.support.commands import fairfhe

STORED = Path(__file__).parent / "stored"
APPLICANTS = pd.read_csv(STORED / "applicants.csv")


@pytest.fixture(autouse=True)
def among_the_stored_files(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run(line):
    done = fairfhe(*line.split())
    assert done.returncode == 0, done.stderr


def read(path):
    return json.loads(Path(path).read_text())


def by_group(figures):
    return {group["group"]: group for group in figures["groups"]}


def assert_groups_hold(found, released, keys=("rows", "approval_rate", "adverse_impact_ratio")):
    for name, group in by_group(released).items():
        expected = {key: group[key] for key in keys}
        assert {key: by_group(found)[name][key] for key in keys} == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_crossed_features_segments_and_a_file_review():
    run("run files.toml --out again")
    report, released = read("again/report.json"), read("files/report.json")
    assert report["verdict"] == "fails" and report["verdict_reason"] and report["next_step"]
    assert report["checks"] and all(check.keys() >= {"name", "held", "text"} for check in report["checks"])
    found, released = report["review"]["sensitive"], released["review"]["sensitive"]
    assert_groups_hold(found["race_sex"], released["race_sex"])
    for column, level in (("job", "clerk"), ("quarter", "Q2")):
        segment = found["race"]["segments"][column][level]
        assert_groups_hold(segment, released["race"]["segments"][column][level])
        assert by_group(segment)["Black"].keys() >= {"parity_p", "differs_p"}
    black, before = by_group(found["race"])["Black"], by_group(released["race"])["Black"]
    assert black["within"]["job"]["ratio"] == pytest.approx(before["within"]["job"]["ratio"], abs=1e-3)
    assert black["shortfall"] == pytest.approx(before["shortfall"], abs=1)

    pairs, people = pd.read_excel("again/files.xlsx"), APPLICANTS.set_index("id")
    assert len(pairs) and set(pairs) >= set(pd.read_excel("files/files.xlsx"))
    denied, matched = people.loc[pairs["id"]], people.loc[pairs.matched_id]
    assert (set(denied.approved), set(matched.approved)) == ({"no"}, {"yes"}) and list(denied.job) == list(matched.job)


@pytest.mark.slow
def test_a_pricing_review_with_fixed_effects():
    run("run dealers.toml --out again")
    report, released = read("again/report.json"), read("dealers/report.json")
    black, before = (by_group(each["review"]["sensitive"]["race"])["Black"] for each in (report, released))
    assert report["verdict"] == "fails" and black.keys() >= before.keys()
    # The controls' form is now flexible, which moves these a little.
    assert (black["adjusted_gap"], black["harm"]) == pytest.approx((before["adjusted_gap"], before["harm"]), rel=0.02)
    assert set(pd.ExcelFile("again/report.xlsx").sheet_names) >= set(pd.ExcelFile("dealers/report.xlsx").sheet_names)


@pytest.mark.slow
def test_known_results_are_checked():
    run("run known.toml --out again --workers 1")
    found, released = (read(f"{name}/report.json")["protections"]["spot_check"] for name in ("again", "known"))
    assert found.keys() >= released.keys() and (found["passed"], found["rows"]) == (True, 100)


@pytest.mark.slow
def test_a_trainer_gives_the_released_recipe():
    run("run retrain.toml --out again --trainer trainer.py:scorecards")
    search = read("again/report.json")["search"]
    assert (search["verdict"], search["recommended"]) == ("found", "retrained without zone") and search["stops"]
    (best,) = (each for each in search["candidates"] if each["name"] == search["recommended"])
    recipe, released = read(f"again/{best['model']}"), read("retrain/alternatives/01-retrained-without-zone.json")
    assert best.keys() >= {"auc_loss", "gain"} and recipe["estimator"]["class"].endswith("LogisticRegression")
    for key in ("format", "columns", "constant_columns", "encoding", "seed", "approval_rate"):
        assert recipe[key] == released[key]


@pytest.mark.slow
def test_three_stored_results_give_a_trend():
    run("compare Q1 Q2 Q3 --out again")
    found, released = read("again/compare.json"), read("trend/compare.json")
    assert found.keys() >= released.keys() and found["trend"].keys() >= released["trend"].keys()
    assert found["findings"].keys() >= {"new", "gone", "came_within_chance", "went_within_chance"}
    now, before = ([point["figure"] for point in each["trend"]["series"][0]["points"]] for each in (found, released))
    assert now == pytest.approx(before, abs=1e-3)


@pytest.mark.slow
def test_a_review_is_drafted():
    run("init applicants.csv --score score --sensitive race --target repaid --favourable high --out again.toml")
    draft = tomli.loads(Path("again.toml").read_text())
    assert (draft["review"]["score"], draft["parity"]["favourable"]) == ("score", "high")


def test_a_statsmodels_fit_is_reviewed_with_outcomes_cut_offs_and_files():
    fit = smf.logit("repaid ~ income + zone", APPLICANTS).fit(disp=0)
    settings = {"files": {"id": "id"}, "segments": {"cut_offs": [0.3]}, "policy": {"false_denials": 0.5}}
    options = {"target": "repaid", "favourable": "high", "cut_off": 0.5, "given": ["income"]}
    result = review(fit, APPLICANTS, sensitive=["race"], settings=settings, **options)
    assert result.verdict in ("meets", "fails", "inconclusive") and {"name", "held", "text"} <= set(result.checks)
    assert {"sensitive", "group", "reference", "id", "matched_id", "distance"} <= set(result.files)
    race, is_black = result.report["review"]["sensitive"]["race"], APPLICANTS.race == "Black"
    black, (lower,), chances = by_group(race)["Black"], race["cut_offs"], fit.predict(APPLICANTS)[is_black]
    assert black["known_outcomes"] == is_black.sum() and black.keys() >= {"auc", "calibration", "calibration_curve"}
    assert black["approval_rate"] == pytest.approx((chances >= 0.5).mean(), abs=1e-3)
    assert by_group(lower)["Black"]["approval_rate"] == pytest.approx((chances >= 0.3).mean(), abs=1e-3)


def test_a_model_that_reads_the_sensitive_column_fails():
    frame = APPLICANTS.assign(race_Black=1 * (APPLICANTS.race == "Black"))
    model = LogisticRegression().fit(frame[["income", "race_Black"]], frame.approved)
    with pytest.warns(UserWarning, match="race"):
        result = review(model, frame, sensitive=["race"], positive="yes", favourable="high", approval_rate=0.5)
    assert result.verdict == "fails" and result.report["scenario"]["review"]["reads"]


def test_a_correction_scores_from_python():
    options = {"target": "repaid", "favourable": "high", "cut_off": 0.5, "features": ["income", "zone", "job"]}
    search = {"methods": ["correct"], "max_auc_loss": 0.03, "min_gain": 0.03}
    result = review("score", APPLICANTS, sensitive="race", settings={"search": search}, **options)
    assert set(result.candidates.method) == {"correct"}
    scored = next(iter(result.alternatives.values())).score(APPLICANTS)
    assert {"score", "approved", "points", "no_points"} <= set(scored)
    assert scored.approved.mean() == pytest.approx((APPLICANTS.score >= 0.5).mean(), abs=0.01)


def test_race_from_names():
    pytest.importorskip("surgeo")
    frame = APPLICANTS.drop(columns="race").assign(zip="60637")
    frame["last_name"] = APPLICANTS.race.map({"Black": "Washington", "White": "Olson"})
    settings = {"data": {"bisg": {"race": {"surname": "last_name", "zip": "zip"}}}}
    result = review("score", frame, sensitive="race", features=["income"], favourable="high", settings=settings)
    assert {"white", "black"} <= set(result.groups.group)
    assert result.report["left_out"]["bisg"]
