"""Parity tests and group figures from encrypted sums, against the plain ones."""

import json

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError, parity
from tests.support.commands import fairfhe
from tests.support.parties import split_audit
from tests.support.tables import divide, loans, scored

pytestmark = pytest.mark.slow


def encrypted_parity(folder, options):
    done = fairfhe(*f"parity comp.csv --ml-data ml.csv --key id --score gbm --json {options}".split(), cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("sensitive", ["age", "race"])
def test_the_encrypted_parity_test_equals_the_one_party_test(tmp_path, sensitive):
    frame = scored()
    frame["age"] = np.random.default_rng(1).permutation(frame.age) + 3 * frame.tenure
    divide(tmp_path, frame)
    found = encrypted_parity(tmp_path, f"--sensitive {sensitive} --given tenure")
    expected = parity.rcot(frame.gbm, frame[sensitive], frame.tenure)
    assert found["backend"] == "pyfhel"
    assert 0.001 < expected.p_value < 0.995
    assert found["p_value"] == pytest.approx(expected.p_value, rel=1e-3)


def test_the_encrypted_test_holds_for_rare_events_and_skewed_columns(tmp_path):
    frame = loans(4000).assign(race=np.where(np.arange(4000) < 40, "small", "large"))
    frame["gbm"] = (frame.index % 50 == 45) * 1
    divide(tmp_path, frame)
    found = encrypted_parity(tmp_path, "--sensitive race --given income --given tenure")
    expected = parity.rcot(frame.gbm, frame.race, frame[["income", "tenure"]])
    assert (found["statistic"], found["p_value"]) == pytest.approx((expected.statistic, expected.p_value), rel=1e-3)
    assert found["p_value"] > 0.5


def test_the_ids_of_one_group_never_go_to_ml(tmp_path):
    divide(tmp_path, loans())
    (tmp_path / "ml.csv").unlink()  # so the refusal cannot have come after ML's answer
    with pytest.raises(InputError, match="'race' has one value"):
        split_audit(tmp_path, data={"only": {"race": ["a"]}})


@pytest.mark.parametrize("options", ["--sensitive race --reference 2", "--sensitive age --at 50"])
def test_the_encrypted_command_forms_the_plain_commands_groups(tmp_path, options):
    frame = scored(600)
    frame["race"] = frame.race.map({"a": 1, "b": 2, "c": 5})
    divide(tmp_path, frame)
    frame.to_csv(tmp_path / "all.csv")
    options += " --favourable high --cut-off 0.2"
    found = encrypted_parity(tmp_path, options)
    plain = fairfhe("parity", "all.csv", *f"--score gbm --test rcot --json {options}".split(), cwd=tmp_path)
    expected = json.loads(plain.stdout)
    assert found.get("cut") == expected.get("cut")
    assert found["p_value"] == pytest.approx(expected["p_value"], abs=1e-3)
    pd.testing.assert_frame_equal(pd.DataFrame(found["groups"]), pd.DataFrame(expected["groups"]), rtol=2e-3)


@pytest.mark.parametrize("races", [["a"] * 200 + ["b"] * 197, ["a"] * 397])
def test_a_group_under_the_floor_joins_the_smallest(tmp_path, races):
    divide(tmp_path, scored(400).assign(race=[*races, "c", "c", "c"]))
    found = encrypted_parity(tmp_path, "--sensitive race --favourable high")
    expected = {"a": 200, "b": 200} if "b" in races else {"a": 400}
    assert {group["group"]: group["rows"] for group in found["groups"]} == expected
    assert (found["p_value"] is None) == ("b" not in races)
    assert any(f"under 11 people count as “{races[-1]}”" in note for note in found["notes"])
