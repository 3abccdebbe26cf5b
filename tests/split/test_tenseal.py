"""Split data on TenSEAL, the back end that a plain `pip install` gets."""

import json
import subprocess
import sys

import pytest

from tests.support.commands import fairfhe, run_audit, sets
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import loans, write_scenario

pytestmark = pytest.mark.slow

# The parity command has no option for the back end: it takes Pyfhel wherever that can be found.
WITHOUT_PYFHEL = "import sys; sys.modules['Pyfhel'] = None; from fairfhe.actors._cli import main; main()"


@pytest.fixture
def frame(tmp_path):
    frame = loans(400, proxy=2)
    frame[["age", "race"]].to_csv(tmp_path / "comp.csv", index_label="id")
    frame.drop(columns=["age", "race"])[::-1].to_csv(tmp_path / "ml.csv", index_label="id")
    return frame


def test_the_audit_equals_statsmodels(tmp_path, frame):
    options = sets(f"data.path={tmp_path}/comp.csv", f"split.ml_path={tmp_path}/ml.csv", "split.key=id")
    options += sets("crypto.backend=tenseal")
    report = run_audit(write_scenario(tmp_path, frame), tmp_path / "out", *options)
    assert report["crypto"]["backend"] == "tenseal"
    assert [record["flagged"] for record in report["rounds"]] == [["tenure"], []]
    assert_equals_statsmodels(report, frame, frame.y)


def test_the_encrypted_parity_command_equals_the_plain_one(tmp_path, frame):
    frame.to_csv(tmp_path / "all.csv", index=False)
    question = ["--score", "y", "--sensitive", "race", "--json"]
    command = [sys.executable, "-c", WITHOUT_PYFHEL, "parity", "comp.csv", "--ml-data", "ml.csv", "--key", "id"]
    done = subprocess.run([*command, *question], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    found, plain = json.loads(done.stdout), json.loads(fairfhe("parity", "all.csv", *question, cwd=tmp_path).stdout)
    assert found["backend"] == "tenseal"
    assert 0.001 < plain["p_value"] < 0.999
    assert found["p_value"] == pytest.approx(plain["p_value"], abs=1e-3)
