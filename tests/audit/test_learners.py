"""ML's own learners, and the budget and interface that they keep to."""

import inspect
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe import InputError, PeerError
from fairfhe import learn as built_in
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._scenario.loading import bundled, validate
from fairfhe.learn import Learner
from tests.support.commands import fairfhe, run_audit, sets
from tests.support.parties import join, task_from_files, task_of
from tests.support.paths import ROOT
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import APPROVED, FEATURES, LOGISTIC, loans


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_learner_in_the_docs(tmp_path):
    page = (ROOT / "docs/reference/learners.md").read_text()
    (tmp_path / "lean.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    options = ["--learner", f"{tmp_path}/lean.py:Lean", *sets("crypto.refresh=interactive", "crypto.solve=ml")]
    report = run_audit("german-linear", tmp_path / "out", *options)
    frame = pd.read_csv(bundled()["german-linear"].with_name("german.csv.gz"))
    assert_equals_statsmodels(report, frame, frame.credit == "good")
    assert not [term for term in report["rounds"][0]["model"]["coef"] if term.startswith("savings")]
    done = fairfhe("run", "german-linear", "--learner", "lean.py:Fat", cwd=tmp_path)
    assert done.returncode == 4
    assert "no subclass of Learner named Fat" in done.stderr


def test_the_built_in_learners_need_only_the_public_interface():
    source = inspect.getsource(built_in.LeastSquares) + inspect.getsource(built_in.Logistic)
    copied = {name: getattr(built_in, name) for name in built_in.__all__}
    exec(f"from __future__ import annotations\nimport numpy as np\n{source}", copied)

    class Copy(Learner):
        def fit(self, columns):
            return copied["Logistic"](self.table).fit(columns)

    frame, every_count = loans(200), {"report": {"min_cell": 1}}  # so that no note is about withheld figures
    assert not re.search(r"(?<!self)\._\w", source)
    report = join(task_of(frame, **LOGISTIC, **every_count, crypto={"solve": "ml"}), learner=Copy)
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")
    assert report["notes"] == []
    (warning,) = join(task_of(frame, **LOGISTIC, **every_count), learner=Copy)["notes"]
    assert "its own `fit`, which was not used" in warning
