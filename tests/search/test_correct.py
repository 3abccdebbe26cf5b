"""Corrections: points that are added to a reviewed score."""

import json
from io import StringIO
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from fairfhe import InputError, actors
from fairfhe._protocol.questions import GradientFacts
from fairfhe._protocol.source import Reply
from fairfhe._search.corrections import PointsFit
from fairfhe._search.exploring import Gaps, corrected
from fairfhe.model import Model
from tests.support.commands import fairfhe

FEATURES = ["income", "zone", "trade", "shop"]
LIMIT = 0.02


def applicants(rows, seed):
    """`zone` tells something of the group, `trade` of the sex, and `shop` is a proxy."""
    rng = np.random.default_rng(seed)
    group, woman = rng.random(rows) < 0.3, rng.random(rows) < 0.5
    table = pd.DataFrame({"id": range(rows), "income": rng.normal(size=rows) - 0.4 * group - 0.3 * woman})
    table["zone"] = rng.normal(size=rows) + 0.5 * group
    table["trade"] = np.where(rng.random(rows) < 0.4 + 0.2 * woman, "care", "craft")
    table.loc[:19, "trade"] = "diver"
    table["shop"] = np.where(group ^ (rng.random(rows) < 0.03), "east", "west")
    table["score"] = expit(1.5 * table.income - 0.3 * table.zone)
    table["repaid"] = (rng.random(rows) < table.score) * 1
    return table.assign(group=np.where(group, "b", "a"), sex=np.where(woman, "f", "m"), weight=rng.uniform(1, 3, rows))


def review(table, *, split=False, favourable="high", **settings):
    comp = table[["id", "group", "sex"]]
    sides = {"ml_data": table.drop(columns=["group", "sex"]), "key": "id"} if split else {}
    return actors.review(
        "score",
        comp if split else table,
        sensitive=["group", "sex"],
        target="repaid",
        features=FEATURES,
        favourable=favourable,
        approval_rate=0.4,
        workers=1,
        settings={
            "search": {"methods": ["correct"], "max_auc_loss": LIMIT},
            "crypto": {"backend": "clear"},
            "parity": {"reference": {"group": "a", "sex": "m"}},
            "data": {"weights": "weight"},
        }
        | settings,
        **sides,
    )


@pytest.fixture(scope="module")
def table():
    return applicants(8000, 0)


@pytest.fixture(scope="module")
def result(table):
    return review(table)


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    out = tmp_path_factory.mktemp("correct") / "out"
    result.save(out)
    return out / result.candidates.set_index("name").model[result.report["search"]["recommended"]]


@pytest.mark.slow
def test_the_saved_correction_does_on_new_rows_what_the_report_says(result, saved):
    new = applicants(60_000, 1)
    reported = result.candidates.set_index("name").loc[result.report["search"]["recommended"]]
    scored = Model.load(saved).score(new)
    before = new.score >= new.score.quantile(0.6)
    ratios = []
    for feature, group in (("group", "b"), ("sex", "f")):
        own = new[feature] == group
        ratios.append(scored.approved[own].mean() / scored.approved[~own].mean())
        assert ratios[-1] > before[own].mean() / before[~own].mean() + 0.02
    assert min(ratios) == pytest.approx(reported.air, abs=0.05)
    assert roc_auc_score(new.repaid, scored.score) == pytest.approx(reported.auc, abs=0.015)
    assert scored.approved.mean() == pytest.approx(0.4, abs=0.02)


def test_one_correction_lies_just_inside_the_limit(result):
    losses = result.report["search"]["current"]["auc"] - result.candidates.auc
    assert losses.between(0.94 * LIMIT, LIMIT + 1e-4).any()


def test_a_proxy_and_a_rare_level_get_no_points(saved):
    columns = json.loads(saved.read_text())["columns"]
    assert list(columns) == ["income", "zone", "trade"]
    assert columns["trade"]["levels"] == ["care", "craft"]


