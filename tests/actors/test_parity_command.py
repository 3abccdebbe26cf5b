"""`fairfhe parity` on one plain table."""

import json

import numpy as np
import pandas as pd
import pytest

from fairfhe import parity
from tests.support.commands import fairfhe
from tests.support.tables import loans

LOANS = loans(900)


def test_the_parity_command(tmp_path):
    LOANS.to_csv(tmp_path / "scores.csv", index=False)
    command = ["parity", tmp_path / "scores.csv", "--score", "y", "--sensitive", "age", "--given", "income"]
    found = json.loads(fairfhe(*command, "--json", "--sweep", 50).stdout)
    assert found["statistic"] == pytest.approx(parity.rcot(LOANS.y, LOANS.age, LOANS.income).statistic)
    assert found["sweep"][0]["at_or_above"] == (LOANS.age >= 50).sum()
    text = fairfhe(*command, "--at", 62, "--favourable", "high", "--cut-off", 0, "--outcome", "approved=YES").stdout
    assert f"62 and over: {(LOANS.age >= 62).sum()} rows, approval rate 1.00" in text
    assert fairfhe(*command, "--cut-off", 0).returncode == 2


def test_the_command_cuts_an_age_and_refuses_a_cut_off_in_other_units(tmp_path):
    LOANS.to_csv(tmp_path / "scores.csv", index=False)
    command = ["parity", tmp_path / "scores.csv", "--score", "y", "--favourable", "low", "--sensitive", "age"]
    found = json.loads(fairfhe(*command, "--sensitive", "age", "--json").stdout)
    assert [group["group"] for group in found["groups"]] == ["under 62", "62 and over"]
    for cut_off in ("nan", "70"):
        assert fairfhe(*command, "--cut-off", cut_off).returncode == 2


def test_a_gap_that_lies_only_in_the_crossed_groups_is_found(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"race": rng.choice(["a", "b"], 2000), "sex": rng.choice(["f", "m"], 2000)})
    crossed = (frame.race == "a") ^ (frame.sex == "f")  # the mean is the same for each race, and for each sex
    frame.assign(score=0.5 * crossed + rng.normal(size=2000)).to_csv(tmp_path / "scores.csv", index=False)
    command = ["parity", tmp_path / "scores.csv", "--score", "score", "--sensitive", "race", "--sensitive", "sex"]
    assert json.loads(fairfhe(*command, "--json").stdout)["p_value"] < 1e-6
