"""Proxy evidence, drivers, adjusted figures, shares, reviews and the policy, pooled and split."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import roc_auc_score

from fairfhe import InputError, parity
from fairfhe.model import Model
from tests.support.commands import fairfhe, sets
from tests.support.parties import audit, split_audit
from tests.support.reference import assert_equals_statsmodels, design
from tests.support.tables import APPROVED, divide, loans, write_scenario

RNG = np.random.default_rng(3)
BLACK = RNG.random(3000) < 0.12
FRAME = loans(3000).assign(race=np.where(BLACK, "Black", np.where(RNG.random(3000) < 0.2, "Asian", "White")))
AREA = np.where(RNG.random(3000) < np.where(BLACK, 0.92, 0.03), RNG.integers(0, 3, 3000), RNG.integers(3, 20, 3000))
FRAME = FRAME.assign(zip=[f"Z{area:02}" for area in AREA], born=2024 - FRAME.age.round() - RNG.integers(0, 2, 3000))
FRAME["gbm"] = np.tanh(np.log(FRAME.income) - 10.5 + 0.5 * FRAME.tenure) - 0.5 * (AREA < 3)
FRAME["w"] = RNG.lognormal(0, 0.5, 3000)
ROW = np.arange(3000)
DATA = {"features": ["income", "zip", "born", "tenure"], "sensitive": ["age", "race"]} | APPROVED
HIGH = {"favourable": "high"}
REVIEW = {
    "review": {"score": "gbm"},
    "parity": HIGH | {"approval_rate": 0.4, "given": ["income", "job"], "form": "linear"},
}


def run(folder, split, frame=FRAME, backend="clear", sensitive=("age", "race"), **tables):
    if not split:
        return audit(frame, **tables)
    divide(folder, frame, sensitive)
    return split_audit(folder, backend, **tables)


def proxies(report):
    return {(found["column"], found["sensitive"]) for found in report["findings"] if found["kind"] == "proxy"}


@pytest.mark.slow
@pytest.mark.parametrize("split", [False, True])
def test_proxies_that_the_papers_test_misses_are_found_and_removed_on_request(tmp_path, split):
    report = run(tmp_path, split, data=DATA)
    assert report["rounds"][0]["flagged"] == []
    assert proxies(report) == {("born", "age"), ("zip", "race")}
    report = run(tmp_path, split, data=DATA, audit={"remove": "all", "keep": {"born": "Policy 7"}})
    assert set(report["accepted"].columns) == {"income", "born", "tenure"}
    assert proxies(report) == {("born", "age")}


def test_the_evidence_equals_its_references():
    frame = loans(3000, proxy=0.8).assign(race=FRAME.race)
    data = {"features": ["income", "job", "tenure"]} | APPROVED
    record = audit(frame, data=data, model={"kind": "logistic"})["rounds"][0]
    figures, old = record["evaluation"], frame.age >= 62
    found, x = figures["sensitive"]["age"], design(frame, record["model"]["coef"])
    tenure = found["columns"]["tenure"]
    assert tenure["auc"] == pytest.approx(roc_auc_score(old, pd.qcut(frame.tenure, 10, labels=False)), abs=0.02)
    without, added = (sm.Logit(frame.approved == "yes", each).fit(disp=0) for each in (x, x.assign(age=frame.age)))
    assert tenure["power_lost"] == pytest.approx(1 - (added.tvalues / without.tvalues).tenure ** 2, abs=1e-3)
    assert found["columns"]["income"]["power_lost"] is None
    assert abs(found["columns"]["income"]["auc"] - 0.5) < 0.05
    moved = (x[old].mean() - x[~old].mean()) * without.params
    gaps = {name: column["gap"]["62 and over"] for name, column in found["columns"].items()}
    assert gaps["job"] == pytest.approx(moved.filter(like="job").sum(), abs=1e-4)
    assert (
        sum(gaps.values())
        == pytest.approx(found["gap"]["62 and over"], abs=1e-5)
        == pytest.approx(moved.sum(), abs=1e-3)
    )
    score, good = without.predict(), frame.approved == "yes"
    assert figures["ks"] == pytest.approx(stats.ks_2samp(score[good], score[~good]).statistic, abs=1e-3)
    assert figures["gini"] == pytest.approx(2 * roc_auc_score(good, score) - 1, abs=1e-3)


@pytest.mark.parametrize("weights", [None, "w"])
def test_adjusted_figures_equal_statsmodels(weights):
    report = audit(FRAME, data=DATA | {"weights": weights}, **REVIEW)
    review, w = report["review"], FRAME.w / FRAME.w.mean() if weights else np.ones(3000)
    approved = FRAME.gbm >= review["cut_off"]
    assert report["status"] == "reviewed"
    assert np.average(approved, weights=w) == pytest.approx(0.4, abs=1e-3)
    assert (report["sent_to_ml"], report["crypto"]["encrypted"], report["accepted"]) == ([], False, None)
    x = design(FRAME, ["intercept", "race=Asian", "race=Black", "income", "job=driver", "job=nurse", "job=smith"])
    linear = sm.WLS(FRAME.gbm, x, w).fit(cov_type="HC1", use_t=True)
    logistic = sm.GLM(approved * 1, x, sm.families.Binomial(), var_weights=np.asarray(w)).fit(
        cov_type="HC0" if weights else "nonrobust"
    )
    black = review["sensitive"]["race"]["groups"][1]
    for name, fit, back in (("adjusted_gap", linear, np.array), ("adjusted_odds_ratio", logistic, np.exp)):
        expected = back([fit.params["race=Black"], *fit.conf_int().loc["race=Black"]])
        assert [black[name + part] for part in ("", "_low", "_high")] == pytest.approx(expected, rel=1e-3)


def assert_close(found, expected, where=""):
    if isinstance(expected, dict):
        for key in expected.keys() - {"notes", "regressions"}:  # only a pooled table gives its regressions whole
            if "odds" not in key and key != "score_correlation":
                assert_close(found[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_close(one, other, where)
    elif where.endswith(".groups.auc") and expected is not None:  # on split data it comes from bins of the score
        assert found == pytest.approx(expected, abs=0.01), where
    else:
        assert found == (pytest.approx(expected, rel=2e-3, abs=1e-5) if isinstance(expected, float) else expected), (
            where
        )


@pytest.mark.slow
def test_an_encrypted_review_equals_the_plain_one(tmp_path):
    settings = {"data": DATA | {"weights": "w"}, "review": {"score": "gbm"}}
    settings["parity"] = HIGH | {"approval_rate": 0.4, "given": ["job"]}
    plain, encrypted = audit(FRAME, **settings), run(tmp_path, True, backend="pyfhel", **settings)
    assert_close(encrypted["review"], plain["review"])
    assert encrypted["findings"] == plain["findings"]
    assert_close(encrypted["figures"], plain["figures"])
    assert encrypted["crypto"]["encrypted"]
    race = plain["review"]["sensitive"]["race"]
    black = FRAME.race == "Black"
    means = [np.average(FRAME.gbm[rows], weights=FRAME.w[rows]) for rows in (black, FRAME.race == "White")]
    parts = sum(column["gap"]["Black"] for column in race["columns"].values())
    assert parts + race["unexplained_gap"]["Black"] == pytest.approx(means[0] - means[1], abs=1e-5)
    assert race["columns"]["zip"]["gap"]["Black"] < -0.4
    assert plain["review"]["surrogate_r2"] > 0.9
    assert ("disparity", "Black") in [(found["kind"], found.get("group")) for found in plain["findings"]]


@pytest.mark.parametrize("split", [False, True])
def test_a_review_takes_contributions_and_needs_no_target(tmp_path, split):
    frame = FRAME[["age", "race", "zip", "gbm"]].assign(shap_zip=-0.5 * (AREA < 3), tenure=FRAME.tenure.mask(BLACK))
    frame["shap_tenure"] = frame.gbm - frame.shap_zip
    data = {"target": None, "features": None, "sensitive": ["age", "race"]}
    report = run(tmp_path, split, frame, data=data, review={"score": "gbm", "contributions": "shap_"}, parity=HIGH)
    race = report["review"]["sensitive"]["race"]
    means = frame.groupby("race").shap_zip.mean()
    assert race["columns"]["zip"]["gap"]["Black"] == pytest.approx(means.Black - means.White, abs=1e-5)
    assert report["rows"]["used"] == 3000
    assert proxies(report) == {("zip", "race"), ("tenure", "race")}
    assert "auc" not in report["review"]
    assert report["review"]["surrogate_r2"] == 1


def bisg(rows=10_000):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([0.9, 0.15, 0.1], rows)
    black = (rng.random(rows)[:, None] > shares.cumsum(axis=1)).sum(axis=1) == 1
    frame = pd.DataFrame((100 * shares).round(), columns=["p_white", "p_black", "p_other"])
    frame = frame.assign(gbm=rng.normal(-0.7 * black), x=rng.normal(size=rows), y=rng.normal(-0.5 * black))
    return frame, (frame.gbm[black] >= 0).mean() / (frame.gbm[~black] >= 0).mean()


@pytest.mark.slow
@pytest.mark.parametrize("split", [False, True])
def test_shares_get_both_estimators(tmp_path, split):
    frame, truth = bisg()
    columns = ["p_white", "p_black", "p_other"]
    frame.loc[:9, columns] = np.nan
    data = {"sensitive": ["race"], "shares": {"race": columns}, "features": ["x"]}
    report = run(
        tmp_path, split, frame, sensitive=columns, data=data, review={"score": "gbm"}, parity=HIGH | {"cut_off": 0}
    )
    black = report["review"]["sensitive"]["race"]["groups"][0]
    known = frame[10:]
    shares = known[columns].div(known[columns].sum(axis=1), axis=0)
    rates = sm.OLS((known.gbm >= 0) * 1, shares).fit().params
    assert black["adverse_impact_ratio_linear"] == pytest.approx(rates.p_black / rates.p_white, rel=1e-3)
    assert abs(black["adverse_impact_ratio_linear"] - truth) < 0.07 < black["adverse_impact_ratio"] - truth
    assert report["rows"]["dropped"] == 10
    assert report["findings"][0]["group"] == "p_black"
    plain = parity.group_figures(known.gbm, shares, favourable="high", cut_off=0)
    assert plain.adverse_impact_ratio_linear_low.p_black == pytest.approx(
        black["adverse_impact_ratio_linear_low"], 1e-3
    )
    fitted = run(tmp_path, split, frame, sensitive=columns, data=data)
    # Ten rows are too few for an indicator, so they are in the baseline.
    assert_equals_statsmodels(fitted, frame.join(shares.add_prefix("race=")).fillna(0), frame.y)


@pytest.mark.parametrize("split", [False, True])
def test_one_share_is_never_cut_at_its_median(tmp_path, split):
    frame, truth = bisg()
    data = {"sensitive": ["p_black"], "features": ["x"]}
    settings = {"data": data, "review": {"score": "gbm"}, "parity": HIGH | {"cut_off": 0}}
    report = run(tmp_path, split, frame.assign(p_black=frame.p_black / 100), sensitive=["p_black"], **settings)
    rest, black = report["review"]["sensitive"]["p_black"]["groups"]
    assert rest["group"] == "everyone else"
    assert abs(black["adverse_impact_ratio_linear"] - truth) < 0.07


def test_an_approval_rate_becomes_the_models_cut_off():
    report = audit(FRAME, data=DATA, parity={"approval_rate": 0.25, "favourable": "low"})
    assert 1 - Model(report["accepted"]).predict(FRAME).mean() == pytest.approx(0.25, abs=1e-3)
    with pytest.raises(InputError, match="instead of `cut_off`"):
        audit(FRAME, data=DATA, parity={"approval_rate": 0.25, "cut_off": 0.5})


def test_a_removal_that_harms_a_group_is_remarked_on():
    rng = np.random.default_rng(0)
    woman = rng.random(3000) < 0.4
    frame = pd.DataFrame(
        {"sex": np.where(woman, "F", "M"), "pay": rng.normal(-1.0 * woman), "wife": woman * (ROW % 5 > 0)}
    )
    frame["y"] = (frame.pay + frame.wife + rng.logistic(size=3000) > 0) * 1
    first, second = audit(frame, data={"sensitive": ["sex"]}, audit={"remove": "all"})["rounds"]
    assert first["flagged"] == ["wife=True"]
    assert "“F” worse off: its adverse impact ratio fell" in second["worse_off"][0]


@pytest.mark.parametrize(("rates", "worse"), [((0.5, 0.5), None), ((0.5, 0), "b"), ((0.3, 0.6), "a")])
def test_a_group_with_no_approvals_or_a_worse_reference_is_a_finding(rates, worse):
    group = np.repeat(["a", "b", "Not available"], [1000, 500, 1500])
    score = np.select([group == "a", group == "b"], rates, 0.1) > ROW % 10 / 10
    frame = pd.DataFrame({"race": group, "gbm": score * 1, "x": FRAME.tenure})
    report = audit(
        frame, data={"sensitive": ["race"], "target": None}, review={"score": "gbm"}, parity={"cut_off": 0.5}
    )
    assert [found["group"] for found in report["findings"] if found["kind"] == "disparity"] == (
        [worse] if worse else []
    )


@pytest.mark.slow
def test_an_enforced_policy_exits_with_5_after_writing_the_report(tmp_path):
    scenario = write_scenario(
        tmp_path, FRAME, '[review]\nscore = "gbm"\n[policy]\nenforce = true\n[parity]\nfavourable = "high"\n'
    )
    assert fairfhe("run", scenario, "--out", tmp_path / "age").returncode == 0
    done = fairfhe("run", scenario, "--out", tmp_path / "race", *sets("data.sensitive=race"))
    assert done.returncode == 5
    assert json.loads((tmp_path / "race/report.json").read_text())["findings"]


@pytest.mark.slow
def test_the_parity_command_adjusts_and_takes_shares_plain_and_encrypted(tmp_path):
    frame, _ = bisg(2000)
    frame.to_csv(tmp_path / "all.csv")
    divide(tmp_path, frame, ["p_black", "p_other"])
    options = (
        "--score gbm --sensitive p_black --sensitive p_other --shares --given x --favourable high --cut-off 0 --json"
    )
    x = sm.add_constant(frame[["p_black", "p_other"]] / 100).assign(x=frame.x)
    for table in ("all.csv", "comp.csv --ml-data ml.csv --key id"):
        found = json.loads(fairfhe("parity", *f"{table} {options}".split(), cwd=tmp_path).stdout)
        (black,) = [group for group in found["groups"] if group["group"] == "p_black"]
        assert black["adjusted_gap"] == pytest.approx(sm.OLS(frame.gbm, x).fit().params.p_black, rel=2e-3)
        assert black["adverse_impact_ratio_linear"] < black["adverse_impact_ratio"]
        assert found["p_value"] < 1e-3


def test_a_recoded_proxy_is_judged_by_its_new_levels():
    halves = {"even": [f"Z{area:02}" for area in range(0, 20, 2)], "odd": [f"Z{area:02}" for area in range(1, 20, 2)]}
    data = DATA | {"features": ["income", "zip"]}
    first, second = audit(FRAME, data=data, audit={"remove": "all", "recode": {"zip": halves}})["rounds"]
    assert first["actions"][0]["action"] == "recode"
    assert "zip=odd" in second["model"]["coef"]


POINTS = 700 + 40 * FRAME.tenure - 30 * BLACK


@pytest.mark.parametrize(
    ("change", "settings", "kind", "words"),
    [
        (
            {"race": FRAME.race.mask(ROW < 20, "Other")},
            {"parity": {"reference": {"race": "Other"}}},
            "rows",
            "No groups",
        ),
        ({}, {"data": {"sensitive": ["age"]}, "parity": {"cuts": {"age": 200}}}, "rows", "No groups of age"),
        ({}, {"data": {"holdout": 0.07, "target": "y"}, "review": None}, "rows", "too few test rows"),
        ({"gbm": POINTS.mask(ROW == 0, 99999)}, {}, "rows", "gbm seems to hold a code"),
        ({"gbm": POINTS.mask(ROW == 0, 54321)}, {}, "rows", "far from all others in 1 of"),
        ({"gbm": (np.where(BLACK, 4, 12) > ROW % 100) * 1}, {}, "disparity", "times as often"),
        ({"shap_race": -0.02 * BLACK}, {"review": {"score": "gbm", "contributions": "shap_"}}, "proxy", "uses race"),
    ],
)
def test_what_would_pass_in_silence_is_a_finding(change, settings, kind, words):
    data = {"features": ["income"], "sensitive": ["race"], "target": None} | settings.get("data", {})
    tables = {"review": {"score": "gbm"}} | settings | {"data": data, "parity": HIGH | settings.get("parity", {})}
    report = audit(FRAME.assign(**change), **tables)
    assert any(found["kind"] == kind and words in found["text"] for found in report["findings"])


@pytest.mark.parametrize("split", [False, True])
def test_a_group_that_the_controls_determine_is_named_and_dates_are_days(tmp_path, split):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(ROW % 700, "D")
    frame = FRAME.assign(branch=BLACK * 1, opened=days.astype(str))
    settings = {"data": DATA | {"sensitive": ["race"]}, "parity": HIGH | {"given": ["branch", "opened"]}}
    race = run(tmp_path, split, frame, review={"score": "gbm"}, **settings)["review"]["sensitive"]["race"]
    assert "about 'Black': what is given determines it" in race["parity_test"]["warnings"][0]
    assert [group["adjusted_gap"] is None for group in race["groups"]] == [False, True, True]
