"""`fairfhe parity` on one plain table."""

import json

import numpy as np
import pandas as pd
import pytest

from fairfhe import parity
from tests.support.tables import loans

LOANS = loans(900)


@pytest.fixture
def printed(command, capsys):
    """What the command prints, where it succeeds."""

    def run(*arguments):
        assert command(*arguments) == 0
        return capsys.readouterr().out

    return run


def test_the_parity_command(command, printed, capsys):
    LOANS.to_csv("scores.csv", index=False)
    asked = ["parity", "scores.csv", "--score", "y", "--sensitive", "age", "--given", "income"]
    found = json.loads(printed(*asked, "--json", "--sweep", 50))
    assert found["statistic"] == pytest.approx(parity.rcot(LOANS.y, LOANS.age, LOANS.income).statistic)
    assert found["sweep"][0]["at_or_above"] == (LOANS.age >= 50).sum()
    text = printed(*asked, "--at", 62, "--favourable", "high", "--cut-off", 0, "--outcome", "approved=YES")
    assert f"62 and over: {(LOANS.age >= 62).sum()} rows, approval rate 1.00" in text
    assert command(*asked, "--cut-off", 0) == 2
    assert "need --favourable" in capsys.readouterr().err


def test_the_command_cuts_an_age_and_refuses_a_cut_off_in_other_units(command, printed, capsys):
    LOANS.to_csv("scores.csv", index=False)
    asked = ["parity", "scores.csv", "--score", "y", "--favourable", "low", "--sensitive", "age"]
    found = json.loads(printed(*asked, "--sensitive", "age", "--json"))
    assert [group["group"] for group in found["groups"]] == ["under 62", "62 and over"]
    for cut_off in ("nan", "70"):
        assert command(*asked, "--cut-off", cut_off) == 2
        assert cut_off in capsys.readouterr().err


def test_a_gap_that_lies_only_in_the_crossed_groups_is_found(printed):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"race": rng.choice(["a", "b"], 2000), "sex": rng.choice(["f", "m"], 2000)})
    crossed = (frame.race == "a") ^ (frame.sex == "f")  # the mean is the same for each race, and for each sex
    frame.assign(score=0.5 * crossed + rng.normal(size=2000)).to_csv("scores.csv", index=False)
    asked = ["parity", "scores.csv", "--score", "score", "--sensitive", "race", "--sensitive", "sex"]
    assert json.loads(printed(*asked, "--json"))["p_value"] < 1e-6
