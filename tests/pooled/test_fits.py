"""Refreshes, solving at ML, logistic regression, and ML's own learners."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe import InputError, PeerError
from fairfhe._algebra.functions import REACH, WIDE_REACH, Sigmoid, inverse_sqrt
from fairfhe._algebra.matrix import SweptMatrix
from fairfhe._ckks.cipher import Engine, stack
from fairfhe._learning import built_in
from fairfhe._protocol import frames
from fairfhe._protocol import messages as m
from fairfhe._scenario.settings import bundled, load, validate
from fairfhe.learn import Learner, Result, Vector
from tests.support.backends import BACKENDS, Pair
from tests.support.commands import fairfhe, run_audit, sets
from tests.support.parties import audit, join, task_from_files, task_of
from tests.support.paths import ROOT
from tests.support.reference import assert_equals_reference, assert_equals_statsmodels
from tests.support.tables import APPROVED, FEATURES, loans, write_scenario

LOGISTIC = {"data": {"features": FEATURES} | APPROVED, "model": {"kind": "logistic"}}


@pytest.fixture(scope="module", params=BACKENDS)
def pair(request):
    """Its engine refreshes as Comp would."""
    pair = Pair(request.param, "interactive")

    def renew(parts):
        pair.keys.work_ahead()
        return pair.engine.load([pair.keys.encrypt(pair.keys.decrypt(data)) for data in stack(parts).dump()])

    pair.engine._renew = renew
    return pair


@settings(max_examples=8)
@given(st.floats(-700, 700), st.integers(1, 2))
def test_a_refresh_keeps_the_value_and_restores_the_level(pair, size, spent):
    x = pair.seal(pair.x * size).lowered(2 - spent)
    pair.engine.ensure([x], 2)
    assert x.level == 2
    np.testing.assert_allclose(pair.open(x), pair.x * size, atol=1e-9)


def test_each_stocked_encryption_of_zero_is_used_once():
    keys = Pair("pyfhel", "interactive").keys
    keys.work_ahead(), keys.work_ahead()
    assert len({keys.encrypt(np.ones(4096)) for _ in range(3)}) == 3


@pytest.mark.parametrize("reach", [REACH, WIDE_REACH])
def test_the_sigmoid_is_right_over_its_whole_range(pair, reach):
    eta = np.concatenate([np.linspace(-30, 30, 2048), np.linspace(-reach, reach, 2048)])
    sigmoid = Sigmoid(reach)
    found = pair.open(sigmoid(pair.seal(eta * sigmoid.input_scale)))
    np.testing.assert_allclose(found, np.tanh(eta / 2), atol=5e-7)


@pytest.mark.parametrize("low", [1.01 * 2**-18, 2**-9, 2])  # at 2**-18 the root just fills the last level
def test_the_inverse_square_root(pair, low):
    x = np.linspace(low, 2 * low, 4096)
    np.testing.assert_allclose(pair.open(inverse_sqrt(pair.seal(x), 2**-18, 4)), x**-0.5, rtol=1e-4)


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
    assert "'job=smith'" in report["reason"] and "ridge" in report["reason"]
    ridged = LOGISTIC | {"model": {"kind": "logistic", "ridge": 2.0}}
    comp, ml = (audit(frame, **ridged, crypto={"solve": solve})["rounds"][0]["model"] for solve in ("comp", "ml"))
    assert ml["coef"] == pytest.approx(comp["coef"], rel=1e-2) and ml["se"] == pytest.approx(comp["se"], rel=1e-3)


@pytest.mark.parametrize("solve", ["comp", "ml"])
def test_separation_by_two_columns_together_is_named(solve):
    frame = loans(200)
    frame["approved"] = np.where(frame.tenure + frame.income / 2e4 > 2, "yes", "no")
    report = audit(frame, **LOGISTIC, crypto={"solve": solve})
    assert (report["status"], report["rounds"]) == ("separation", [])
    assert "'income'" in report["reason"] and "'tenure'" in report["reason"]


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


@settings(max_examples=12)
@given(st.sampled_from(["linear", "logistic"]), st.sampled_from(["coef", "se", "data"]), st.integers(0, 6))
def test_an_ml_that_alters_its_result_fails_the_check(kind, what, term):
    class Cheat(Learner):
        def fit(self, columns):
            shape = self.table._table.shape
            layout = shape.layout
            factor = np.ones((layout.columns,) * 2)
            factor[term, -1 if what == "coef" else term] = 1.005 if what == "se" else 3
            for result in super().fit(columns):
                matrix, coef = result.matrix._inner.cipher, result.coef and result.coef._cipher
                if what == "data":  # other encrypted facts about the table, in the coefficients' place
                    other = self.table.cross_products()._inner.cipher
                    matrix, coef = (matrix, other * 0.001) if coef else (other, None)
                elif what == "coef" and coef:
                    coef = coef + layout.pack_vector(0.01 * np.eye(layout.columns)[term])
                else:
                    matrix = matrix * layout.pack_matrix(factor)
                yield Result(
                    result.matrix._with(SweptMatrix(matrix, shape)), coef and Vector(coef, layout), result.step
                )

    chosen = LOGISTIC if kind == "logistic" else {"data": {"features": FEATURES}}
    report = join(task_of(loans(proxy=1), **chosen, crypto={"solve": "ml"}), learner=Cheat)
    assert (report["status"], report["accepted"]) == ("check-failed", None)


@settings(max_examples=4)
@given(st.sampled_from(["none", "interactive"]), st.integers(1, 40))
def test_an_ml_beyond_its_budget_is_stopped(refresh, batch):
    class Greedy(Learner):
        def fit(self, columns):
            x = self.table.cross_products()._inner.cipher
            while True:
                x.engine._renew(list(x) * batch)
                yield from ()

    def unasked(frame, number):
        message = frames.decode(frame, number)
        return [frames.encode(m.Exhausted(parts=message.parts[:1]), number) if isinstance(message, m.Sums) else frame]

    crypto = {"refresh": refresh, "solve": "comp" if refresh == "none" else "ml"}
    with pytest.raises(PeerError, match="budget"):
        join(task_of(loans(), data={"features": FEATURES}, crypto=crypto), to_comp=unasked, learner=Greedy)


class Early(Learner):
    def __init__(self, table):
        super().__init__(table)
        table.cross_products()

    def select(self, permitted):
        assert not self.table.cross_products().swept
        return permitted


class SweepsInSelect(Learner):
    def select(self, permitted):
        self.table.cross_products().regress_on(permitted)
        return permitted


@pytest.mark.parametrize("solve", ["comp", "ml"])
@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_select_may_ask_for_the_cross_products_but_not_compute_on_them(kind, solve):
    frame = loans(200, proxy=2)
    chosen = {
        "data": {"features": ["income", "tenure"]} | APPROVED,
        "model": {"kind": kind},
        "crypto": {"solve": solve},
    }
    assert_equals_statsmodels(join(task_of(frame, **chosen), learner=Early), frame, frame.approved == "yes", kind)
    with pytest.raises(InputError, match="outside `fit`"):
        join(task_of(frame, **chosen), learner=SweepsInSelect)


def test_select_and_the_cross_products_with_split_data(tmp_path):
    frame = loans(200)
    frame[["age"]].to_csv(tmp_path / "comp.csv", index_label="id")
    frame[["tenure", "y"]].to_csv(tmp_path / "ml.csv", index_label="id")
    data = {"path": "comp.csv", "target": "y", "sensitive": ["age"]}
    scenario = validate({"data": data, "split": {"key": "id"}, "crypto": {"backend": "clear"}}, "test")
    assert_equals_statsmodels(
        join(task_from_files(scenario, tmp_path), data=tmp_path / "ml.csv", learner=Early), frame, frame.y
    )
    with pytest.raises(InputError, match="outside `fit`"):
        join(task_from_files(scenario, tmp_path), data=tmp_path / "ml.csv", learner=SweepsInSelect)


def test_the_learner_in_the_docs(tmp_path):
    page = (ROOT / "docs/learners.md").read_text()
    (tmp_path / "lean.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    options = ["--learner", f"{tmp_path}/lean.py:Lean", *sets("crypto.refresh=interactive", "crypto.solve=ml")]
    report = run_audit("german-linear", tmp_path / "out", *options)
    frame = pd.read_csv(bundled()["german-linear"].with_name("german.csv.gz"))
    assert_equals_statsmodels(report, frame, frame.credit == "good")
    assert not [term for term in report["rounds"][0]["model"]["coef"] if term.startswith("savings")]
    done = fairfhe("run", "german-linear", "--learner", "lean.py:Fat", cwd=tmp_path)
    assert done.returncode == 4 and "no subclass of Learner named Fat" in done.stderr


def test_the_built_in_learners_need_only_the_public_interface():
    source = Path(built_in.__file__).read_text().replace("from .interface import", "from fairfhe.learn import")
    copied = {}
    exec(source, copied)

    class Copy(Learner):
        def fit(self, columns):
            return copied["Logistic"](self.table).fit(columns)

    frame = loans(200)
    assert not re.search(r"(?<!self)\._\w", source)
    report = join(task_of(frame, **LOGISTIC, crypto={"solve": "ml"}), learner=Copy)
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")
    assert report["notes"] == []
    (warning,) = join(task_of(frame, **LOGISTIC), learner=Copy)["notes"]
    assert "its own `fit`, which was not used" in warning