@pytest.mark.slow
def test_split_data_gives_the_same_frontier(table, result):
    figures = ["auc", "air"]
    assert review(table, split=True).candidates[figures].to_numpy() == pytest.approx(
        result.candidates[figures].to_numpy(), abs=0.002
    )


@pytest.mark.slow
def test_a_score_in_points_whose_low_end_is_favourable_is_corrected_too(table):
    risk = table.assign(score=500 - 40 * logit(table.score))
    result = review(risk, favourable="low")
    search = result.report["search"]
    scored = result.alternatives[search["recommended"]].score(risk)
    assert scored.score.to_numpy() == pytest.approx(risk.score + scored.points)
    rates = scored.approved.groupby(risk.group).mean()
    assert rates["b"] / rates["a"] > search["current"]["air"] + 0.1


def test_on_few_rows_of_split_data_no_points_are_sent():
    trials, standard = Mock(), Mock()
    trials.source.ask.return_value = Reply(GradientFacts(bins=100, fits=4), {})
    standard.current.merit, standard.current.facts.rows = 0.5, 799
    explored = corrected(Mock(), standard, trials, ())
    assert (explored.tried, explored.complete, trials.source.ask.call_count) == ([], False, 1)
    assert "could tell ML who is in which group" in explored.stop


@pytest.mark.slow
def test_an_audit_cannot_ask_for_a_correction(table):
    with pytest.raises(InputError, match="needs a review"):
        actors.audit(table, target="repaid", sensitive="sex", settings={"search": {"methods": ["correct"]}})


@pytest.mark.slow
def test_the_command_gives_no_points_to_unknown_values_and_counts_them(saved, tmp_path):
    rows = tmp_path / "new.csv"
    rows.write_text("score,income,zone,trade\n0.3,-9,9,care\n0.3,,,pilot\n,0,0,care\n")
    done = fairfhe("score", saved, rows)
    scored, columns = pd.read_csv(StringIO(done.stdout)), json.loads(saved.read_text())["columns"]
    points = columns["income"]["points"][0] + columns["zone"]["points"][-1] + columns["trade"]["points"][0]
    assert scored.score.tolist() == pytest.approx([expit(logit(0.3) + points), 0.3, np.nan], nan_ok=True)
    assert scored.no_points[1] == "income; zone; trade"
    assert "1 of 3 rows have a missing, rare or unknown value" in done.stderr
    assert "1 of 3 rows lack 'score'" in done.stderr


@pytest.mark.slow
def test_a_score_in_other_units_is_refused(saved, table):
    with pytest.raises(InputError, match="not within 0 to 1"):
        Model.load(saved).score(table.assign(score=table.score * 100))


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    bins, merit = [rng.integers(-1, 4, 500), rng.integers(0, 3, 500)], rng.normal(size=500)
    return PointsFit(bins, merit, np.ones(500), rng.uniform(1, 2, 500), np.arange(500) >= 100, 0.3)


def test_the_gradient_is_that_of_the_smoothed_approvals(fit):
    at = np.linspace(-0.2, 0.2, fit.count)
    assert fit.terms(at)[2] == pytest.approx(approx_fprime(at, lambda each: fit.terms(each)[1], 1e-6), abs=1e-6)


def test_the_groups_of_held_out_rows_do_not_enter_the_sums(fit):
    assert not any(term[:100].any() for term in fit.terms(np.full(fit.count, 0.1)))


def test_a_step_minimises_the_loss_and_the_positive_gaps():
    gaps = Gaps(np.array([0.5, 0.2, -0.4]), np.random.default_rng(0).normal(size=(3, 6)))
    best = minimize(lambda x: x @ x + 3 * np.sum(np.maximum(gaps.at_zero - gaps.slopes @ x, 0) ** 2), np.zeros(6))
    assert gaps.points(3) == pytest.approx(best.x, abs=1e-4)
