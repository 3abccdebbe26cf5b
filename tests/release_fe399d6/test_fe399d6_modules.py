"""Short programs for the Python functions that the release added."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline

import fairfhe
from fairfhe import actors, parity
from fairfhe.model import Model
from tests.support.stored import assert_saved_whole, opened

STORED = Path(__file__).parent / "stored"
LOANS = pd.read_csv(STORED / "loans.csv")
COMP, ML = pd.read_csv(STORED / "comp.csv"), pd.read_csv(STORED / "ml.csv")
REPAID = LOANS.repaid == "yes"
NUMBERS = ["income", "debt", "history"]
AGAINST_MEN = {"parity": {"reference": {"sex": "M"}}}
CLEAR = {"crypto": {"backend": "clear"}}
AUDIT = CLEAR | {"audit": {"alpha": 1e-6}, "parity": {"favourable": "high", "reference": {"sex": "M"}}}


def read(path):
    return json.loads((STORED / path).read_text())


def women(result):
    return result.groups.set_index(["sensitive", "group"]).loc["sex", "F"]


def ratio(approved):
    rates = approved.groupby(LOANS.sex).mean()
    return pytest.approx(rates["F"] / rates["M"], abs=1e-3)


def least_squares(rows, target):
    return pytest.approx(list(sm.OLS(target.astype(float), sm.add_constant(rows[NUMBERS])).fit().params), abs=1e-4)


def test_an_estimator_is_reviewed(tmp_path):
    estimator = LogisticRegression(max_iter=1000).fit(LOANS[NUMBERS], LOANS.repaid)
    result = actors.review(
        estimator,
        LOANS,
        sensitive=["sex"],
        target="repaid",
        positive="yes",
        favourable="high",
        approval_rate=0.25,
        given=["income"],
        settings={"parity": AGAINST_MEN["parity"] | {"form": "linear"}},  # the release's default, which was wrong
    )
    score = pd.Series(estimator.predict_proba(LOANS[NUMBERS])[:, 1])
    adjusted = sm.OLS(score, sm.add_constant(LOANS[["income"]].assign(woman=1.0 * (LOANS.sex == "F")))).fit()
    assert (result.status, result.model) == ("reviewed", None)
    assert result.groups.approved.sum() == 200 and women(result).adverse_impact_ratio == ratio(score.rank() > 600)
    assert women(result).adjusted_gap == pytest.approx(adjusted.params["woman"], rel=1e-3)
    assert result.report["review"]["auc"] == pytest.approx(roc_auc_score(REPAID, score), abs=1e-3)
    assert set(result.columns.column) == set(NUMBERS)
    result.save(tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["status"] == "reviewed"


@pytest.mark.parametrize("score", ["score", LOANS.score[::-1], LOANS.score.to_numpy()], ids=["name", "series", "array"])
def test_scores_are_reviewed(score):
    result = actors.review(
        score, LOANS, sensitive="sex", features=["club"], favourable="low", cut_off=0.005, settings=AGAINST_MEN
    )
    assert women(result).adverse_impact_ratio == ratio(LOANS.score < 0.005)
    assert list(result.findings.query("kind == 'proxy'").column) == ["club"]


@pytest.mark.slow
def test_split_data_is_reviewed_after_private_matching():
    pytest.importorskip("private_set_intersection")
    result = actors.review(
        ML.score,
        COMP,
        sensitive="sex",
        features=["income"],
        favourable="high",
        cut_off=0.005,
        ml_data=ML,
        key="id",
        settings=AGAINST_MEN | CLEAR | {"split": {"match": "private"}},
        workers=1,
    )
    assert women(result).adverse_impact_ratio == ratio(LOANS.score > 0.005)
    assert result.report["protections"]["matching"] == "private"


def test_a_review_refuses_bad_input():
    with pytest.raises(fairfhe.InputError):
        actors.review("score", LOANS, sensitive="absent", favourable="high")


@pytest.mark.slow
def test_split_data_is_audited_with_test_rows():
    training = ML[ML.id <= 1600]
    result = actors.audit(
        COMP[COMP.id <= 1600],
        target="repaid",
        positive="yes",
        sensitive="sex",
        features=NUMBERS,
        ml_data=training,
        key="id",
        test_data=COMP[COMP.id > 1600],
        ml_test_data=ML[ML.id > 1600],
        settings=AUDIT,
        workers=1,
    )
    assert list(result.model.coef) == least_squares(training, training.repaid == "yes")
    assert result.report["test_rows"]["used"] == result.groups.rows.sum() == 200


@pytest.mark.slow
def test_an_audit_holds_rows_out():
    settings = AUDIT | {"data": {"holdout": 0.25, "negative": ["no"]}}
    result = actors.audit(
        LOANS, target="repaid", positive=["yes"], sensitive="sex", features=NUMBERS, settings=settings, workers=1
    )
    assert result.report["rows"]["held_out"] == result.groups.rows.sum() == pytest.approx(200, abs=40)
    assert 0.7 < result.report["rounds"][-1]["evaluation"]["training"]["auc"] < 0.85


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pooled-review", "split-review", "shares", "split-logistic", "untidy", "outside"])
def test_a_stored_report_opens_whole(tmp_path, name):
    report, result = read(f"{name}/report.json"), opened(STORED / name)
    assert result.report == report and result.status == report["status"]
    assert {"kind", "sensitive", "column", "group", "text"} <= set(result.findings)
    assert set(result.findings.kind) >= {finding["kind"] for finding in report["findings"]}

    groups = result.groups.set_index(["sensitive", "group"])
    columns = result.columns.set_index(["sensitive", "column"])
    for sensitive, figures in (report["review"] or report["rounds"][-1]["evaluation"])["sensitive"].items():
        for group in figures["groups"]:
            row = groups.loc[sensitive, group["group"]]
            assert all(row[key] == value for key, value in group.items() if key != "group" and value is not None)
        for column, evidence in figures["columns"].items():
            row = columns.loc[sensitive, column]
            assert all(row[key] == value for key, value in evidence.items() if value is not None)

    result.save(tmp_path)
    assert_saved_whole(tmp_path, report)
    assert (tmp_path / "report.html").stat().st_size and result._repr_html_()


def test_a_stored_search_opens_whole(tmp_path):
    report, path = read("search/report.json"), "alternatives/02-reweighted-5.json"
    alternative = Model.load(STORED / "search" / path)
    result = opened(STORED / "search", {"reweighted 5%": alternative})
    released = pd.DataFrame(report["search"]["candidates"])
    pd.testing.assert_frame_equal(result.candidates[released.columns], released, check_dtype=False)
    scores = pd.read_csv(STORED / "search/alternative-scores.csv")
    assert list(result.alternatives["reweighted 5%"].predict(LOANS.head(len(scores)))) == list(scores.prediction)
    result.save(tmp_path)
    assert Model.load(tmp_path / path).coef.equals(alternative.coef)


@pytest.mark.parametrize(("name", "version"), [("split-logistic", 1), ("untidy", 2)])
def test_a_stored_model_opens_whole(name, version):
    model, released = Model.load(STORED / name / "model.json"), read(f"{name}/model.json")
    scores = pd.read_csv(STORED / name / "scores.csv")
    assert released["format"] == version and model.as_dict().keys() >= released.keys()
    assert model.coef.to_dict() == model.as_dict()["coef"] == released["coef"]
    assert list(model.score(LOANS.head(len(scores))).score) == pytest.approx(list(scores.score))


def test_a_model_is_an_estimator():
    model = Model.load(STORED / "split-logistic/model.json")
    pipeline = make_pipeline(clone(model)).fit(LOANS, REPAID)
    right = model.predict(LOANS) == REPAID
    assert list(model.classes_) == [0, 1] and list(model.feature_names_in_) == NUMBERS
    assert pipeline.score(LOANS, REPAID) == pytest.approx(0.705)
    assert model.score(LOANS, REPAID, sample_weight=LOANS.weight) == pytest.approx(
        np.average(right, weights=LOANS.weight)
    )
    assert get_scorer("roc_auc")(pipeline, LOANS, REPAID) == pytest.approx(0.7804, abs=1e-4)


def test_parity_matches_series_by_label():
    table = parity.group_figures(LOANS.score, LOANS.sex[::-1], favourable="high", cut_off=0.005, reference="M")
    assert table.adverse_impact_ratio["F"] == ratio(LOANS.score > 0.005)


def test_a_sweep_takes_its_test():
    swept = parity.threshold_sweep(LOANS.score, LOANS.income, thresholds=[55], test=parity.rcot, seed=1)
    assert swept.at_or_above[0] == (LOANS.income >= 55).sum() and swept.p_value[0] < 1e-6
