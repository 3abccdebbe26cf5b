"""Odds ratios and sandwich errors from expansions, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bench import underwriting
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._protocol.ml_policy import MlPolicy
from fairfhe._split import group_fits
from fairfhe._split.expansions import Errors, ExpandedFit, ExpandedSum, expansions
from fairfhe._stats.expansion import ExpandedRows, Expansion, ExpansionVectors
from tests.support.backends import BACKENDS
from tests.support.parties import split_audit
from tests.support.tables import divide

pytestmark = pytest.mark.slow

CONTROLS = ["income", "ltv"]
ROUNDING = 5e-4  # relative, of a report's four digits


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


def asked_of(report, kind):
    return [message for message in sent(report) if isinstance(message, kind)]


def used_the_deep_ring(report):
    return bool(asked_of(report, m.DeepKeys))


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


def found_and_allowed(frame, expansion, controls=CONTROLS, noise=0.0):
    """An expansion's true errors in the ratios and their variances, and those that it claims, if it has an optimum."""
    x = frame[controls].to_numpy()
    x, approved = (x - x.mean(axis=0)) / x.std(axis=0), (frame.score >= 0).to_numpy(float)
    groups = pd.get_dummies(frame.race, dtype=float)[["white", "black", "asian"]].to_numpy()
    alone, whole = (
        sm.GLM(approved, each, sm.families.Binomial()).fit() for each in (sm.add_constant(x), np.hstack([groups, x]))
    )
    rows = ExpandedRows(expansion, x, sm.add_constant(x) @ alone.params, approved, np.ones(len(x)))
    moments = rows.moments()
    sums = ExpansionVectors(rows, moments.probes, range(expansion.count)).sums(groups)
    likelihood, size = (
        ExpandedSum(expansion, sums, np.full_like(sums, noise), moments, np.ones(3, bool)),
        len(whole.params),
    )
    fit = ExpandedFit(likelihood, np.eye(size), np.zeros(size))
    if (point := fit.optimum()) is None:
        return None
    contrasts, inverse = np.eye(size)[1:3] - np.eye(size)[0], np.linalg.inv(fit.derivatives(point)[1])
    variances, true_variances = (np.diag(contrasts @ each @ contrasts.T) for each in (inverse, whole.cov_params()))
    found = [contrasts @ (point - whole.params) / np.sqrt(true_variances), variances / true_variances - 1]
    errors, directions = Errors(likelihood, point), contrasts @ inverse / np.sqrt(variances)[:, None]
    return np.abs(found), np.array(
        [[bound(each) for each in directions] for bound in (errors.of_gradient, errors.of_hessian)]
    )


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
    assert {each.summand for each in asked} == {"likelihood", "linear meat"}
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
    frame = applicants(1500, effect=-3.5)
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


def underwritten(folder, frame, **data):
    divide(folder, frame.drop(columns="id"), ["race"])
    data |= {"sensitive": ["race"], "target": None, "features": ["fico"]}
    labels = {"score": "decision", "approved": ["Approved"], "denied": ["Denied"]}
    return split_audit(folder, data=data, review=labels, parity={"given": underwriting.CONTROLS, "form": "linear"})


def assert_as_statsmodels(report, frame, weights=None):
    """The odds ratios are within 0.05 standard errors, and their errors and the gaps' within 1 %."""
    races = pd.get_dummies(frame.race, dtype=float).drop(columns="White")
    controls = pd.get_dummies(frame[underwriting.CONTROLS], drop_first=True, dtype=float)
    x, y = sm.add_constant(races.join(controls / controls.std())), 1.0 * (frame.decision == "Approved")
    errors = "nonrobust" if weights is None else "HC0"
    odds = sm.GLM(y, x, sm.families.Binomial(), var_weights=weights).fit(cov_type=errors)
    gaps = sm.WLS(y, x, 1.0 if weights is None else weights).fit(cov_type="HC1")
    for name in races:
        group = groups_of(report)[name]
        value, low, high = np.log([group["adjusted_odds_ratio" + part] for part in ("", "_low", "_high")])
        assert value == pytest.approx(odds.params[name], abs=0.05 * odds.bse[name])
        assert (high - low) / 2 / 1.959964 == pytest.approx(odds.bse[name], rel=0.01)
        assert group["adjusted_gap_se"] == pytest.approx(gaps.bse[name], rel=0.01)


@pytest.mark.parametrize("weighted", [False, True])
def test_24_terms_need_no_second_ring(tmp_path, weighted):
    frame = underwriting.applications(12_000, odds=0.8 if weighted else 0.6).drop(columns=["sex", "age"])
    frame["weight"] = np.random.default_rng(0).lognormal(0, 0.5, len(frame))
    report = underwritten(tmp_path, frame, **({"weights": "weight"} if weighted else {}))
    assert not used_the_deep_ring(report)
    assert_as_statsmodels(report, frame, frame.weight if weighted else None)


def test_an_estimate_that_is_not_known_to_be_accurate_is_corrected_by_one_exact_gradient(tmp_path, monkeypatch):
    monkeypatch.setattr(group_fits, "_MOST_ERROR", 1e-3)  # as many more rows would make it
    frame = underwriting.applications(8000, odds=0.5).drop(columns=["sex", "age"])
    report = underwritten(tmp_path, frame)
    assert [message.hessian for message in asked_of(report, m.Regression | m.Shift)] == ["none", "none"]
    assert_as_statsmodels(report, frame)


def test_a_control_that_is_a_strong_proxy_is_fitted_on_the_rows(tmp_path):
    frame = underwriting.applications(8000, odds=0.3).drop(columns=["sex", "age"])
    frame["ltv"] += 50 * (frame.race == "Black")
    report = underwritten(tmp_path, frame)
    assert "whole" in {message.hessian for message in asked_of(report, m.Shift)}
    assert_as_statsmodels(report, frame)


@settings(max_examples=40)
@given(st.floats(-2, 2), st.floats(0, 2.5), st.sampled_from([1, 8, 40]), st.sampled_from([0, 10]), st.integers(0, 9))
@example(0.3, 0.3, 1, 0, 0)  # which must have an optimum, so that some fit is always compared
@example(0.3, 0.3, 1, 10, 0)
def test_an_expansion_is_never_further_off_than_it_claims(effect, apart, outlier, further, seed):
    frame, rng = applicants(2000, effect, apart, seed), np.random.default_rng(seed + 1)
    frame.loc[:2, "income"] *= outlier
    others = {f"x{n}": rng.lognormal(0, 0.2 + 0.3 * (frame.race == "black")) for n in range(further)}
    expansion = next(expansions("likelihood", 2 + further, len(frame), 2000))
    assert expansion.is_sketched == bool(further)
    errors = found_and_allowed(frame.assign(**others), expansion, [*CONTROLS, *others])
    if abs(effect) < 0.5 and apart < 0.5 and outlier == 1:
        assert errors[1].max() < (1 if further else 0.01)
    if errors is not None:
        assert (errors[0] <= errors[1] + 1e-6).all()


@pytest.mark.parametrize(("nodes", "noise"), [((3,) * 6, 0.0), ((13,) * 6, 0.5)])
def test_too_few_nodes_and_noisy_sums_are_noticed(nodes, noise):
    frame = applicants(effect=-1.0)
    assert found_and_allowed(frame, Expansion("likelihood", 2, 2.0, (13,) * 6))[1].max() < 0.01
    assert found_and_allowed(frame, Expansion("likelihood", 2, 2.0, nodes), noise=noise)[1].max() > 0.05
