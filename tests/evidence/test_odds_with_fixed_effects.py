"""Adjusted odds ratios with fixed effects, against statsmodels with an indicator for each level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, ndtri

from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._split import regression_ml as ml
from fairfhe._stats.logistic import LevelLikelihood, Likelihood, fit_with_levels
from tests.support.backends import BACKENDS
from tests.support.clusters import clustered
from tests.support.parties import both_reviews, group_of, split_audit
from tests.support.tables import divide

GROUPS = ["asian", "black"]
SHARES = ["white", *GROUPS]
AT_COMP = ["race", *SHARES]


def applicants(rows=2000, dealers=40, penalty=0.8):
    """Dealers differ much in size, and those with more black applicants are stricter. Two decide all alike."""
    rng = np.random.default_rng(2)
    sizes, lean = rng.lognormal(0, 1, dealers), rng.normal(size=dealers)
    dealer = rng.choice(dealers, rows, p=sizes / sizes.sum())
    shares = rng.dirichlet([1.2, 0.4, 0.5], rows) * np.exp(np.outer(lean[dealer], [0, 0, 1.5]))
    shares /= shares.sum(axis=1, keepdims=True)
    race = np.array(SHARES)[(rng.random((rows, 1)) > shares.cumsum(axis=1)).sum(axis=1)]
    black = race == "black"
    frame = pd.DataFrame(shares, columns=SHARES).assign(race=race, income=rng.normal(-0.4 * black))
    frame = frame.assign(dealer=[f"d{each}" for each in dealer], w=rng.lognormal(0, 0.4 + 0.4 * black))
    merit = 1 + frame.income - 0.7 * lean[dealer] - penalty * black + 50 * (dealer == 0) - 50 * (dealer == 1)
    return frame.assign(score=merit + rng.logistic(size=rows))


def settings(weights=False, shares=False, **parity):
    data = {"sensitive": ["race"], "target": None, "features": ["income"], "weights": "w" if weights else None}
    data["shares"] = {"race": SHARES} if shares else {}
    usual = {"favourable": "high", "cut_off": 0.0, "given": ["income"], "absorb": ["dealer"], "form": "linear"}
    return {"data": data, "review": {"score": "score"}, "parity": usual | {"reference": {"race": "white"}} | parity}


def assert_odds(report, frame, weights=False, shares=False, given=("income",), names=GROUPS):
    frame = frame.assign(approved=(frame.score >= 0) * 1)
    frame = frame[frame.groupby("dealer").approved.transform("nunique") == 2]
    groups = frame[names] if shares else pd.get_dummies(frame.race, dtype=float)[names]
    x = pd.concat([groups, frame[list(given)], pd.get_dummies(frame.dealer, dtype=float)], axis=1)
    model = sm.GLM(frame.approved, x, sm.families.Binomial(), var_weights=frame.w.to_numpy() if weights else None)
    fit = model.fit(cov_type="HC0" if weights or shares else "nonrobust")
    for name in names:
        ratio, high = (group_of(report, name)["adjusted_odds_ratio" + part] for part in ("", "_high"))
        assert np.log(ratio) == pytest.approx(fit.params[name], abs=0.01 * fit.bse[name])
        assert np.log(high / ratio) / ndtri(0.975) == pytest.approx(fit.bse[name], rel=0.01)


def notes(report):
    return " ".join(report["notes"])


@pytest.mark.slow
@pytest.mark.parametrize(("weights", "shares"), [(False, False), (True, False), (True, True)])
def test_odds_ratios_equal_statsmodels_pooled_and_split(tmp_path, weights, shares):
    frame = applicants()
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(weights, shares)):
        assert_odds(report, frame, weights, shares)
        assert "too far from 1" not in notes(report)


@pytest.mark.slow
def test_a_large_gap_needs_no_other_control(tmp_path):
    frame = applicants(penalty=2.5)
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(given=[])):
        assert_odds(report, frame, given=())


@pytest.mark.slow
def test_an_outlying_control_and_a_group_with_one_decision_leave_the_odds_ratios(tmp_path):
    frame = applicants()
    frame.loc[:29, ["race", "dealer", "score"]] = "native", frame.dealer.mode()[0], -1
    frame.loc[30:32, ["income", "score"]] = -5000, -3
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(weights=True)):
        assert_odds(report, frame[33:], weights=True)


@pytest.mark.slow
@pytest.mark.parametrize("absorb", [["dealer"], []])
def test_a_code_far_beyond_a_controls_range_leaves_the_odds_ratios(tmp_path, absorb):
    frame = applicants()
    frame.loc[:2, ["income", "score"]] = -99_999, -3
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(absorb=absorb)):
        assert_odds(report, frame[3:] if absorb else frame[3:].assign(dealer="all"))


@pytest.mark.slow
def test_clustered_errors_equal_statsmodels(tmp_path):
    frame = applicants()
    frame = frame[(frame.score >= 0).groupby(frame.dealer).transform("nunique") == 2]
    x = pd.get_dummies(frame[["income", "race", "dealer"]], dtype=float).drop(columns="race_white")
    clusters = {"groups": pd.factorize(frame.dealer)[0]}
    fit = sm.Logit(frame.score >= 0, x).fit(cov_type="cluster", cov_kwds=clusters, use_t=True, disp=False)
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings(cluster="dealer")):
        for name in GROUPS:
            found = [group_of(report, name)["adjusted_odds_ratio" + part] for part in ("_low", "_high")]
            members, nested = (frame.race == name, frame.race == "white"), frame.dealer.nunique() - 1
            error, *bounds, _ = clustered(fit, f"race_{name}", frame.dealer, *members, nested=nested)
            assert np.log(found) == pytest.approx(bounds, abs=0.02 * error)


@pytest.mark.slow
def test_a_group_that_only_one_sided_dealers_serve_has_no_ratio(tmp_path):
    frame = applicants(4000)
    frame.loc[frame.race == "asian", "dealer"] = np.where(frame.score[frame.race == "asian"] >= 0, "d0", "d1")
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings()):
        assert group_of(report, "asian")["adjusted_odds_ratio"] is None
        assert_odds(report, frame, names=["black"])


@pytest.mark.slow
def test_hundreds_of_tiny_levels_are_fitted_with_a_note_of_the_bias(tmp_path):
    frame = applicants(1700, 400)
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings()):
        assert_odds(report, frame)
        assert "too far from 1" in notes(report)


@pytest.mark.slow
def test_many_given_levels_take_the_same_path(tmp_path, monkeypatch):
    monkeypatch.setattr(ml, "MAX_TERMS_SPLIT_LOGISTIC", 10)
    frame = applicants()
    divide(tmp_path, frame, AT_COMP)
    assert_odds(split_audit(tmp_path, **settings(given=["income", "dealer"], absorb=[])), frame)


def test_too_many_levels_for_split_data_leave_a_note_and_no_ratio(tmp_path, monkeypatch):
    monkeypatch.setattr(ml, "MAX_TERMS_WHITENED", 10)
    divide(tmp_path, applicants(), AT_COMP)
    report = split_audit(tmp_path, **settings())
    assert group_of(report, "black").get("adjusted_odds_ratio") is None
    assert "A pooled table allows any number" in notes(report)


def test_no_level_with_both_decisions_gives_no_ratio(tmp_path):
    frame = applicants()
    frame["dealer"] += np.where(frame.score >= 0, "a", "b")
    for report in both_reviews(tmp_path, frame, AT_COMP, **settings()):
        assert group_of(report, "black").get("adjusted_odds_ratio") is None


def test_an_altered_total_fails_the_check_and_no_coefficient_leaves_ml(tmp_path):
    seen = []

    def alter(frame, number):
        message = frames.decode(frame, number)
        seen.append(type(message))
        if isinstance(message, m.Sums) and m.WhitenedBase in seen:
            first, second, *rest = message.parts
            raised = second[:1] + (np.frombuffer(second, np.complex128, offset=1) + 0.01).tobytes()
            return [frames.encode(message.model_copy(update={"parts": (first, raised, *rest)}), number)]
        return [frame]

    divide(tmp_path, applicants(), AT_COMP)
    assert split_audit(tmp_path, to_comp=alter, **settings())["status"] == "check-failed"
    assert m.FittedBase not in seen


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS[1:2])
def test_odds_ratios_equal_statsmodels_under_encryption(tmp_path, backend):
    frame = applicants(1500, 14)
    divide(tmp_path, frame, AT_COMP)
    assert_odds(split_audit(tmp_path, backend, **settings(weights=True)), frame, weights=True)


def test_twenty_thousand_pairs_give_twice_the_conditional_log_odds_ratio():
    """With two rows in each level, one of them in the group, that is the exact optimum (Andersen, 1973)."""
    rng, pairs = np.random.default_rng(3), 20_000
    levels, member = np.repeat(np.arange(pairs), 2), np.tile([0.0, 1.0], pairs)
    approved = (rng.random(2 * pairs) < expit(rng.normal(size=pairs)[levels] - 0.5 * member)) * 1.0
    columns = Likelihood(member[:, None].__getitem__, approved, np.ones(2 * pairs), np.zeros(1), np.ones(1))
    change = approved[1::2] - approved[::2]
    expected = 2 * np.log(np.sum(change > 0) / np.sum(change < 0))
    assert fit_with_levels(LevelLikelihood(columns, levels)).coef[-1] == pytest.approx(expected, rel=1e-6)
