"""Definitions, group figures and tests, against causal-learn, Fairlearn, SciPy and statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from causallearn.utils.KCI.KCI import KCI_CInd
from fairlearn import metrics
from helpers import APPROVED, FEATURES, audit, design, fairfhe, loans
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from fairfhe import InputError, parity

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


def simulate(case, rows, seed, effect=0.0):
    rng = np.random.default_rng(seed)
    z, e, f = rng.normal(size=(3, rows))
    if case == "continuous":
        return np.sin(2 * z) + z + e + effect * f, z + z**2 / 2 + f, z
    if case == "heteroscedastic":
        return z + (0.3 + abs(z)) * (e + effect * f), z + (0.3 + abs(z)) * f, z
    a = rng.random(rows) < expit(2 * z)
    return z + (0.3 + np.exp(-(z**2))) * e + 3 * effect * a, a, z


@pytest.mark.parametrize(
    ("test", "case", "rows"),
    [
        ("rcot", "continuous", 1000),
        ("rcot", "heteroscedastic", 1000),
        ("rcot", "binary", 1000),
        ("kci", "continuous", 250),
    ],
)
def test_false_positives_are_near_five_percent_and_alternatives_are_found(test, case, rows):
    def rejections(runs, effect):
        return np.mean(
            [getattr(parity, test)(*simulate(case, rows, i, effect), seed=i).p_value < 0.05 for i in range(runs)]
        )

    assert 0.015 <= rejections(200, 0.0) <= 0.095
    assert rejections(20, 0.4) >= 0.9


def test_many_columns_given_draw_a_warning():
    z = np.random.default_rng(0).normal(size=(300, 6))
    assert "6 columns given" in parity.rcot(z.sum(axis=1) + LOANS.y[:300], z[:, 0] > LOANS.tenure[:300], z).warnings[0]


@pytest.mark.parametrize("test", [parity.rcot, lambda *a, **k: parity.kci(*a, width="median", null="simulated", **k)])
def test_ties_sorted_files_and_seeds(test):
    group = np.repeat(["a", "b"], [560, 90])
    tied = np.where(np.random.default_rng(0).random(650) < np.where(group == "a", 0.05, 0.4), 1.0, 0.0)
    first = test(tied, group, LOANS.year[:650], seed=3)
    assert first.p_value < 0.01 and first.seed == 3 and first == test(tied, group, LOANS.year[:650], seed=3)
    for bad in (np.ones(650), np.where(tied, np.nan, 1)):
        with pytest.raises(InputError):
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
    assert odds.within(odds.largest) and not odds.within(odds.largest / 2) and odds.counts.sum().sum() == 900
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


def test_group_figures_equal_fairlearn():
    groups = parity.intersection(LOANS.race, parity.cut(LOANS.age, 45))
    table = parity.group_figures(
        LOANS.y, groups, favourable="high", cut_off=0.3, deserving=GOOD, reference="a & under 45"
    )
    names = {"approval_rate": metrics.selection_rate, "false_denial_rate": metrics.false_negative_rate}
    expected = metrics.MetricFrame(
        metrics=names | {"false_approval_rate": metrics.false_positive_rate, "rows": metrics.count},
        y_true=GOOD,
        y_pred=LOANS.y >= 0.3,
        sensitive_features=groups.astype(str),
    ).by_group
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected)
    row, one, other = (
        table.loc["b & 45 and over"],
        LOANS.y[groups == "b & 45 and over"],
        LOANS.y[groups == "a & under 45"],
    )
    assert (row.approval_rate_low, row.approval_rate_high) == pytest.approx(
        proportion_confint(row.approved, row.rows, method="wilson")
    )
    risk = stats.contingency.relative_risk(int(row.approved), len(one), int((other >= 0.3).sum()), len(other))
    assert (row.adverse_impact_ratio_low, row.adverse_impact_ratio_high) == pytest.approx(
        tuple(risk.confidence_interval())
    )
    assert row.smd == pytest.approx(stats.ttest_ind(one, other).statistic * np.sqrt(1 / len(one) + 1 / len(other)))


def test_probabilities_direction_and_the_cut():
    options = {"cut_off": 0.0, "deserving": GOOD}
    labelled = parity.group_figures(LOANS.y, LOANS.race, favourable="high", **options)
    mirrored = parity.group_figures(-LOANS.y, pd.get_dummies(LOANS.race), favourable="low", **options)
    pd.testing.assert_frame_equal(labelled, mirrored)
    assert list(parity.cut([61.9, 62], 62)) == ["under 62", "62 and over"]


def test_tiny_groups_and_groups_with_no_approvals_get_no_ratio():
    groups = ["large"] * 100 + ["tiny"] * 3 + ["refused"] * 40
    table = parity.group_figures([1, 0] * 50 + [1] * 3 + [0] * 40, groups, favourable="high", cut_off=0.5)
    assert table.status.to_dict() == {
        "large": "ok",
        "refused": "undefined: no approvals",
        "tiny": "insufficient evidence",
    }
    assert table.adverse_impact_ratio.isna().all() and table.rows.tolist() == [100, 40, 3]


def test_every_round_of_an_audit_is_evaluated():
    frame = loans(900, proxy=2)
    settings = {"data": {"features": FEATURES} | APPROVED, "model": {"kind": "logistic"}}
    rounds = audit(frame, **settings, parity={"given": ["approved"], "cuts": {"age": 50}})["rounds"]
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


def test_the_parity_command(tmp_path):
    LOANS.to_csv(tmp_path / "scores.csv", index=False)
    command = ["parity", tmp_path / "scores.csv", "--score", "y", "--sensitive", "age", "--given", "income"]
    found = json.loads(fairfhe(*command, "--json", "--sweep", 50).stdout)
    assert found["statistic"] == pytest.approx(parity.kci(LOANS.y, LOANS.age, LOANS.income).statistic)
    assert found["sweep"][0]["at_or_above"] == (LOANS.age >= 50).sum()
    text = fairfhe(*command, "--at", 62, "--favourable", "high", "--cut-off", 0, "--outcome", "approved=YES").stdout
    assert f"62 and over: {(LOANS.age >= 62).sum()} rows, approval rate 1.00" in text
    assert fairfhe(*command, "--cut-off", 0).returncode == 2
