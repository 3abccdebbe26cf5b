"""A code shows by a heap or a gap, whatever its number. An honest tail does not stop a pass."""

import numpy as np
import pandas as pd
import pytest

from fairfhe._evidence.score import _outlying_rows
from fairfhe._stats.codes import codes_in, find_codes, seem_labels
from tests.support.parties import unheld

ROWS = 3000
RNG = np.random.default_rng(0)
AGE = np.clip(RNG.normal(45, 12, ROWS), 18, 92).round()
LTV, RATE = RNG.normal(80, 10, ROWS).round(3), RNG.normal(7, 1, ROWS).round(3)
SOME = RNG.random(ROWS) < 0.05
RACE = pd.DataFrame({"race": np.where(RNG.random(ROWS) < 0.4, "Black", "White")})


@pytest.mark.parametrize(
    ("values", "code"), [(AGE, 99), (AGE, 120), (AGE, 0), (LTV, 9999.999), (LTV, 250.5), (8 * LTV, 0), (RATE, -3.5)]
)
def test_a_heap_beyond_a_gap_is_doubted(values, code):
    assert codes_in(np.where(SOME, code, values)) == [code]


def test_a_draft_sets_aside_99_but_not_what_may_be_real():
    ages = np.append(np.where(SOME, 99, AGE), [97, 98, 101])
    assert find_codes(*np.unique(ages, return_counts=True)) == [99]
    assert find_codes(*np.unique(np.where(SOME, 0, 8 * LTV), return_counts=True)) == []


@pytest.mark.parametrize("factor", [0.01, 100])
def test_rows_in_another_unit_are_doubted(review, factor):
    frame = RACE.assign(apr=np.where(SOME, RATE * factor, RATE))
    assert "values" in unheld(review(frame, "apr", parity={"favourable": "low"}, pricing={"unit": "percent"}))


@pytest.mark.slow
def test_a_fractional_code_in_a_control_stops_a_pass_until_it_is_listed(review):
    frame = RACE.assign(apr=RATE, ltv=np.where(np.arange(ROWS) < 2, 9999.999, LTV))
    settings = {"parity": {"favourable": "low", "given": ["ltv"]}, "pricing": {"unit": "percent"}}
    assert unheld(review(frame, "apr", **settings)) == {"values"}
    assert review(frame, "apr", data={"codes": {"ltv": [9999.999]}}, **settings)["verdict"] == "meets"


def test_the_codes_of_reasons_are_no_score(review):
    shares = np.array([8, 1, 6, 3, 1, 1, 3, 1, 3, 73]) / 100
    frame = RACE.assign(reason=np.random.default_rng(1).choice(np.arange(1, 11), ROWS, p=shares))
    assert "values" in unheld(review(frame, "reason"))
    assert "values" not in unheld(review(frame, "reason", data={"codes": {"reason": []}}))


def test_honest_columns_are_seldom_doubted():
    doubted = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        skewed, normal = rng.lognormal(0, 1, ROWS), rng.normal(size=ROWS)
        columns = [
            skewed,
            np.minimum(skewed, 10),
            (50_000 * skewed).round(-3),
            np.clip(700 + 80 * normal, 300, 850).round(),
            np.clip(45 + 14 * normal, 18, 90).round(),
            np.maximum(normal, 0).round(2),
            rng.choice([120, 180, 240, 360, 480], ROWS).astype(float),
        ]
        doubted += any(map(codes_in, columns)) or bool(_outlying_rows(skewed)) or seem_labels((2 * normal).round())
    assert doubted <= 2
