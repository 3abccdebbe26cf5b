"""OpenFHE through both processes. Real bootstraps run here on an insecure ring that only tests can name."""

import pytest

from fairfhe._ckks.backend import derive
from fairfhe.learn import Logistic
from tests.support.backends import BACKENDS
from tests.support.commands import fairfhe, run_audit, sets
from tests.support.parties import audit
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import APPROVED, loans, write_scenario

needs_openfhe = pytest.mark.skipif("openfhe" not in BACKENDS, reason="./test runs it in .venv-bootstrap")


@needs_openfhe
def test_openfhe_bootstraps_a_whole_audit(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRFHE_TESTS_ONLY", "insecure-toy-ring")
    frame = loans(300, proxy=2)
    options = sets("crypto.refresh=bootstrap", "data.features=income,tenure")
    report = run_audit(write_scenario(tmp_path, frame), tmp_path / "out", *options)
    assert_equals_statsmodels(report, frame, frame.y)
    assert [record["flagged"] for record in report["rounds"]] == [["tenure"], []]
    crypto = report["crypto"]
    assert crypto["bootstraps"] > 0
    assert (crypto["refreshes"], crypto["security_bits"]) == (0, 0)


@needs_openfhe
def test_openfhe_bootstraps_a_logistic_audit(monkeypatch):
    monkeypatch.setenv("FAIRFHE_TESTS_ONLY", "insecure-toy-ring")
    monkeypatch.setattr("fairfhe._ckks.backend._TOY_RING", 512)
    for steps in ("STEPS_FROM_AFAR", "STEPS_PER_HESSIAN", "STEPS_AFTER_RESULT"):
        monkeypatch.setattr(Logistic, steps, 3)  # enough for so weak a signal, and far fewer bootstraps
    frame = loans(60)
    frame["age"] = frame.age.to_numpy()[::-1]
    model = {"kind": "logistic", "intercept": False}
    crypto = {"backend": "openfhe", "refresh": "bootstrap"}
    report = audit(frame, data={"features": ["tenure"]} | APPROVED, model=model, crypto=crypto)
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")
    assert report["crypto"]["bootstraps"] > 0
    assert report["crypto"]["refreshes"] == 0


@needs_openfhe
def test_openfhe_bootstraps_each_step_of_a_fit_that_comp_solves(monkeypatch):
    monkeypatch.setenv("FAIRFHE_TESTS_ONLY", "insecure-toy-ring")
    frame = loans(600)
    crypto = {"backend": "openfhe", "refresh": "bootstrap", "solve": "comp"}
    report = audit(frame, data={"features": ["income", "job"]} | APPROVED, model={"kind": "logistic"}, crypto=crypto)
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")
    assert report["crypto"]["bootstraps"] >= 15
    assert report["crypto"]["refreshes"] == 0


@needs_openfhe
@pytest.mark.parametrize(("kind", "solve"), [("linear", "ml"), ("logistic", "comp")])
def test_openfhe_with_interactive_refresh(tmp_path, kind, solve):
    frame = loans(300)
    options = sets(
        "crypto.backend=openfhe", f"crypto.solve={solve}", f"model.kind={kind}", "data.features=income,tenure"
    )
    options += sets("data.target=approved", "data.positive=yes")
    report = run_audit(write_scenario(tmp_path, frame), tmp_path / "out", *options)
    assert_equals_statsmodels(report, frame, frame.approved == "yes", kind)


def test_the_toy_ring_takes_its_exact_name(monkeypatch):
    monkeypatch.setenv("FAIRFHE_TESTS_ONLY", "1")
    parameters = derive("openfhe", "bootstrap")
    assert (parameters.ring, parameters.security_bits) == (65536, 128)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "message"), [("crypto.backend=clear", "cannot bootstrap"), ("crypto.solve=comp", 'needs solve = "ml"')]
)
def test_unworkable_settings_are_refused(tmp_path, setting, message):
    done = fairfhe("run", "adult-bootstrap", "--set", setting, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
