"""The paper's own mode, on the back end that encrypts nothing. tests/ckks/test_bootstrap.py bootstraps for real."""

import numpy as np
import pytest

from fairfhe import InputError
from fairfhe._audit import bootstrapped_ml as ml
from fairfhe._ckks.backend import derive
from fairfhe._ckks.cipher import Engine
from fairfhe._ckks.functions import Diagonals
from fairfhe._ckks.keys import generate
from fairfhe._protocol import link as frames
from fairfhe._protocol.shape import StepSize
from tests.support.commands import fairfhe, sets
from tests.support.parties import audit, join, task_of
from tests.support.paths import ROOT
from tests.support.reference import assert_equals_penalised_statsmodels, assert_equals_statsmodels
from tests.support.tables import APPROVED, FEATURES, loans

STEPS = {"refresh": "bootstrap", "solve": "comp"}
DATA = {"features": FEATURES} | APPROVED
LOGISTIC = {"kind": "logistic"}


@pytest.fixture(autouse=True)
def small_ring(monkeypatch):
    monkeypatch.setenv("FAIRFHE_TESTS_ONLY", "insecure-toy-ring")


def kinds(sent):
    return [type(frames.decode(frame, number)).__name__ for number, frame in enumerate(sent)]


@pytest.mark.parametrize("width", [2, 8, 128])
def test_diagonals_multiply_as_the_matrix_does(width):
    keys, rng = generate(derive("clear", "bootstrap", "comp")), np.random.default_rng(0)
    engine, diagonals = Engine(keys.backend), Diagonals(512, width)
    for name, key in keys.evaluation_keys(sorted(diagonals.rotation_steps)):
        keys.backend.load_key(name, [key.read()])

    def product(packed, vector):
        return diagonals.times(engine.load(list(map(keys.encrypt, packed))), engine.load([keys.encrypt(vector)]))

    matrix, short, tall = rng.normal(size=(500, width - 1)), rng.normal(size=width - 1), rng.normal(size=512)
    forward = product(diagonals.pack(matrix), diagonals.short(short))
    np.testing.assert_allclose(keys.decrypt(*forward.dump())[:500], matrix @ short, atol=1e-12)
    backward = diagonals.folded(product(diagonals.pack_transposed(matrix), tall))
    np.testing.assert_allclose(keys.decrypt(*backward.dump()), diagonals.short(tall[:500] @ matrix), atol=1e-12)


@pytest.mark.slow
def test_rounds_of_several_ciphertexts_equal_statsmodels_and_flag_what_the_interactive_mode_does():
    frame = loans(1500, proxy=2)
    report = audit(frame, data=DATA, model=LOGISTIC, crypto=STEPS)
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")
    interactive = audit(frame, data=DATA, model=LOGISTIC)
    assert [each["flagged"] for each in report["rounds"]] == [each["flagged"] for each in interactive["rounds"]]
    assert report["rounds"][0]["flagged"] == ["tenure"]
    assert (report["crypto"]["refreshes"], report["crypto"]["encrypted"]) == (0, False)
    assert set(kinds(report["sent_to_comp"])) == {"Ready", "Selection", "Stepped", "Trained", "Sums", "Farewell"}
    assert kinds(report["sent_to_comp"]).count("Stepped") == report["crypto"]["bootstraps"]


def test_a_ridge_equals_statsmodels():
    task = task_of(loans(), data=DATA | {"sensitive": ["age", "race"]}, model=LOGISTIC | {"ridge": 5.0}, crypto=STEPS)
    assert_equals_penalised_statsmodels(join(task), task)


def test_weights_give_the_fit_of_the_interactive_mode():
    frame = loans().assign(weight=np.random.default_rng(0).uniform(0.2, 3, 400))
    settings = {"data": DATA | {"weights": "weight"}, "model": LOGISTIC}
    found, expected = (audit(frame, **settings, crypto=crypto)["rounds"][0]["model"] for crypto in (STEPS, {}))
    for term, se in expected["se"].items():
        assert found["coef"][term] == pytest.approx(expected["coef"][term], abs=0.01 * se)
        assert found["se"][term] == pytest.approx(se, rel=1e-3)


def test_log_odds_beyond_the_sigmoid_give_no_verdict_before_anything_is_sent():
    frame = loans()
    frame.loc[frame.index[frame.approved == "yes"][0], "income"] = 3e6
    report = audit(frame, data=DATA, model=LOGISTIC, crypto=STEPS)
    assert (report["status"], report["verdict"], report["sent_to_ml"]) == ("not-converged", None, [])
    assert "pass ±16, mostly through 'income'" in report["reason"]


def test_a_flat_likelihood_gives_no_verdict():
    frame = loans()
    frame.loc[frame.job == "nurse", "approved"] = "yes"
    report = audit(frame, data=DATA, model=LOGISTIC | {"ridge": 1e-3}, crypto=STEPS)
    assert (report["status"], report["verdict"]) == ("not-converged", None)
    assert "does not converge in 150 bootstrapped steps" in report["reason"]


@pytest.mark.parametrize(("rate", "cause"), [(0.01, "do not reach the optimum"), (50.0, "left the sigmoid's range")])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the series overflows, as it is meant to
def test_steps_that_go_wrong_at_ml_fail_comps_check(monkeypatch, rate, cause):
    monkeypatch.setattr(ml, "step_size", lambda taken: StepSize(rate, 0.0))
    report = audit(loans(), data=DATA, model=LOGISTIC, crypto=STEPS)
    assert (report["status"], report["verdict"]) == ("check-failed", None)
    assert cause in report["reason"]


def test_too_many_terms_are_refused():
    frame = loans(2000).assign(branch=np.arange(2000) % 130)
    with pytest.raises(InputError, match="at most 127 terms"):
        audit(frame, data=APPROVED | {"features": ["branch"], "categorical": ["branch"]}, model=LOGISTIC, crypto=STEPS)


@pytest.mark.slow
def test_the_command_shows_each_step(tmp_path):
    options = sets("crypto.refresh=bootstrap", "crypto.backend=clear")
    done = fairfhe("run", ROOT / "scenarios/german-logistic.toml", "--out", tmp_path, *options)
    assert done.returncode == 0
    assert "Step 1 of about 12 ...\nStep 2 of about 12 ..." in done.stderr


@pytest.mark.slow
def test_a_forecast_of_over_six_hours_names_a_quicker_mode(monkeypatch):
    monkeypatch.delenv("FAIRFHE_TESTS_ONLY")
    slow = fairfhe("run", "german-logistic", "--dry-run", *sets("crypto.refresh=bootstrap", "crypto.solve=ml")).stdout
    assert 'If ML must bootstrap, solve = "comp" alone is much quicker too.' in slow
    assert "quicker" not in fairfhe("run", "german-logistic", "--dry-run", *sets("crypto.refresh=bootstrap")).stdout
