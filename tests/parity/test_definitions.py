"""Definitions of parity and their tests, against causal-learn, Fairlearn, SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from causallearn.utils.KCI.KCI import KCI_CInd, KCI_UInd
from fairlearn import metrics
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fairfhe import InputError, parity
from fairfhe.model import Model
from tests.support.parties import audit
from tests.support.reference import design
from tests.support.tables import APPROVED, FEATURES, loans

LOANS = loans(900)
GOOD = LOANS.approved == "yes"


@pytest.mark.parametrize(
    ("rows", "columns", "width"), [(150, 1, "empirical"), (400, 2, "empirical"), (300, 1, "median")]
)
def test_kci_equals_causal_learn(rows, columns, width):
    rng = np.random.default_rng(rows)
    z = rng.normal(size=(rows, columns))
    a = z[:, :1] + rng.normal(size=(rows, 1))
    x = np.sin(z[:, :1]) + 0.1 * a + rng.normal(size=(rows, 1))
    p, statistic = KCI_CInd(est_width=width).compute_pvalue(x, a, z)
    found = parity.kci(x, a, z, width=width)
    assert (found.statistic, found.p_value) == (pytest.approx(statistic, rel=1e-6), pytest.approx(p, abs=1e-6))
    assert parity.kci(x, a, z, width=width, null="simulated").p_value == pytest.approx(p, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns"), [(150, 1), (400, 2), (1300, 1)])
def test_kci_with_nothing_given_equals_causal_learn(rows, columns):
    rng = np.random.default_rng(rows)
    a = rng.normal(size=(rows, columns))
    x = 2 / np.sqrt(rows) * a[:, :1] + rng.normal(size=(rows, 1))
    p, statistic = KCI_UInd().compute_pvalue(x, a)
    found = parity.kci(x, a)
    assert (found.statistic, found.p_value) == (pytest.approx(statistic, rel=1e-6), pytest.approx(p, abs=1e-6))
    assert parity.kci(x, a, null="simulated").p_value == pytest.approx(p, abs=0.04)


def test_kci_warns_where_it_is_unreliable():
    group, outlying = LOANS.race == "a", LOANS.tenure.mask(LOANS.index == 0, 9999)
    assert parity.kci(LOANS.tenure, group, LOANS.age).warnings == ()
    for arguments, warning in (
        ((LOANS.index % 50 == 0, LOANS.index > 860), "under 10 events"),
        ((outlying, group), "The score is skewed or has an outlier"),
        ((LOANS.y, group, LOANS.income**2), "A given column is skewed"),
        ((LOANS.y[:200], group[:200], LOANS[["age", "tenure", "year"]][:200]), "3 columns given"),
    ):
        assert warning in " ".join(parity.kci(*arguments).warnings)


@pytest.mark.parametrize("test", [parity.rcot, lambda *a, **k: parity.kci(*a, width="median", null="simulated", **k)])
def test_ties_sorted_files_and_seeds(test):
    group = np.repeat(["a", "b"], [560, 90])
    tied = np.where(np.random.default_rng(0).random(650) < np.where(group == "a", 0.05, 0.4), 1.0, 0.0)
    first = test(tied, group, LOANS.year[:650], seed=3)
    assert first.p_value < 0.01
    assert first.seed == 3
    assert first == test(tied, group, LOANS.year[:650], seed=3)
    for bad, reason in ((np.ones(650), "constant"), (np.where(tied, np.nan, 1), "missing")):
        with pytest.raises(InputError, match=reason):
            test(bad, group)


def test_a_score_that_is_a_function_of_what_is_given_has_parity():
    assert parity.rcot(LOANS.year**2, LOANS.age + LOANS.year, LOANS.year).p_value > 0.05


def test_gaps_equal_fairlearn_and_scipy():
    decision, by = LOANS.y > 0, {"sensitive_features": LOANS.race}
    assert parity.demographic_parity(decision, LOANS.race).largest == pytest.approx(
        metrics.demographic_parity_difference(GOOD, decision, **by)
    )
    odds = parity.equalised_odds(decision, LOANS.race, LOANS.approved)
    assert odds.largest == pytest.approx(metrics.equalized_odds_difference(GOOD, decision, **by))
    assert odds.within(odds.largest)
    assert not odds.within(odds.largest / 2)
    assert odds.counts.sum().sum() == 900
    assert parity.equal_opportunity(decision, LOANS.race, LOANS.approved, favourable="yes").largest == pytest.approx(
        metrics.equal_opportunity_difference(GOOD, decision, **by)
    )
    samples = LOANS.y[GOOD], LOANS.y[~GOOD]
    for distance, expected in (
        ("kolmogorov", stats.ks_2samp(*samples)[0]),
        ("wasserstein", stats.wasserstein_distance(*samples)),
    ):
        assert parity.demographic_parity(LOANS.y, GOOD, distance=distance).largest == pytest.approx(expected)
    assert np.isnan(parity.conditional_parity([1, 0, 1], ["a", "b", "a"], [0, 0, 1]).gap["1"])


def test_neighbouring_notions():
    def aged(rows, age):
        return rows.assign(tenure=rows.tenure + (age - rows.age) / 10, age=age)

    assert parity.functional_blindness(lambda rows: rows.tenure, LOANS, "age")
    assert not parity.functional_blindness(lambda rows: rows.age > 70, LOANS, "age")
    assert parity.counterfactual_fairness(lambda rows: rows.tenure, LOANS, aged, [30, 60]).to_numpy() == pytest.approx(
        3
    )
    assert not parity.counterfactual_fairness(lambda rows: rows.income, LOANS, aged, [30, 60]).any()
    assert parity.individual_fairness(expit(LOANS.tenure), LOANS.tenure).empty
    assert parity.individual_fairness([0, 1, 1], [0.0, 0.25, 5]).values.tolist() == [[0, 1, 0.75], [1, 0, 0.75]]


def test_every_round_of_an_audit_is_evaluated():
    frame = loans(900, proxy=2)
    settings = {"data": {"features": FEATURES} | APPROVED, "model": {"kind": "logistic"}}
    parity_settings = {"given": ["approved"], "form": "linear", "cuts": {"age": 50}}
    rounds = audit(frame, **settings, parity=parity_settings)["rounds"]
    assert len(rounds) == 2
    for record in rounds:
        x, figures = design(frame, record["model"]["coef"]), record["evaluation"]
        score, age = expit(x @ pd.Series(record["model"]["coef"])), figures["sensitive"]["age"]
        assert figures["auc"] == pytest.approx(roc_auc_score(frame.approved == "yes", score), abs=1e-4)
        assert age["predicted_r2"]["age"] == pytest.approx(sm.OLS(frame.age, x).fit().rsquared_adj, abs=1e-4)
        assert age["parity_test"]["p_value"] == pytest.approx(
            parity.rcot(score, frame.age, frame.approved).p_value, rel=0.01
        )
        assert age["groups"][1]["approval_rate"] == pytest.approx((score[frame.age >= 50] >= 0.5).mean(), abs=1e-4)
    with pytest.raises(InputError, match="reference group 'old'"):
        audit(frame, **settings, parity={"reference": {"age": "old"}})


@pytest.mark.parametrize(
    "measure",
    [
        lambda x, a, y: parity.group_figures(x, a, favourable="high", cut_off=0, deserving=y).smd.sum(),
        lambda x, a, y: parity.group_figures(x, parity.intersection(a, parity.cut(y, 1)), favourable="low").smd.sum(),
        lambda x, a, y: parity.rcot(x, a, y).statistic,
        lambda x, a, y: parity.kci(x, a, y).statistic,
        lambda x, a, y: parity.threshold_sweep(x, a, y, thresholds=[1]).statistic[0],
        lambda x, a, y: parity.equalised_odds(x > 0, a, y).largest,
        lambda x, a, y: parity.MarkovRepair.fit(x, a, y).evaluate(x, a, y, seed=0)["gap_before"],
        lambda x, a, y: parity.GaussianRepair.fit(x, a, y).evaluate(x, a, y, seed=0)["gap_before"],
        lambda x, a, y: parity.CrossSubsidy.fit(x, a / 2, y).evaluate(x, a / 2, y)["cost"],
    ],
)
def test_series_with_the_same_labels_are_matched_by_label(measure):
    x, a, y = LOANS.y[:300], (LOANS.age[:300] > 45) * 1, GOOD[:300] * 1
    expected = measure(x, a, y)
    assert measure(x, a.sort_values(), y.sample(frac=1, random_state=0)) == pytest.approx(expected)
    assert measure(x, a.set_axis(range(1000, 1300)), y.to_numpy()) == pytest.approx(expected)
    with pytest.raises(InputError, match="repeated labels"):
        measure(x.set_axis([0, 1] * 150), a.set_axis([1, 0] * 150), y.set_axis([0, 1] * 150))


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_the_scores_units_change_nothing(factor):
    for measure in (
        lambda x: parity.group_figures(x, LOANS.race, favourable="high").smd.sum(),
        lambda x: parity.rcot(x, LOANS.race, LOANS.income * factor).statistic,
        lambda x: parity.kci(x, LOANS.race).statistic,
    ):
        assert measure(LOANS.y * factor) == pytest.approx(measure(LOANS.y))
    for repair, sensitive in ((parity.GaussianRepair, LOANS.race), (parity.CrossSubsidy, expit(LOANS.tenure))):
        with pytest.raises(InputError, match="Rescale"):
            repair.fit(LOANS.y * factor, sensitive, LOANS.age)


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_one_cut_off_serves_accuracy_approvals_and_scoring(kind):
    settings = {"data": {"features": FEATURES} | APPROVED, "model": {"kind": kind}}
    report = audit(LOANS, **settings, parity={"cut_off": 0.7})
    scored, figures = Model(report["accepted"]).score(LOANS), report["rounds"][-1]["evaluation"]
    approved = scored.score >= 0.7
    assert report["accepted"].format == 2
    assert scored.prediction.tolist() == approved.tolist()
    assert figures["accuracy"] == pytest.approx((approved == GOOD).mean(), abs=1e-4)
    assert sum(group["approved"] for group in figures["sensitive"]["age"]["groups"]) == approved.sum()
    for cut_off in (70, -0.1, float("nan")):
        with pytest.raises(InputError, match="cut_off"):
            audit(LOANS, **settings, parity={"cut_off": cut_off})
