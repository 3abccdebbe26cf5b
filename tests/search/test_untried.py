"""A search claims nothing of candidates that it did not really try, or whose scores it cannot believe."""

import sys
import threading

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors import review
from fairfhe.actors._launcher import _pickled
from fairfhe.actors._plugins import named_loader, pickled_loader
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairfhe import InputError
from fairfhe._records.report import Report
from fairfhe._report.page import render
from tests.support.parties import reviewed


def applicants(rows=3000):
    rng = np.random.default_rng(0)
    black = rng.random(rows) < 0.3
    skill, zone = rng.normal(size=rows), rng.normal(-2.0 * black)
    repaid = (rng.random(rows) < expit(1 + skill)).astype(int)
    columns = {"race": np.where(black, "Black", "White"), "skill": skill, "zone": zone, "repaid": repaid}
    forest = 0.63 * repaid + 0.37 * rng.random(rows)  # as if it had memorised the outcome
    return pd.DataFrame(columns).assign(score=skill + 0.3 * zone, forest=forest, honest=skill + 1)


TABLE = applicants()
X, Y = TABLE[["skill", "zone"]], TABLE.repaid


def challenged(scores, folder=None):
    data = {"target": "repaid", "positive": "1", "features": list(X)}
    tables = {"parity": {"approval_rate": 0.6}, "search": {"methods": [], "scores": ["challenger"]}}
    return reviewed(TABLE.assign(challenger=scores), "score", folder=folder, data=data, **tables)


def retrained(model, **options):
    options |= {"sensitive": "race", "target": "repaid", "favourable": "high", "approval_rate": 0.6}
    return review(model, TABLE, **options, settings={"search": {"methods": ["retrain"]}}).report["search"]


@pytest.mark.parametrize("split", [False, True])
def test_a_challenger_that_has_seen_the_outcomes_is_not_recommended(split, tmp_path):
    search = challenged(TABLE.forest, tmp_path if split else None)["search"]
    assert (search["verdict"], search["recommended"]) == ("inconclusive", None)
    assert "AUC of 1.000" in search["notes"][0]
    assert not search["candidates"][0]["frontier"]


def test_given_scores_are_not_called_out_of_sample():
    report = challenged(TABLE.honest)
    assert report["search"]["recommended"] == "challenger"
    page = render(Report.model_validate({name: report[name] for name in Report.model_fields if name in report}))
    assert "out of sample" not in page.lower()
    assert "had not seen it" not in page


def test_a_copy_of_the_score_is_no_search():
    search = challenged(2 * TABLE.score)["search"]
    assert search["verdict"] == "inconclusive"
    assert "nothing new was tried" in search["conclusion"]


@pytest.mark.parametrize("wrap", [lambda frozen: frozen, CalibratedClassifierCV, make_pipeline])
def test_a_frozen_estimator_is_not_retrained(wrap):
    frozen = FrozenEstimator(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, Y))
    search = retrained(wrap(frozen).fit(X, Y))
    assert (search["verdict"], search["candidates"]) == ("inconclusive", [])
    assert "FrozenEstimator cannot be trained again" in search["notes"][0]


class Fixed(BaseEstimator):
    def fit(self, *_):
        return self

    def predict(self, rows):
        return rows.sum(axis=1)


class Uncopyable(Fixed):
    def __init__(self, sizes=()):
        self.sizes = list(sizes)  # which `clone` refuses


@pytest.mark.filterwarnings("ignore:The estimator does not name")
@pytest.mark.parametrize(("kind", "cause"), [(Fixed, "does not learn"), (Uncopyable, "Cannot clone")])
def test_a_learner_that_cannot_be_trained_keeps_the_review(kind, cause):
    search = retrained(kind(), features=list(X))
    assert search["verdict"] == "inconclusive"
    assert cause in search["notes"][0]


def test_a_seed_that_changes_nothing_is_not_counted():
    search = retrained(LogisticRegression().fit(X, Y))
    names = [each["name"] for each in search["candidates"]]
    assert "retrained without zone" in names
    assert not any("seed" in name for name in names)


def log_loss(target, margin):
    return expit(margin) - target, expit(margin) * expit(-margin)


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_lightgbm_with_a_custom_objective_is_reviewed_and_retrained():
    search = retrained(LGBMClassifier(objective=log_loss, n_estimators=10, n_jobs=1, verbose=-1).fit(X, Y))
    assert search["current"]["auc"] > 0.7
    assert search["candidates"][0]["auc"] > 0.65


def test_an_estimator_that_cannot_reach_ml_fails_only_when_it_is_trained(tmp_path):
    load = pickled_loader(_pickled(Uncopyable([threading.Lock()]), tmp_path / "estimator"))
    with pytest.raises(InputError, match="cannot be copied to ML's process"):
        load()


def test_a_trainer_imports_a_module_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "our_learners.py").write_text("from sklearn.linear_model import Ridge\nplain = Ridge(3)")
    (tmp_path / "trainer.py").write_text("from our_learners import plain")
    assert named_loader(f"{tmp_path}/trainer.py:plain")()[0].alpha == 3
