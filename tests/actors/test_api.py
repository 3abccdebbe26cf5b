"""Reviews and audits from Python, and the accepted model among scikit-learn's tools."""

import html
import json
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors import AuditResult, audit, review
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from fairfhe import InputError
from fairfhe.model import Model
from tests.support.paths import STORED_53C1BBE

CLEAR = {"settings": {"crypto": {"backend": "clear"}}, "workers": 1}
FEATURES = ["income", "height"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def loans(rows=1200):
    rng = np.random.default_rng(0)
    male = rng.random(rows) < 0.6
    income, height = rng.normal(0.8 * male), rng.normal(3.0 * male)
    outcome = np.where(income + rng.logistic(size=rows) > 0, "good", "bad")
    table = pd.DataFrame({"male": male.astype(int), "income": income, "height": height, "outcome": outcome})
    return table.set_axis(rng.permutation(rows) + 5000)


LOANS = loans()
GOOD = LOANS.outcome == "good"
LOGIT = LogisticRegression().fit(LOANS[FEATURES], LOANS.outcome)
CHANCE = pd.Series(LOGIT.predict_proba(LOANS[FEATURES])[:, 1], LOANS.index)
COMP = LOANS[["male"]].rename_axis("id")
ML = LOANS.drop(columns="male").rename_axis("id").sample(frac=1, random_state=0)


def reviewed(source, data=LOANS, **options):
    usual = {"sensitive": "male", "target": "outcome", "positive": "good", "favourable": "high", "approval_rate": 0.5}
    return review(source, data, **usual | CLEAR | options)


def ratio(result):
    return result.groups.set_index("group").adverse_impact_ratio["0"]


def plain_ratio(scores):
    rates = (pd.Series(scores, LOANS.index) >= np.median(scores)).groupby(LOANS.male).mean()
    return pytest.approx(rates[0] / rates[1], abs=0.005)


@pytest.fixture(scope="module")
def model():
    options = {"target": "outcome", "sensitive": "male", "positive": ["good"], "features": ["income"]}
    return audit(LOANS, kind="logistic", **options | CLEAR).model


def test_an_estimator_is_reviewed():
    result = reviewed(LOGIT, LOANS.assign(unread=1.0, score=0.0))
    assert result.status == "reviewed"
    assert result.model is None
    assert ratio(result) == plain_ratio(CHANCE)
    assert result.columns.set_index("column").proxy.to_dict() == {"income": False, "height": True}
    assert set(result.findings.kind) == {"proxy", "disparity"}
    assert result.tests.empty
    assert "wald" in result.tests


@pytest.mark.parametrize(
    "source",
    [
        CHANCE.to_numpy(),
        CHANCE.sort_values(),
        LogisticRegression().fit(LOANS[FEATURES], GOOD),
    ],
    ids=["array", "reordered Series", "coded classes"],
)
def test_other_forms_of_the_same_score(source):
    assert ratio(reviewed(source, features=FEATURES)) == plain_ratio(CHANCE)


def test_a_column_is_not_its_own_feature():
    table = LOANS.assign(vendor=CHANCE)
    for source in ("vendor", table.vendor):
        assert list(reviewed(source, table).columns.column) == FEATURES


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_the_score_is_for_the_positive_class(estimator):
    estimator.fit(LOANS[FEATURES], LOANS.outcome)
    result = reviewed(estimator, target=None, positive="bad", favourable="low")
    assert ratio(result) == plain_ratio(estimator.decision_function(LOANS[FEATURES]))


@pytest.mark.slow
def test_a_regressor_and_an_accepted_model(model):
    regressor = LinearRegression().fit(LOANS[["income"]], GOOD)
    assert ratio(reviewed(regressor)) == ratio(reviewed(model)) == plain_ratio(LOANS.income)
    for_zero = Model(model._record.model_copy(update={"positive": "0"}))
    assert ratio(reviewed(for_zero, target=None, positive=0)) == plain_ratio(LOANS.income)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (CHANCE.reset_index(drop=True), {}, "matched by index"),
        (LOGIT.predict_proba(LOANS[FEATURES]), {}, "one for each"),
        (LOGIT, {"positive": None}, "Set `positive`"),
        (LogisticRegression().fit(LOANS[FEATURES], ~GOOD), {}, "class 1 stands for"),
        (LogisticRegression().fit(LOANS[FEATURES], ~GOOD), {"target": None}, "classes are 0 and 1"),
        (LogisticRegression(), {}, "Fit it"),
        (LOGIT, {"data": LOANS.drop(columns="height")}, "height"),
        (LOGIT, {"key": "id"}, "needs both"),
        (LOGIT, {"ml_data": ML}, "needs both"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(InputError, match=message):
        reviewed(source, **options)


def test_warnings():
    def reading(columns):
        pipeline = make_pipeline(make_column_transformer(("passthrough", columns)), LogisticRegression())
        return pipeline.fit(LOANS.drop(columns="outcome"), LOANS.outcome)

    reviewed(reading(FEATURES))
    with pytest.warns(UserWarning, match="reads the sensitive column 'male'"):
        reviewed(reading([*FEATURES, "male"]))


def test_a_review_of_a_number_is_refused_until_its_good_side_is_stated():
    with pytest.raises(InputError, match="good for the applicant"):
        reviewed(LOGIT, favourable=None)


@pytest.mark.slow
def test_a_split_review_equals_the_pooled_one(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    mixed = ML.assign(note=[1, "Exempt"] * (len(ML) // 2), band=pd.cut(ML.income, 3))
    split, pooled = reviewed(LOGIT, COMP, ml_data=mixed, key="id"), reviewed(LOGIT)
    assert ratio(split) == pytest.approx(ratio(pooled), abs=1e-3)
    assert split.columns.proxy.equals(pooled.columns.proxy)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_split_audit_equals_the_pooled_one():
    options = {"target": "outcome", "sensitive": "male", "positive": "good"} | CLEAR
    split, pooled = audit(COMP, ml_data=ML, key="id", **options), audit(LOANS, **options)
    assert split.model.coef.to_dict() == pytest.approx(pooled.model.coef.to_dict(), abs=1e-4)


def test_the_notebook_shows_the_page_in_a_frame(tmp_path):
    result = reviewed(LOGIT)
    result.save(tmp_path)
    shown = result._repr_html_()
    assert shown.startswith("<iframe")
    assert "<style" not in shown
    assert (tmp_path / "report.html").read_text(encoding="utf-8") in html.unescape(shown)


def test_an_audit_with_no_model_has_empty_tables_and_says_so():
    report = json.loads((STORED_53C1BBE / "pooled/report.json").read_text())
    failed, full = AuditResult(report | {"status": "no-features", "reason": "No term is left."}, None), reviewed(LOGIT)
    with pytest.warns(UserWarning, match="clears nothing"):
        for name in ("findings", "groups", "columns"):
            assert getattr(failed, name).empty
            assert list(getattr(failed, name)) == list(getattr(full, name))


@pytest.mark.slow
def test_the_model_ends_a_pipeline(model):
    raw, before = LOANS.rename(columns=str.upper), model.as_dict()
    pipeline = clone(make_pipeline(FunctionTransformer(lambda rows: rows.rename(columns=str.lower)), model))
    check_is_fitted(pipeline.fit(raw, ~GOOD))
    assert pipeline[-1].as_dict() == before
    assert is_classifier(pipeline)
    assert list(pipeline.classes_) == [0, 1]
    assert pipeline.score(raw, GOOD) == pytest.approx(np.mean(model.predict(LOANS) == GOOD))
    whole = [(np.arange(len(raw)), np.arange(len(raw)))]
    auc = cross_val_score(pipeline, raw, GOOD, cv=whole, scoring="roc_auc", error_score="raise")
    assert auc == pytest.approx([roc_auc_score(GOOD, LOANS.income)])
    assert cross_val_score(model, LOANS, GOOD, scoring="f1", error_score="raise").min() > 0.5
    assert "reason_1" in model.score(LOANS, 1)


@pytest.mark.slow
def test_the_model_refuses_what_it_cannot_measure(model):
    for call in (model.fit, model.score):
        with pytest.raises(InputError, match="1 for the positive label"):
            call(LOANS, LOANS.outcome)
    with pytest.raises(InputError, match="no prediction"):
        model.score(LOANS.assign(income=LOANS.income.shift()), GOOD)


@pytest.mark.slow
def test_a_model_of_a_quantity_is_a_regressor(model):
    numeric = Model(model._record.model_copy(update={"kind": "linear", "target_coding": None}))
    assert is_regressor(numeric)
    assert not hasattr(numeric, "classes_")
    assert numeric.score(LOANS, LOANS.height) == pytest.approx(r2_score(LOANS.height, numeric.predict(LOANS)))


@pytest.mark.slow
def test_scikit_learn_is_optional():
    code = "import sys; from fairfhe.actors import review; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
