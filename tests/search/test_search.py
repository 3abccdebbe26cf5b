"""The search for a less discriminatory alternative."""

import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from scipy.optimize import check_grad
from sklearn.metrics import roc_auc_score

from bench.alternatives import COLUMNS, planted, searched
from fairfhe import InputError, actors
from fairfhe._scenario.loading import bundled
from fairfhe._search import refits
from fairfhe._search.candidates import candidate_terms, current_terms
from fairfhe._search.folds import Outcomes
from fairfhe._search.trials import Compared, group_changes
from tests.support.commands import compared, fairfhe, run_audit, sets
from tests.support.parties import audit, split_audit
from tests.support.paths import STORED_53C1BBE
from tests.support.tables import divide

DATA = {"target": "repaid", "sensitive": ["group"], "features": COLUMNS}
AS_FITTED = {"model": {"kind": "logistic"}, "audit": {"alpha": 1e-300}, "parity": {"approval_rate": 0.5}}


@pytest.fixture(scope="module")
def adult(tmp_path_factory):
    out = tmp_path_factory.mktemp("search") / "out"
    return out, run_audit(
        "adult-search", out, *sets("crypto.backend=clear", "policy.proxy_auc=1", "policy.power_lost=1")
    )


@pytest.mark.slow
def test_on_adult_a_saved_model_reaches_the_goal_by_fairlearns_measure(adult):
    out, report = adult
    search = report["search"]
    best = max(
        (each for each in search["candidates"] if each["model"] and each["auc"] >= 0.858), key=lambda each: each["air"]
    )
    path = bundled()["adult-search"].with_name("adult-test.csv.gz")
    test, done = pd.read_csv(path), fairfhe("score", out / best["model"], path, "--on-unknown", "skip")
    test["score"] = pd.read_csv(StringIO(done.stdout))["score"]
    test = test.dropna(subset="score")
    model = json.loads((out / best["model"]).read_text())
    rates = MetricFrame(
        metrics=selection_rate, y_true=test.income, y_pred=test.score >= model["cut_off"], sensitive_features=test.sex
    )
    assert best["air"] == pytest.approx(rates.ratio(), abs=1e-3)
    assert best["air"] >= 0.75
    assert "sex" not in model["columns"]
    assert best["auc"] == pytest.approx(roc_auc_score(test.income == ">50K", test.score), abs=1e-4)
    page = (out / "report.html").read_text()
    assert "but its training did" in page
    assert all(each["name"] in page for each in search["candidates"])
    assert all(each["model"] for each in search["candidates"] if each["frontier"])


@pytest.mark.slow
def test_a_planted_useless_proxy_is_dropped():
    for seed in range(3):
        assert searched(planted(20_000, seed, proxy=True)).recommended == "without zone"


@pytest.mark.slow
def test_with_nothing_better_none_is_recommended():
    results = [searched(planted(3000, seed, proxy=False), methods=["drop", "reweight"]) for seed in range(20)]
    assert sum(each.recommended is not None for each in results) <= 1
    assert all((each.verdict == "found") == (each.recommended is not None) for each in results)


@pytest.mark.slow
@pytest.mark.parametrize(("proxy", "verdict"), [(False, "none"), (True, "found")])
def test_the_seed_does_not_decide_the_verdict(proxy, verdict):
    table = planted(25_000, 0, proxy=proxy)
    assert {searched(table, seed=seed).verdict for seed in range(4)} == {verdict}


def test_few_rows_rule_nothing_out():
    found = searched(planted(500, 0, proxy=True))
    assert (found.verdict, found.recommended) == ("inconclusive", None)
    assert found.detectable_gain > 0.03
    assert "could have shown a gain of about" in found.conclusion


def test_scorecards_that_cannot_match_the_score_rule_nothing_out():
    frame = planted(4000, 0, proxy=False)
    frame["repaid"] = (frame.income * frame.debt + 0.3 * frame.noise > 0) * 1
    tables = {"review": {"score": "gbm"}, "search": {}, "parity": {"approval_rate": 0.5, "favourable": "high"}}
    found = audit(frame.assign(gbm=frame.income * frame.debt), data=DATA, **tables)["search"]
    assert found["verdict"] == "inconclusive"
    assert "no scorecard came within" in found["conclusion"]


@pytest.mark.slow
def test_a_reweighted_model_reads_no_proxy():
    frame = planted(8000, 0, proxy=True)
    frame["zone"] += 2 * (frame.group == "b")
    result = actors.audit(
        frame, **DATA, settings=AS_FITTED | {"search": {"methods": "reweight"}, "crypto": {"backend": "clear"}}
    )
    assert result.columns.set_index("column").proxy["zone"]
    assert result.alternatives
    assert not any("zone" in model.coef for model in result.alternatives.values())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["linear", "logistic", "review"])
