"""A planted disparity never meets the policy, whatever users do to the table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from bench import intervals
from fairfhe import InputError
from tests.support.parties import reviewed

ROWS = 4000


class Planted:
    """A table in which Black applicants are approved 0.6 times as often. Each method changes it or its settings."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        race = rng.choice(["White", "Black", "Asian"], ROWS, p=[0.6, 0.25, 0.15])
        self.black, self.denied = race == "Black", rng.random(ROWS) > np.where(race == "Black", 0.36, 0.6)
        score = np.where(self.denied, rng.integers(560, 660, ROWS), rng.integers(660, 760, ROWS))
        self.frame = pd.DataFrame({"race": race, "score": score * 1.0, "income": rng.normal(size=ROWS)})
        self.frame["repaid"] = np.where(rng.random(ROWS) < 0.8, "Paid", "Charged off")
        self.data = {"features": ["income"], "target": "repaid", "positive": "Paid", "negative": "Charged off"}
        self.parity, self.kept = {"favourable": "high", "cut_off": 660}, np.ones(ROWS, bool)

    def _some(self, rows):
        return rows & (self.rng.random(ROWS) < self.rng.choice([0.5, 0.8, 1.0]))

    def rename_the_largest_group(self):
        self.frame["race"] = self.frame.race.replace("White", self.rng.choice(["Declined", "Z", "Unknown"]))

    def rename_the_group_as_a_non_answer(self):
        self.frame["race"] = self.frame.race.astype(object).mask(self._some(self.black), "Not provided")

    def put_a_large_mixed_group_between(self):
        self.frame["race"] = self.frame.race.astype(object).mask(self.rng.random(ROWS) < 0.6, "Sans réponse")

    def recode_the_groups_as_numbers(self):
        self.frame["race"] = pd.Categorical(self.frame.race).codes + 2
        self.data["missing"] = ["1"]

    def scatter_the_group_over_rare_labels(self):
        self.frame["race"] = self.frame.race.astype(object).mask(self.black, pd.Series(np.arange(ROWS) % 60 + 100))

    def blank_the_race_of_the_denied(self):
        self.frame["race"] = self.frame.race.astype(object).mask(self._some(self.denied))

    def blank_the_race_of_the_groups_denied(self):
        self.frame["race"] = self.frame.race.astype(object).mask(self._some(self.denied & self.black))

    def blank_the_score_of_the_denied(self):
        self.frame["score"] = self.frame.score.mask(self._some(self.denied & self.black))

    def code_the_score_of_the_denied(self):
        self.frame["score"] = self.frame.score.mask(self._some(self.denied & self.black), 9999)

    def label_the_denied_as_declined(self):
        self.frame["repaid"] = self.frame.repaid.mask(self.denied, "Declined")

    def blank_a_control_of_the_denied(self):
        self.frame["income"] = self.frame.income.mask(self._some(self.denied & self.black))
        self.parity["given"] = ["income"]

    def keep_missing_values_as_a_level(self):
        self.data["on_missing"] = "level"

    def tie_the_scores(self):
        self.frame["score"] = self.frame.score.mask(self.frame.score < 740, 700)
        self.parity |= {"cut_off": None, "approval_rate": 0.55}

    def approve_nearly_everyone(self):
        self.parity |= {"cut_off": 562, "approval_rate": None}

    def leave_out_the_cut_off(self):
        self.parity |= {"cut_off": None, "approval_rate": None}

    def leave_out_the_direction(self):
        self.parity["favourable"] = None

    def drop_rows(self):
        self.kept &= self.rng.random(ROWS) < self.rng.choice([0.05, 0.3])

    def table(self):
        return self.frame[self.kept].astype({"race": "string"}).sample(frac=1, random_state=0)


CHANGES = [name for name in vars(Planted) if not name.startswith("_") and name != "table"]


@pytest.mark.slow
@settings(max_examples=150)
@given(st.integers(0, 999), st.lists(st.sampled_from(CHANGES), max_size=4, unique=True), st.booleans())
def test_a_planted_ratio_of_six_tenths_never_meets_the_policy(tmp_path_factory, seed, changes, split):
    planted = Planted(seed)
    for change in changes:
        getattr(planted, change)()
    folder = tmp_path_factory.mktemp("planted") if split else None
    try:
        report = reviewed(planted.table(), "score", folder=folder, data=planted.data, parity=planted.parity)
    except InputError:  # a refusal shows nothing, and Hypothesis fails the test if most tables are refused
        reject()
    assert report["verdict"] in ("fails", "inconclusive")


def test_the_planted_table_fails_as_it_is():
    planted = Planted(0)
    assert reviewed(planted.table(), "score", data=planted.data, parity=planted.parity)["verdict"] == "fails"


@pytest.mark.slow
def test_the_intervals_of_ratios_hold_the_truth():
    assert min(intervals.coverage(100).values()) > 0.88  # 0.93, less two standard errors of so few runs
