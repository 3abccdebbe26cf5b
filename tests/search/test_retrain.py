"""The method `retrain`, from Python and from the command line."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from fairfhe.actors import review
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from bench.retraining import COLUMNS, drops_the_proxy, planted
from fairfhe import InputError

TABLE = planted(4000, 0).reset_index(names="id")
OPTIONS = {"sensitive": "group", "target": "repaid", "favourable": "high", "approval_rate": 0.5}
QUICK = {"n_estimators": 20, "learning_rate": 0.3, "num_leaves": 8, "n_jobs": 1, "verbose": -1}
SCENARIO = """
[data]
path = "table.csv"
target = "repaid"
sensitive = ["group"]
features = ["income", "debt", "zone", "noise"]
[review]
score = "score"
[parity]
approval_rate = 0.5
favourable = "high"
[search]
methods = ["retrain"]
"""


@pytest.fixture(scope="module")
def model():
    past = planted(4000, 1)
    return LGBMClassifier(**QUICK).fit(past[COLUMNS], past.repaid)


def pooled(model, table=TABLE, options=OPTIONS, **search):
    return review(model, table.drop(columns="id"), **options, settings={"search": {"methods": ["retrain"], **search}})


def split(model):
    settings = {"search": {"methods": ["retrain"]}, "crypto": {"backend": "clear"}}
    ml_data = TABLE.drop(columns="group")
    return review(model, TABLE[["id", "group"]], ml_data=ml_data, key="id", **OPTIONS, settings=settings, workers=1)


def failing():
    class Failing(LGBMClassifier):
        def fit(self, *_, **__):
            raise ValueError("a cell holds 4711")

    return LGBMClassifier.fit(Failing(**QUICK), TABLE[COLUMNS], TABLE.repaid)


@pytest.fixture(scope="module")
def result(model):
    return pooled(model)


@pytest.mark.slow
def test_the_recipe_trains_a_model_as_good_as_the_report_says(result, tmp_path):
    search = result.report["search"]
    assert drops_the_proxy(search)
    result.save(tmp_path / "out")
    (chosen,) = (each for each in search["candidates"] if each["model"])
    recipe = json.loads((tmp_path / "out" / chosen["model"]).read_text())
    assert (recipe["format"], recipe["approval_rate"]) == ("fairfhe-recipe-1", pytest.approx(0.5, abs=0.01))
    rebuilt = LGBMClassifier(**recipe["estimator"]["parameters"]).fit(TABLE[recipe["columns"]], TABLE.repaid)
    new = planted(20_000, 2)
    score = rebuilt.predict_proba(new[recipe["columns"]])[:, 1]
    assert roc_auc_score(new.repaid, score) == pytest.approx(chosen["auc"], abs=0.02)


def test_a_risk_score_is_retrained_the_right_way_round():
    table, past = (each.assign(repaid=1 - each.repaid) for each in (TABLE, planted(4000, 1)))
    risk = LGBMClassifier(**QUICK).fit(past[COLUMNS], past.repaid)
    assert drops_the_proxy(pooled(risk, table, OPTIONS | {"favourable": "low"}).report["search"])


@pytest.mark.slow
def test_split_data_gives_the_pooled_result(model, result):
    found = split(model)
    assert found.recipes == result.recipes != {}
    assert list(found.candidates.air) == pytest.approx(list(result.candidates.air), abs=1e-3)


def test_an_error_keeps_the_review():
    found = pooled(failing()).report
    assert (found["status"], found["search"]["verdict"]) == ("reviewed", "inconclusive")
    assert "ValueError: a cell holds 4711" in found["search"]["notes"][0]


@pytest.mark.slow
def test_on_split_data_an_error_stays_at_ml(capfd):
    found = split(failing()).report
    assert found["search"]["stops"] == ["Retraining stopped when the trainer failed."]
    assert "a cell holds" not in json.dumps(found)
    assert "a cell holds 4711" in capfd.readouterr().err


@pytest.mark.slow
def test_a_search_that_runs_out_of_time_rules_nothing_out(model, monkeypatch):
    monkeypatch.setattr("fairfhe._search.exploring.time", SimpleNamespace(monotonic=iter([0, 1, 99]).__next__))
    search = pooled(model, seconds=10).report["search"]
    assert (search["verdict"], len(search["candidates"])) == ("inconclusive", 1)
    assert "search.seconds" in search["stops"][0]


def test_scores_alone_cannot_be_retrained():
    with pytest.raises(InputError, match="--trainer"):
        pooled(TABLE.income.to_numpy())


@pytest.mark.slow
def test_the_command_line_trains_every_variant(model, tmp_path):
    TABLE.assign(score=model.predict_proba(TABLE[COLUMNS])[:, 1]).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "review.toml").write_text(SCENARIO)
    variants = f"[LGBMClassifier(**{QUICK}, max_depth=depth) for depth in (-1, 2)]"
    (tmp_path / "trainer.py").write_text(f"from lightgbm import LGBMClassifier\nboosted = {variants}")
    command = [sys.executable, "-m", "fairfhe.actors", "run", "review.toml", "--out", "out"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == InputError.exit_code
    assert "--trainer FILE.py:NAME" in refused.stderr
    subprocess.run([*command, "--trainer", "trainer.py:boosted"], cwd=tmp_path, check=True)
    search = json.loads((tmp_path / "out/report.json").read_text())["search"]
    assert "retrained on all columns (variant 2)" in [each["name"] for each in search["candidates"]]
    (recipe,) = (tmp_path / "out/alternatives").iterdir()
    assert "zone" not in json.loads(recipe.read_text())["columns"]
