"""Odds ratios and sandwich errors from expansions, against statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fairfhe._evidence.expansions import ExpandedSum, NoOptimum, maximise
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._protocol.ml_policy import MlPolicy
from fairfhe._stats.expansion import Expansion, ExpansionVectors
from tests.support.backends import BACKENDS
from tests.support.parties import split_audit
from tests.support.tables import divide

pytestmark = pytest.mark.slow

CONTROLS = ["income", "ltv"]
ROUNDING = 5e-4  # relative, of a report's four digits
SMALLEST = Expansion(2, 2.0, (13, 13, 13, 12, 11, 9))


def applicants(rows=6000, effect=-0.5, apart=0.4, seed=0):
    rng = np.random.default_rng(seed)
    race = rng.choice(["white", "black", "asian"], rows, p=[0.6, 0.3, 0.1])
    black = race == "black"
    frame = pd.DataFrame({"race": race, "income": rng.normal(-apart * black), "ltv": rng.normal(80 + 4 * black, 10)})
    merit = 0.8 * frame.income - 0.06 * (frame.ltv - 80) + effect * black
    return frame.assign(score=merit + rng.logistic(size=rows))


def design(frame, names):
    return sm.add_constant(pd.get_dummies(frame.race, dtype=float)[names].join(frame[CONTROLS]))


def reference_fit(frame, names):
    return sm.Logit((frame.score >= 0) * 1, design(frame, names)).fit(disp=False)


def uneven(frame):
    """With a score that scatters more in one group and bends in a control, so that classical errors are wrong."""
    noise = np.random.default_rng(1).normal(size=len(frame))
    return frame.assign(score=frame.score + 3 * noise * (frame.race == "asian") + 0.8 * frame.income**2 - 0.8)


def review(folder, frame, errors="classical", cut_off=0.0, **options):
    divide(folder, frame, ["race"])
    data = {"sensitive": ["race"], "target": None, "features": ["income"]}
    parity = {"favourable": "high", "cut_off": cut_off, "given": CONTROLS, "reference": {"race": "white"}}
    parity |= {"errors": errors, "form": "linear"}
    return split_audit(folder, data=data, review={"score": "score"}, parity=parity, **options)


def sent(report):
    return [frames.decode(frame, number) for number, frame in enumerate(report["sent_to_ml"])]


def used_the_deep_ring(report):
    return any(isinstance(message, m.DeepKeys) for message in sent(report))


def groups_of(report):
    return {group["group"]: group for group in report["review"]["sensitive"]["race"]["groups"]}


def assert_robust_gaps(report, frame, names, unjudged=()):
    groups, fit = groups_of(report), sm.OLS(frame.score, design(frame, [*names, *unjudged])).fit(cov_type="HC1")
    for name in names:
        assert groups[name]["adjusted_gap"] == pytest.approx(fit.params[name], rel=ROUNDING, abs=1e-3 * fit.bse[name])
        assert groups[name]["adjusted_gap_se"] == pytest.approx(fit.bse[name], rel=1e-3)


def assert_odds(report, frame, names, rounding=0, unjudged=()):
    groups, fit = groups_of(report), reference_fit(frame, [*names, *unjudged])
    for name in names:
        value, low, high = np.log([groups[name]["adjusted_odds_ratio" + part] for part in ("", "_low", "_high")])
        assert value == pytest.approx(fit.params[name], abs=0.01 * fit.bse[name])
        assert (high - low) / 2 / 1.959964 == pytest.approx(fit.bse[name], rel=1e-3, abs=rounding)


def summed(frame, expansion):
    controls = frame[CONTROLS].to_numpy()
    controls = (controls - controls.mean(axis=0)) / controls.std(axis=0)
    approved = (frame.score >= 0).to_numpy(float)
    log_odds = sm.Logit(approved, sm.add_constant(controls)).fit(disp=False).fittedvalues
    groups = pd.get_dummies(frame.race, dtype=float)[["white", "black", "asian"]].to_numpy()
    sums = ExpansionVectors(expansion, controls, log_odds, approved, range(expansion.count)).sums(groups)
    return ExpandedSum(expansion, sums, np.zeros_like(sums))


def sizes(frame):
    return frame.race.value_counts()[["white", "black", "asian"]].to_numpy(float)


def expanded(frame, expansion):
    return maximise(summed(frame, expansion), sizes(frame))


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "openfhe"])
def test_two_controls_need_no_second_ring(tmp_path, backend):
    frame = applicants()
    report = review(tmp_path, frame, backend=backend)
    assert not used_the_deep_ring(report)
    assert_odds(report, frame, ["black", "asian"])


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "openfhe"])
def test_robust_errors_need_no_second_ring(tmp_path, backend):
    frame, names = uneven(applicants(10_000)), ["black", "asian"]
    linear = sm.OLS(frame.score, design(frame, names))
    assert linear.fit(cov_type="HC1").bse.asian > 1.01 * linear.fit().bse.asian
    report = review(tmp_path, frame, "robust", backend=backend)
    assert not used_the_deep_ring(report)
    assert_odds(report, frame, names)
    assert_robust_gaps(report, frame, names)


def test_a_group_too_small_to_judge_is_in_every_expansion(tmp_path):
    frame = uneven(applicants(10_000))
    frame.loc[:11, "race"] = "other"
    report = review(tmp_path, frame, "robust")
    asked = [each.question for each in sent(report) if isinstance(each, m.Ask) and each.question.about == "expansion"]
    assert {each.summand for each in asked} == {"likelihood", "squared residuals"}
    # One upper bound is over 1 here, so its last digit is more than a thousandth of the interval.
    assert_odds(report, frame, ["black", "asian"], rounding=ROUNDING / 1.959964, unjudged=["other"])
    assert_robust_gaps(report, frame, ["black", "asian"], ["other"])


def test_a_gap_that_leaves_almost_no_residual_is_left_to_the_encrypted_sandwich(tmp_path):
    frame = applicants()
    frame["score"] = frame.income + (frame.race == "black") + 1e-4 * frame.score
    report = review(tmp_path, frame, "robust", cut_off=None)
    assert used_the_deep_ring(report)
    assert_robust_gaps(report, frame, ["black", "asian"])


def test_a_large_effect_takes_a_larger_expansion(tmp_path):
    frame = applicants(14_000, effect=-3.5)
    report = review(tmp_path, frame)
    asked = [each.question for each in sent(report) if isinstance(each, m.Ask) and each.question.about == "expansion"]
    assert len(asked) == 2
    assert not used_the_deep_ring(report)
    assert_odds(report, frame, ["black", "asian"])


def test_what_no_expansion_reaches_is_fitted_under_encryption(tmp_path):
    frame = applicants(effect=-3.5)
    report = review(tmp_path, frame)
    assert used_the_deep_ring(report)
    assert_odds(report, frame, ["black", "asian"])


def test_a_group_under_the_floor_counts_as_the_smallest(tmp_path):
    frame = applicants()
    frame.loc[:9, "race"] = "other"
    report = review(tmp_path, frame)
    assert set(groups_of(report)) == {"white", "black", "asian"}
    assert not used_the_deep_ring(report)
    assert_odds(report, frame.replace({"race": {"other": "asian"}}), ["black", "asian"])


def test_a_group_with_one_decision_is_left_out(tmp_path):
    frame = applicants(8000)
    frame.loc[:59, ["race", "score"]] = ["other", -1.0]
    report = review(tmp_path, frame)
    assert not used_the_deep_ring(report)
    assert_odds(report, frame[60:], ["black", "asian"])


def test_an_ml_with_a_policy_offers_expansions_too(tmp_path):
    frame = applicants()
    report = review(tmp_path, frame, limits=MlPolicy(ledger=str(tmp_path / "ledger"), unencrypted=True))
    assert not used_the_deep_ring(report)
    assert_odds(report, frame, ["black", "asian"])


@settings(max_examples=25)
@given(st.floats(-3, 3), st.floats(0, 2.5), st.sampled_from([1, 8, 300]), st.integers(0, 9))
@example(0.3, 0.3, 1, 0)  # which must have an optimum, so that some fit is always compared
def test_an_expansion_is_right_or_says_that_it_is_not(effect, apart, outlier, seed):
    frame = applicants(2000, effect, apart, seed)
    frame.loc[:2, "income"] *= outlier
    try:
        optimum = expanded(frame, SMALLEST)
    except NoOptimum:
        optimum = None
    if abs(effect) < 0.5 and apart < 0.5 and outlier == 1:
        assert optimum is not None
    if optimum is not None:
        found, fit = optimum.classical, reference_fit(frame, ["black", "asian"])
        errors = fit.bse[["black", "asian"]].to_numpy()
        assert np.abs((found.values - fit.params[["black", "asian"]]) / errors).max() < 0.01
        assert np.sqrt(found.variances) == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize("nodes", [(5,) * 6, (13,) * 4])
def test_too_few_nodes_or_orders_are_noticed(nodes):
    frame = applicants(effect=-1.0)
    assert expanded(frame, SMALLEST) is not None
    assert expanded(frame, Expansion(2, 2.0, nodes)) is None


def test_noisy_sums_are_noticed():
    frame = applicants()
    likelihood = summed(frame, SMALLEST)
    assert maximise(replace(likelihood, noise=likelihood.noise + 0.1), sizes(frame)) is None
