"""A short program for each public module."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fairfhe
from fairfhe import actors, parity, wald
from fairfhe.model import Model
from tests.support.stored import assert_saved_whole, opened

STORED = Path(__file__).parent / "stored"
LOANS = pd.read_csv(STORED / "loans.csv")


@pytest.mark.slow
def test_actors(tmp_path):
    result = actors.audit(
        LOANS,
        target="approved",
        sensitive=["age"],
        positive="yes",
        features=["income", "job"],
        kind="logistic",
        test_data=LOANS[:200],
        settings={"crypto": {"backend": "clear"}, "audit": {"alpha": 1e-6}},
        workers=1,
    )
    x = pd.get_dummies(LOANS[["income", "job"]], drop_first=True, dtype=float)
    expected = sm.Logit(LOANS.approved == "yes", sm.add_constant(x)).fit(disp=0)
    assert result.status == "accepted"
    assert list(result.model.coef) == pytest.approx(list(expected.params), abs=2e-3)
    assert isinstance(result.report, dict) and json.loads(json.dumps(result.report))["test_rows"]["used"] == 200
    assert {"round", "terms", "flagged", "accuracy", "auc"} <= set(result.rounds)
    assert {"round", "sensitive", "term", "coef", "se", "coef_with", "se_with", "wald", "p"} <= set(result.tests)
    result.save(tmp_path)
    assert Model.load(tmp_path / "model.json").coef.equals(result.model.coef)


@pytest.mark.parametrize("results", ["pooled", "split"])
def test_a_stored_report_opens_whole(tmp_path, results):
    report = json.loads((STORED / results / "report.json").read_text())
    result = opened(STORED / results)
    assert result.report == report and result.rounds.flagged.tolist() == [["tenure"], []]
    assert result.tests.query("flagged").term.tolist() == ["tenure"]
    result.save(tmp_path)
    assert_saved_whole(tmp_path, report)
    assert "tenure" in (tmp_path / "report.html").read_text()


def test_model():
    model, released = Model.load(STORED / "pooled/model.json"), pd.read_csv(STORED / "scores.csv")
    rows = LOANS.head(20)
    assert list(model.coef.index) == ["intercept", "income", "job=clerk", "job=trade"]
    assert list(model.score(rows, reasons=1).score) == pytest.approx(list(released.score))
    assert list(model.predict(rows)) == list(released.prediction)
    assert list(model.predict_proba(rows)[:, 1]) == pytest.approx(list(released.score.clip(0, 1)))
    with pytest.raises(fairfhe.InputError):
        model.predict(rows.assign(job="pilot"))


def test_wald():
    theta, covariance = [1.0, 2.0, 1.6], np.diag([0.04, 0.25, 0.05])
    test = wald.wald_test(theta, covariance, h=[1, 0, -1], c=0.0)
    assert (test.statistic, test.df, test.p_value) == pytest.approx((4.0, 1, 0.0455003))


def test_parity_tests():
    kernel = parity.kci(LOANS.risk, LOANS.sex, LOANS.income, null="gamma", width="empirical", seed=0)
    assert kernel.p_value == pytest.approx(json.loads((STORED / "parity.json").read_text())["p_value"])
    for joint in (False, True):
        test = parity.rcot(LOANS.risk, LOANS.age, given=LOANS.income, joint=joint, seed=1)
        assert test.p_value < 1e-6 < test.statistic
    swept = parity.threshold_sweep(LOANS.risk, LOANS.age, LOANS.income, thresholds=[50], seed=0)
    assert swept.at_or_above[0] == (LOANS.age >= 50).sum() and swept.p_value[0] < 1e-6


def test_parity_measures():
    decision = LOANS.risk > 0
    rates = decision.groupby(LOANS.sex).mean()
    gaps = parity.demographic_parity(decision, LOANS.sex)
    assert gaps.largest == pytest.approx(np.ptp(rates.to_numpy()))
    assert gaps.within(1) and gaps.counts.to_numpy().sum() == 400
    odds = parity.equalised_odds(decision, LOANS.sex, LOANS.repaid)
    assert odds.gap.equals(parity.conditional_parity(decision, LOANS.sex, LOANS.repaid, distance="total-variation").gap)
    assert parity.equal_opportunity(decision, LOANS.sex, LOANS.repaid, favourable=1).largest == odds.gap["1"]
    assert parity.functional_blindness(lambda rows: rows.income, LOANS, "sex")
    moved = parity.counterfactual_fairness(lambda rows: rows.age, LOANS, lambda rows, v: rows.assign(age=v), [30, 60])
    assert (moved == 30).all()
    assert parity.individual_fairness([0, 1], [0.0, 0.25]).excess.tolist() == [0.75, 0.75]
    groups = parity.intersection(LOANS.sex, parity.cut(LOANS.age, at=62))
    options = {"favourable": "high", "cut_off": 0.001, "deserving": LOANS.repaid}
    table = parity.group_figures(LOANS.risk, groups, reference="M & under 62", **options)
    assert table.approval_rate["F & 62 and over"] == decision[(LOANS.sex == "F") & (LOANS.age >= 62)].mean()


@pytest.mark.parametrize(
    ("method", "kind", "sensitive", "given"),
    [
        ("markov", parity.MarkovRepair, "sex", "repaid"),
        ("gaussian", parity.GaussianRepair, "sex", "repaid"),
        ("cross-subsidy", parity.CrossSubsidy, "share", "income"),
    ],
)
def test_parity_repairs(tmp_path, method, kind, sensitive, given):
    """The stored repairs are applied by `test_a_repair_applies`, with the command."""
    fitted = kind.fit(LOANS.risk, LOANS[[sensitive]], LOANS[given])
    fitted.save(tmp_path / "repair.json")
    released = json.loads((STORED / f"{method}.json").read_text())
    assert json.loads((tmp_path / "repair.json").read_text()).keys() >= released.keys() and fitted.cost >= 0
    seed = {} if method == "cross-subsidy" else {"seed": 1}
    assert fitted.evaluate(LOANS.risk, LOANS[[sensitive]], LOANS[given], **seed)["cost"] >= 0