def test_the_split_search_picks_what_the_pooled_one_does(tmp_path, kind):
    frame = planted(20_000, 1, proxy=True)
    frame = frame.assign(gbm=frame.income - 0.3 * frame.zone - 0.5 * frame.debt, risk=frame.debt * 0.5 - frame.income)
    frame["w"] = np.resize([1, 2, 3], len(frame))
    tables = AS_FITTED | {"search": {"scores": ["risk"]}}
    review = {"review": {"score": "gbm"}, "parity": {"approval_rate": 0.5, "favourable": "high"}}
    tables |= review if kind == "review" else {"model": {"kind": kind}}
    data = DATA | {"weights": "w"} | ({"holdout": 0.3} if kind == "linear" else {})
    divide(tmp_path, frame, ["group"])
    split = split_audit(tmp_path, "pyfhel" if kind == "linear" else "clear", data=data, **tables)
    found, pooled = split["search"], audit(frame, data=data, **tables)["search"]
    assert found["recommended"] == pooled["recommended"] is not None
    pd.testing.assert_frame_equal(pd.DataFrame(found["candidates"]), pd.DataFrame(pooled["candidates"]), atol=2e-4)
    assert found["notes"] == ["A low risk is taken to be favourable."]
    assert found["verdict"] == pooled["verdict"] == "found"


@pytest.mark.slow
def test_a_risk_score_and_a_target_of_defaults_give_the_same_choice():
    frame = planted(20_000, 1, proxy=True)
    frame = frame.assign(gbm=frame.income - 0.3 * frame.zone - 0.5 * frame.debt)
    parity = {"approval_rate": 0.3, "favourable": "high"}
    expected = audit(frame, data=DATA, review={"score": "gbm"}, search={}, parity=parity)["search"]
    for sign, target in ((-1, frame.repaid), (1, 1 - frame.repaid), (-1, 1 - frame.repaid)):
        parity = {"approval_rate": 0.3, "favourable": "high" if sign > 0 else "low"}
        turned = frame.assign(gbm=sign * frame.gbm, repaid=target)
        found = audit(turned, data=DATA, review={"score": "gbm"}, search={}, parity=parity)["search"]
        assert found["recommended"] == expected["recommended"] == "scorecard without zone"
        assert found["current"]["auc"] == pytest.approx(expected["current"]["auc"], abs=0.02)


def test_the_paired_intervals_match_the_spread_of_samples():
    rng, changes, reaches, aucs, errors = np.random.default_rng(0), [], [], [], []
    for _ in range(400):
        group, weights = rng.random(2000) < 0.3, rng.uniform(0.5, 2, 2000)
        a = rng.normal(size=2000) - 0.5 * group
        b, good = a + 0.4 * rng.normal(size=2000) + 0.2 * group, a + rng.normal(size=2000) > 0
        current, candidate = (
            {name: term @ np.column_stack([~group, group]) for name, term in terms.items()}
            for terms in (current_terms(weights, a > 0), candidate_terms(weights, a > 0, b > 0))
        )
        _, found = group_changes(current, candidate, Compared([("g", "a"), ("g", "b")], np.array([0, 0]), None, None))
        changes.append(found.change.value)
        reaches.append((found.change.high - found.change.value) / 1.96)
        (first, one), (second, other) = (Outcomes(weights, good, ~good).auc(score) for score in (a, b))
        aucs.append(second - first)
        errors.append(np.linalg.norm(other - one))
    assert np.mean(reaches) == pytest.approx(np.std(changes), rel=0.1)
    assert np.mean(errors) == pytest.approx(np.std(aucs), rel=0.1)
    assert second == pytest.approx(roc_auc_score(good, b, sample_weight=weights))


@pytest.mark.slow
def test_the_penalty_has_the_gradient_that_it_claims(monkeypatch):
    errors, solve = [], refits.Reweighting.solve

    def checked(problem, lift):
        def part(which):
            return lambda step: problem._objective(np.ones(2), np.ones(2), step)[which]

        errors.append(check_grad(part(0), part(1), np.full(len(problem._step), 0.05), epsilon=1e-6))
        return solve(problem, lift)

    monkeypatch.setattr(refits.Reweighting, "solve", checked)
    frame = planted(2000, 0, proxy=True)
    searched(frame, methods=["reweight"])
    assert errors
    assert max(errors) < 1e-2


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"data": DATA | {"target": "income", "features": ["debt"]}}, "two labels"),
        ({"search": {"scores": ["debt"]}}, "no other role"),
        ({"search": {"scores": ["gappy"]}}, "has no score in 1 rows"),
        ({"search": {"methods": []}}, "nothing to try"),
        ({"search": {"methods": ["prune"]}}, "'drop'.* 'reweight'"),
        ({"search": {"methods": ["reweight"]}, "split": {"key": "id"}}, "needs a pooled table"),
        ({"review": {"score": "gappy"}, "parity": {"favourable": "high"}}, "needs parity.cut_off"),
    ],
)
def test_refusals(tables, message):
    frame = planted(500, 0, proxy=True)
    with pytest.raises(InputError, match=message):
        audit(frame.assign(gappy=frame.income.mask(frame.index == 0)), **({"data": DATA, "search": {}} | tables))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pooled", "split"])
def test_compare_opens_the_releases_results(tmp_path, adult, name):
    found, text = compared(STORED_53C1BBE / name, adult[0], tmp_path / "out")
    assert "Findings were not assessed" in text
    assert found["coefficients"]
    assert not found["findings"]["new"]
    same, _ = compared(STORED_53C1BBE / name, STORED_53C1BBE / name / "report.json", tmp_path / "same")
    assert same["groups"]
    assert all(pair["remark"] == "unchanged" for pair in same["groups"])
