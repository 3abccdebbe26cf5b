"""Linear and logistic fits on pooled data, solved at Comp or at ML."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe import InputError
from fairfhe._ckks.cipher import Engine
from fairfhe._scenario.loading import bundled, load
from tests.support.commands import run_audit, sets
from tests.support.parties import audit, join, task_from_files
from tests.support.reference import assert_equals_reference, assert_equals_statsmodels
from tests.support.tables import APPROVED, FEATURES, LOGISTIC, loans, write_scenario

pytestmark = pytest.mark.slow


@settings(max_examples=6)
@given(st.randoms(use_true_random=True), st.sampled_from(["linear", "logistic"]))
def test_no_schedule_of_refreshes_changes_a_result(random, kind):
    def eager(engine, ciphers, levels=1, ensure=Engine.ensure):
        ensure(engine, ciphers, 2 if hasattr(engine, "_link") and random.random() < 0.2 else levels)

    frame = loans(proxy=2)
    chosen = LOGISTIC if kind == "logistic" else {"data": {"features": FEATURES}, "crypto": {"solve": "ml"}}
    usual = audit(frame, **chosen)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "ensure", eager)
        other = audit(frame, **chosen)
    assert other["crypto"]["refreshes"] != usual["crypto"]["refreshes"]
    assert other["rounds"] == usual["rounds"]


def with_outliers(size, rows=600):
    frame = loans(rows, proxy=0.3)
    frame.loc[:1, ["income", "approved"]] = [[size * 5e4, "yes"], [-size * 5e4, "no"]]
    return frame


@pytest.mark.parametrize(("kind", "solve"), [("linear", "ml"), ("logistic", "comp"), ("logistic", "ml")])
def test_each_learner_through_both_processes(tmp_path, kind, solve):
    frame = with_outliers(150)
    options = sets(f"model.kind={kind}", f"crypto.solve={solve}", "data.target=approved", "data.positive=yes")
    report = run_audit(write_scenario(tmp_path, frame), tmp_path / "out", *options)
    assert_equals_statsmodels(report, frame, frame.approved == "yes", kind)
    assert 0 < report["crypto"]["refreshes"] <= report["crypto"]["refresh_budget"]
    assert kind == "linear" or report["rounds"][0]["model"]["coef"]["income"] * frame.income[0] > 100


def test_logistic_solved_at_ml_on_tenseal():
    frame = loans(200)
    data = {"features": ["tenure"]} | APPROVED
    report = audit(frame, data=data, model={"kind": "logistic"}, crypto={"backend": "tenseal", "solve": "ml"})
    assert (report["status"], report["crypto"]["backend"]) == ("accepted", "tenseal")
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([0, 3]), st.sampled_from(["comp", "comp", "ml"]), st.booleans())
def test_logistic_fits_equal_statsmodels(seed, proxy, solve, intercept):
    frame = loans(300, seed, proxy)
    model = {"kind": "logistic", "intercept": intercept}
    report = audit(frame, data=LOGISTIC["data"] | {"sensitive": ["age", "race"]}, model=model, crypto={"solve": solve})
    assert report["status"] in ("accepted", "no-features")
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")


@pytest.mark.parametrize("size", [100, 2000])
def test_outliers(size):
    frame = with_outliers(size)
    assert_equals_statsmodels(audit(frame, **LOGISTIC), frame, frame.approved == "yes", "logistic")


def test_adult_with_ridge_equals_the_reference():
    path = bundled()["adult-logistic"]
    report = join(task_from_files(load(path, ["crypto.backend=clear"]), path.parent))
    assert_equals_reference(report, "adult-logistic", "logistic")
    flags = [(t, round(r["tests"]["age"]["wald"][t], 2)) for r in report["rounds"] for t in r["flagged"]]
    assert flags == [("marital-status=Never-married", 6.93), ("hours-per-week", 4.51)]


def test_ridge_is_the_same_at_ml_and_rescues_a_level_with_one_outcome():
    frame = loans()
    frame.loc[frame.job == "smith", "approved"] = "no"
    report = audit(frame, **LOGISTIC)
    assert (report["status"], report["rounds"], report["sent_to_ml"]) == ("separation", [], [])
    assert "'job=smith'" in report["reason"]
    assert "ridge" in report["reason"]
    ridged = LOGISTIC | {"model": {"kind": "logistic", "ridge": 2.0}}
    comp, ml = (audit(frame, **ridged, crypto={"solve": solve})["rounds"][0]["model"] for solve in ("comp", "ml"))
    assert ml["coef"] == pytest.approx(comp["coef"], rel=1e-2)
    assert ml["se"] == pytest.approx(comp["se"], rel=1e-3)


@pytest.mark.parametrize("solve", ["comp", "ml"])
def test_separation_by_two_columns_together_is_named(solve):
    frame = loans(200)
    frame["approved"] = np.where(frame.tenure + frame.income / 2e4 > 2, "yes", "no")
    report = audit(frame, **LOGISTIC, crypto={"solve": solve})
    assert (report["status"], report["rounds"]) == ("separation", [])
    assert "'income'" in report["reason"]
    assert "'tenure'" in report["reason"]


def test_a_predictor_beyond_the_sigmoids_range_gives_no_verdict():
    report = audit(with_outliers(1e5), **LOGISTIC)
    assert (report["status"], report["rounds"]) == ("not-converged", [])


def test_nearly_collinear_terms_are_refused_for_ml_and_solved_at_comp():
    frame = loans()
    frame["twin"] = frame.tenure + 1e-3 * np.random.default_rng(1).normal(size=400)
    data = {"features": [*FEATURES, "twin"]}
    with pytest.raises(InputError, match="'tenure', 'twin' are too nearly collinear"):
        audit(frame, data=data, crypto={"solve": "ml"})
    assert_equals_statsmodels(audit(frame, data=data, crypto={"backend": "pyfhel"}), frame, frame.y)
    frame["twin"] = frame.tenure + 4 * 1e-3 * np.random.default_rng(1).normal(size=400)
    assert_equals_statsmodels(audit(frame, data=data, crypto={"backend": "pyfhel", "solve": "ml"}), frame, frame.y)
