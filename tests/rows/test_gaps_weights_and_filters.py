"""Gaps, codes, bins, weights, filters and held-out rows, pooled and split, against statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from fairfhe import InputError, parity
from fairfhe.model import Model
from tests.support.commands import comp, fairfhe, listening, run_audit, sets
from tests.support.parties import audit, fitter_of, split_audit, task_of
from tests.support.reference import assert_equals_statsmodels, assert_fit, design
from tests.support.tables import APPROVED, divide, loans, write_scenario

CLEAN = loans(900)
GOOD = CLEAN.approved == "yes"
NO_FLAGS = {"alpha": 1e-300}
ROW = CLEAN.index
RAW = CLEAN.assign(
    tenure=CLEAN.tenure.astype(object).mask(ROW % 7 == 0, -9).mask(ROW % 11 == 0, "Exempt").mask(ROW % 13 == 0),
    job=CLEAN.job.mask(ROW % 9 == 0),
    age=CLEAN.age.mask(ROW % 10 == 0, 8888).mask(ROW % 20 == 1),
    race=CLEAN.race.mask(ROW % 2 == 0),
    w=np.random.default_rng(0).lognormal(5, 0.8, 900),
)
LENDER = {
    "features": ["income", "job", "tenure"],
    "sensitive": ["age", "race"],
    "on_missing": "level",
    "codes": {"tenure": ["-9", "Exempt"], "age": ["8888"]},
    "bins": {"income": [30000, 50000]},
}


def by_hand(frame):
    """RAW as LENDER should encode it."""
    bands = ["under 30000", "30000 to under 50000", "50000 and over"]
    coded = frame.assign(
        income=pd.cut(frame.income, [0, 30000, 50000, np.inf], right=False, labels=bands),
        job=frame.job.fillna("missing"),
        race=frame.race.fillna("missing"),
    )
    for name, codes in LENDER["codes"].items():
        cells = frame[name].astype(object)
        for code in codes:
            coded[f"{name}={code}"] = cells.isin([code, int(code)] if code[-1].isdigit() else [code]) * 1
        coded[f"{name}=missing"] = cells.isna() * 1
        numbers = cells.where(coded.filter(like=f"{name}=").sum(axis=1) == 0).astype(float)
        coded[name] = numbers.fillna(numbers.mean())
    return coded


def assert_equals_weighted(report, frame, target, weights, kind):
    family = sm.families.Gaussian() if kind == "linear" else sm.families.Binomial()
    assert report["rounds"], report["reason"]
    for record in report["rounds"]:
        for fit in (record["model"], *record["tests"].values()):
            x = design(frame, fit["coef"])
            weighted = sm.GLM(np.asarray(target, float), x, family, var_weights=np.asarray(weights / weights.mean()))
            expected = weighted.fit(tol=1e-12)
            assert_fit(fit, {"coef": expected.params.to_dict(), "se": expected.bse.to_dict()}, kind)


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_gaps_codes_and_bins_lose_no_row_and_score_alone_as_in_a_batch(kind):
    report = audit(RAW, data=LENDER | APPROVED, model={"kind": kind}, audit=NO_FLAGS)
    assert report["rows"] == {"read": 900, "used": 900, "dropped": 0}
    assert_equals_statsmodels(report, by_hand(RAW), GOOD, kind)
    coef = pd.Series(report["accepted"].coef)
    assert {"tenure=-9", "tenure=Exempt", "tenure=missing", "job=missing", "income=under 30000"} <= set(coef.index)
    model = Model(type(report["accepted"]).model_validate_json(report["accepted"].model_dump_json()))
    scores = model.score(RAW).score
    linear = scores if kind == "linear" else np.log(scores / (1 - scores))
    assert list(linear) == pytest.approx(list(design(by_hand(RAW), coef.index) @ coef))
    assert [model.score(RAW.loc[[i]]).score[i] for i in range(14)] == pytest.approx(list(scores[:14]))
    assert report["accepted"].format == 2
    groups = report["rounds"][0]["evaluation"]["sensitive"]
    assert [group["group"] for group in groups["age"]["groups"]][2:] == ["missing (8888)", "missing"]
    assert [group["group"] for group in groups["race"]["groups"] if group["reference"]] != ["missing"]


@pytest.mark.slow
def test_a_gap_or_code_that_training_never_had_gets_no_score(tmp_path):
    report = audit(CLEAN, data={"features": ["job", "tenure"], "on_missing": "level", "codes": {"tenure": ["-9"]}})
    new = pd.DataFrame({"job": ["clerk", None, "clerk", "clerk", "pilot"], "tenure": [1, 1, -9, None, 1]})
    assert Model(report["accepted"]).score(new[:4]).missing.tolist() == ["", "job", "tenure", "tenure"]
    (tmp_path / "model.json").write_text(report["accepted"].model_dump_json())
    new.to_csv(tmp_path / "new.csv", index=False)
    done = fairfhe("score", "model.json", "new.csv", "--on-unknown", "skip", cwd=tmp_path)
    assert done.stdout.splitlines()[-1].endswith(",job")
    assert "4 of 5 rows" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "solve"), [("linear", "comp"), ("linear", "ml"), ("logistic", "comp")])
def test_weighted_fits_through_both_processes(tmp_path, kind, solve):
    frame = CLEAN.assign(w=RAW.w)
    options = sets(f"model.kind={kind}", f"crypto.solve={solve}", "data.target=approved", "data.positive=yes")
    report = run_audit(write_scenario(tmp_path, frame), tmp_path / "out", *options, *sets("data.weights=w"))
    assert_equals_weighted(report, frame, GOOD, frame.w, kind)


@pytest.mark.slow
def test_weighted_logistic_at_ml_with_weighted_figures():
    frame = CLEAN.assign(w=RAW.w.mask(ROW == 0, 0))
    data = {"features": ["income", "job"], "sensitive": ["race"], "weights": "w"} | APPROVED
    report = audit(frame, data=data, model={"kind": "logistic"}, crypto={"solve": "ml"}, audit=NO_FLAGS)
    frame, good = frame[1:], GOOD[1:]
    assert report["left_out"]["reasons"] == {"the weight is 0": 1}
    assert_equals_weighted(report, frame, good, frame.w, "logistic")
    score, figures = Model(report["accepted"]).score(frame).score, report["rounds"][0]["evaluation"]
    assert figures["auc"] == pytest.approx(roc_auc_score(good, score, sample_weight=frame.w), abs=1e-4)
    group, own = figures["sensitive"]["race"]["groups"][0], frame.race == "a"
    mean = sm.WLS((score[own] >= 0.5) * 1.0, np.ones(own.sum()), frame.w[own]).fit(cov_type="HC0")
    rate = mean.params.item()
    size = rate * (1 - rate) / mean.bse.item() ** 2
    found = [group[f"approval_rate{part}"] for part in ("", "_low", "_high")]
    assert found == pytest.approx([rate, *proportion_confint(rate * size, size, method="wilson")], abs=1e-4)
    assert group["rows"] == own.sum()


def test_ridge_means_the_same_with_weights_as_with_repeated_rows():
    twice = ROW < 300
    settings = {"model": {"kind": "logistic", "ridge": 9.0}, "audit": NO_FLAGS}
    data = {"features": ["income", "job"]} | APPROVED
    weighted = audit(CLEAN.assign(w=1 + twice), data=data | {"weights": "w"}, **settings)
    settings["model"]["ridge"] *= 1200 / 900
    repeated = audit(pd.concat([CLEAN, CLEAN[twice]]), data=data, **settings)
    assert weighted["accepted"].coef == pytest.approx(repeated["accepted"].coef, rel=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "weights"), [("clear", None), ("pyfhel", "w")])
def test_split_data_takes_the_same_settings(tmp_path, backend, weights):
    divide(tmp_path, RAW)
    shared = {"data": LENDER | APPROVED | {"weights": weights}, "audit": NO_FLAGS}
    found, pooled = split_audit(tmp_path, backend, **shared), audit(RAW, **shared)
    assert_equals_weighted(found, by_hand(RAW), GOOD, RAW.w if weights else pd.Series(1.0, ROW), "linear")
    one, other = (report["rounds"][0]["evaluation"] for report in (found, pooled))
    assert one["auc"] == pytest.approx(other["auc"], abs=2e-4)
    for name, figures in other["sensitive"].items():
        own = one["sensitive"][name]
        expected = pd.DataFrame(figures["groups"]).drop(columns="auc")  # which needs more rows on split data
        pd.testing.assert_frame_equal(pd.DataFrame(own["groups"]), expected, rtol=2e-3)
        assert own["predicted_r2"] == pytest.approx(figures["predicted_r2"], abs=2e-4)


def actions():
    action = np.where(GOOD, 1 + ROW % 2, 3 + (ROW % 5 == 0))
    return CLEAN.assign(action=action, tenure=CLEAN.tenure.mask((CLEAN.race == "b") & (ROW % 3 > 0)))


@pytest.mark.parametrize("split", [False, True])
def test_filters_labels_and_the_account_of_rows(tmp_path, split):
    frame = actions()
    data = {"target": "action", "positive": ["1", "2"], "negative": ["3"], "only": {"year": ["2019", "2020", "2021"]}}
    data |= {"features": ["income", "tenure"], "sensitive": ["race"]}
    divide(tmp_path, frame)
    report = split_audit(tmp_path, data=data) if split else audit(frame, data=data)
    eligible = frame[frame.year <= 2021]
    used = eligible[eligible.action < 4].dropna()
    assert_equals_statsmodels(report, used, used.action < 3)
    account = report["left_out"]
    assert sum(account["reasons"].values()) == report["rows"]["dropped"] == 900 - len(used)
    rows, kept = (frame.race == "b").sum(), (eligible.race == "b").sum()
    lost = kept - (used.race == "b").sum()
    assert account["by_group"]["race"][1] == {"label": "b", "rows": rows, "filtered": rows - kept, "lost": lost}
    assert account["by_outcome"][3]["lost"] == (eligible.action == 4).sum()
    assert any(warning.startswith("Rows were lost unevenly by race") for warning in account["warnings"])


@pytest.mark.parametrize("split", [False, True])
def test_a_held_out_share_is_tested_and_not_trained_on(tmp_path, split):
    frame = CLEAN.assign(job=CLEAN.job.mask(ROW < 3, pd.Series(["x", "y", "z"])))
    data = {"features": ["income", "job"], "sensitive": ["race"], "holdout": 0.5}
    divide(tmp_path, frame)
    report = split_audit(tmp_path, data=data, audit=NO_FLAGS) if split else audit(frame, data=data, audit=NO_FLAGS)
    shuffled = frame.sample(frac=1, random_state=0)  # the draw must follow neither the order nor the mode
    aside = frame.index.isin(shuffled.index[fitter_of(task_of(shuffled, data)).rows.test.positions])
    assert 447 <= aside.sum() <= 450
    assert not aside[:3].any()
    trained = frame[~aside]
    joined = trained.assign(job=trained.job.replace(["x", "y", "z"], trained.job.mode()[0]))  # too few for a term
    assert_equals_statsmodels(report, joined, trained.y)
    figures, errors = report["rounds"][0]["evaluation"], Model(report["accepted"]).predict(frame) - frame.y
    assert figures["on"] == "test"
    assert figures["rows"] == report["rows"]["held_out"] == aside.sum()
    assert figures["rmse"] == pytest.approx(np.sqrt(np.mean(errors[aside] ** 2)), rel=1e-3)
    assert figures["sensitive"]["race"]["groups"][0]["rows"] == (frame.race[aside] == "a").sum()


def test_dates_are_left_out_or_read_as_days():
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(ROW % 60, "D")
    frame, data = CLEAN.assign(opened=opened.astype(str)), {"features": ["income", "opened"]}
    report = audit(frame, data=data)
    assert list(report["accepted"].coef) == ["intercept", "income"]
    assert "holds dates" in report["notes"][0]
    report = audit(frame, data=data | {"dates": ["opened"]})
    assert_equals_statsmodels(report, frame.assign(opened=18262 + ROW % 60), frame.y)
    day_first = frame.assign(opened=opened.strftime("%d/%m/%Y"))
    model = Model(audit(day_first, data=data | {"dates": ["opened"]})["accepted"])
    assert model.predict(day_first[31:32]) == pytest.approx(model.predict(frame[31:32]))  # 01/02/2020


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"weights": "y", "target": "income"}, "negative in"),
        ({"weights": "year", "features": ["year"]}, "no other role"),
        ({"only": {"job": ["nurce"]}}, "Did you mean 'nurse'"),
        ({"bins": {"year": [2021, 2020]}}, "must rise"),
        ({"bins": {"job": [1]}}, "'job' should hold numbers"),
        ({"target": "action", "positive": ["1", "2"]}, "only two are allowed"),
        ({"target": "action", "positive": "1", "negative": ["1"]}, "both `positive` and `negative`"),
        ({"holdout": 0.0001}, "too few"),
        ({"dates": ["job"]}, "not every cell of it is a date"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        audit(actions(), data={"features": ["job"]} | data)


@pytest.mark.slow
def test_the_parity_command_takes_weights_filters_and_gaps(tmp_path):
    RAW.to_csv(tmp_path / "all.csv")
    divide(tmp_path, RAW)
    options = "--score y --sensitive race --favourable high --cut-off 0 --on-missing level --weights w --json"
    options += " --only year=2019 --only year=2020 --given tenure --code tenure=-9 --code tenure=Exempt"
    plain, encrypted = (
        json.loads(fairfhe("parity", *f"{table} {options}".split(), cwd=tmp_path).stdout)
        for table in ("all.csv", "comp.csv --ml-data ml.csv --key id")
    )
    rows = RAW[RAW.year < 2021]
    expected = parity.group_figures(rows.y, rows.race.fillna("missing"), favourable="high", cut_off=0, weights=rows.w)
    for found in (plain, encrypted):
        assert [group["approval_rate"] for group in found["groups"]] == pytest.approx(expected.approval_rate, abs=1e-4)
    assert encrypted["p_value"] == pytest.approx(plain["p_value"], rel=1e-3)


@pytest.mark.slow
def test_a_dry_run_from_comps_host(home, tmp_path):
    divide(tmp_path, CLEAN)
    options = [*sets(f"data.path={tmp_path}/comp.csv", "split.key=id"), "--dry-run"]
    with listening(home, "--data", tmp_path / "ml.csv", "--workers", 1) as ml:
        done = fairfhe(*comp(home, ml.endpoint, tmp_path / "out", *options))
        ml.wait_for("The audit has ended")
    assert "900 used" in done.stdout
    assert "expect roughly" in done.stdout
    assert not (tmp_path / "out").exists()


def test_one_warning_names_every_group_that_lost_more_rows():
    race = np.resize(["a", "a", "b", "c"], len(CLEAN))
    frame = CLEAN.assign(race=race, tenure=CLEAN.tenure.mask((race != "a") & (ROW % 3 == 0)))
    report = audit(frame, data={"features": ["income", "tenure"], "sensitive": ["race"]})
    uneven = [warning for warning in report["left_out"]["warnings"] if "by race" in warning]
    assert uneven == ["Rows were lost unevenly by race: 33% of b, 33% of c, against 0% of a."]
