"""Each group's AUC and calibration, and the limits on false denials and calibration."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_negative_rate
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import confint_proportions_2indep

from fairfhe._evidence.score_vectors import _large_bins
from fairfhe._records.report import Report
from fairfhe._report import workbook as sheets
from fairfhe._report.comparison import finding_changes
from fairfhe._report.page import render
from tests.support.parties import group_of, reviewed


def scored_loans(rows=8000):
    """The score is right for group a, and underrates group b."""
    rng = np.random.default_rng(0)
    race, odds = rng.choice(["a", "b"], rows, p=[0.7, 0.3]), rng.normal(0, 1.2, rows)
    repaid = rng.random(rows) < expit(odds + 0.8 * (race == "b"))
    columns = {"race": race, "p": expit(odds), "repaid": repaid.astype(int), "w": rng.uniform(0.5, 2, rows)}
    return pd.DataFrame(columns | {"income": rng.normal(size=rows)})


LOANS = scored_loans()
TARGET = {"target": "repaid", "features": ["income"]}
LIMITS = {"false_denials": 0.03, "calibration": 0.03}
judged = partial(reviewed, data=TARGET, parity={"cut_off": 0.5}, policy=LIMITS)


def breaches(report):
    return {(each["kind"], each["group"]) for each in report["findings"] if each["kind"] in LIMITS}


@pytest.fixture(scope="module")
def report():
    return judged(LOANS, "p")


@pytest.mark.slow
def test_the_figures_equal_fairlearn_s_with_weights_and_unknown_outcomes(review):
    frame = LOANS.assign(repaid=LOANS.repaid.where(LOANS.index % 5 > 0))
    found, known = review(frame, "p", data=TARGET | {"weights": "w"}, parity={"cut_off": 0.5}), frame.dropna()
    metrics = {
        "auc": roc_auc_score,
        "observed": lambda y, p, sample_weight: np.average(y, weights=sample_weight),
        "expected": lambda y, p, sample_weight: np.average(p, weights=sample_weight),
        "calibration": lambda y, p, sample_weight: np.average(y - p, weights=sample_weight),
        "false_denial_rate": lambda y, p, sample_weight: false_negative_rate(y, p >= 0.5, sample_weight=sample_weight),
    }
    weights = {name: {"sample_weight": known.w} for name in metrics}
    expected = MetricFrame(
        metrics=metrics, y_true=known.repaid, y_pred=known.p, sensitive_features=known.race, sample_params=weights
    )
    for label, figures in expected.by_group.iterrows():
        group = group_of(found, label)
        assert group["known_outcomes"] == (known.race == label).sum()
        for name, value in figures.items():
            is_binned = name == "auc" and found["scenario"].get("split")
            assert group[name] == pytest.approx(value, abs=1e-3 if is_binned else 6e-5), name


def test_the_curve_equals_scikit_learn_s_and_leaves_out_small_points(review):
    few = LOANS[:100].assign(race="c")
    frame = pd.concat([LOANS.assign(race="a"), LOANS.assign(race="b"), few], ignore_index=True)
    found = review(frame, "p", data=TARGET)
    curve = pd.DataFrame(group_of(found, "a")["calibration_curve"])
    observed, expected = calibration_curve(LOANS.repaid, LOANS.p, n_bins=10, strategy="quantile")
    assert curve.rows.sum() == len(LOANS)
    assert curve[["observed", "expected"]].to_numpy() == pytest.approx(np.c_[observed, expected], abs=3e-3)
    assert group_of(found, "c")["calibration_curve"] == []


def test_a_bin_between_ties_never_holds_few_rows():
    assert np.bincount(_large_bins(np.repeat([0.1, 0.2, 0.3, 0.4], [500, 1, 500, 2]), 10)).tolist() == [500, 503]


def test_the_underrated_group_is_found_with_newcombe_s_interval(report):
    assert breaches(report) == {("false_denials", "b"), ("calibration", "b")}
    a, b = (LOANS[(LOANS.race == label) & (LOANS.repaid == 1)].p < 0.5 for label in "ab")
    low, high = confint_proportions_2indep(b.sum(), len(b), a.sum(), len(a), method="newcomb")
    assert any(f"({100 * low:.1f} to {100 * high:.1f})" in each["text"] for each in report["findings"])


def test_a_risk_gives_the_same_findings(report):
    risk = judged(LOANS.assign(p=1 - LOANS.p), "p", parity={"cut_off": 0.5, "favourable": "low"})
    assert breaches(risk) == breaches(report)
    assert group_of(risk, "b")["calibration"] == pytest.approx(-group_of(report, "b")["calibration"])


def test_the_reference_can_be_behind_unless_the_policy_ignores_that():
    parity = {"cut_off": 0.5, "reference": {"race": "b"}}
    assert breaches(judged(LOANS, "p", parity=parity)) == {("false_denials", "b"), ("calibration", "b")}
    assert not breaches(judged(LOANS, "p", parity=parity, policy=LIMITS | {"against_reference": False}))


@pytest.mark.parametrize(("up_to", "is_accepted"), [(0.3, True), (0.05, False)])
def test_a_gap_is_accepted_only_up_to_its_bound(up_to, is_accepted):
    entry = {"kind": "calibration", "sensitive": "race", "group": "b", "up_to": up_to}
    entry |= {"owner": "Model risk", "reason": "Minute 12", "until": "2999-01-01"}
    (finding,) = judged(LOANS, "p", policy={"calibration": 0.03, "accepted": [entry]})["findings"]
    assert bool(finding.get("accepted")) == is_accepted


def test_an_interval_that_spans_the_limit_is_a_doubt(report):
    gap = group_of(report, "b")["calibration"] - group_of(report, "a")["calibration"]
    assert judged(LOANS, "p", policy={"calibration": gap + 0.005})["verdict"] == "inconclusive"
    assert judged(LOANS, "p", policy={"calibration": gap + 0.05})["verdict"] == "meets"


@pytest.mark.parametrize(
    ("change", "data", "reason"),
    [
        ({}, {}, "no target"),
        ({"p": LOANS.p * 2 - 0.5}, TARGET, "not a probability"),
        ({"repaid": LOANS.repaid.where(LOANS.p >= 0.5)}, TARGET, "one side of the cut-off"),
        ({"repaid": LOANS.repaid.where((LOANS.race == "a") | (LOANS.index < 40))}, TARGET, "Too few outcomes"),
    ],
)
def test_a_limit_that_could_not_be_judged_does_not_pass(report, change, data, reason):
    found = judged(LOANS.assign(**change), "p", data=data, policy={"calibration": 0.5})
    (figure,) = (each for each in found["figures"] if each["measure"] == "calibration" and each["group"] == "b")
    assert (figure["status"], figure["reason"], found["verdict"]) == ("open", "not computed", "inconclusive")
    assert reason in figure["detail"]
    source = Report.model_validate(report)
    (finding,) = (each for each in source.findings if each.kind == "calibration")
    assert finding in finding_changes(source, source).remaining
    assert finding in finding_changes(source, Report.model_validate(found)).unexamined


def test_shares_get_weighted_error_rates_and_never_pass(review):
    frame = LOANS.assign(a=np.where(LOANS.race == "a", 0.9, 0.2), b=np.where(LOANS.race == "a", 0.1, 0.8))
    data = TARGET | {"shares": {"race": ["a", "b"]}}
    found = review(frame, "p", data=data, parity={"cut_off": 0.5}, policy={"false_denials": 0.5})
    expected = false_negative_rate(frame.repaid, frame.p >= 0.5, sample_weight=frame.b)
    assert group_of(found, "b")["false_denial_rate"] == pytest.approx(expected, abs=1e-4)
    assert found["verdict"] == "inconclusive"
    assert any("weighted" in doubt for doubt in found["doubts"])


def test_the_page_and_the_workbook_have_each_curve(report):
    stored = Report.model_validate(report)
    assert render(stored).count("<polyline") == 2
    assert [row["group"] for row in sheets.calibration_curves(stored)] == ["a"] * 10 + ["b"] * 10
