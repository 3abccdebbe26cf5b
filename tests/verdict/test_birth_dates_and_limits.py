"""A birth date becomes an age, and a limit is in the unit of what it judges."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError
from tests.support.parties import group_of, reviewed, unheld

ROWS = 3000
RNG = np.random.default_rng(0)
BORN = pd.Timestamp("2020-06-30") - pd.to_timedelta(RNG.integers(21 * 365, 80 * 365, ROWS), "D")
OLD = pd.Timestamp("1958-06-30") >= BORN
APPROVED = (RNG.random(ROWS) < np.where(OLD, 0.45, 0.75)).astype(int)
PEOPLE = pd.DataFrame({"DateOfBirth": BORN.strftime("%Y-%m-%d"), "approved": APPROVED})
DATES = {"dates": ["DateOfBirth"]}


def assert_old_fare_worse(report):
    old = group_of(report, "62 and over", "DateOfBirth")
    assert (report["verdict"], unheld(report), old["rows"]) == ("fails", set(), OLD.sum())
    assert old["adverse_impact_ratio"] == pytest.approx(APPROVED[OLD].mean() / APPROVED[~OLD].mean(), abs=0.005)


def test_an_age_at_a_stated_date(review):
    assert_old_fare_worse(review(PEOPLE, "approved", "DateOfBirth", data=DATES, parity={"age_at": date(2020, 6, 30)}))


def test_an_age_at_the_application():
    frame = PEOPLE.assign(applied="2020-06-30")
    assert_old_fare_worse(reviewed(frame, "approved", "DateOfBirth", data=DATES, parity={"age_at": "applied"}))


def test_an_age_at_no_stated_date_cannot_pass():
    assert unheld(reviewed(PEOPLE, "approved", "DateOfBirth", data=DATES)) == {"values"}


def test_birth_dates_as_numbers_are_refused():
    frame = PEOPLE.assign(DateOfBirth=(BORN - pd.Timestamp("1960-01-01")).days)
    with pytest.raises(InputError, match="named as a birth date"):
        reviewed(frame, "approved", "DateOfBirth")


def priced(apr, **settings):
    frame = pd.DataFrame({"race": np.where(OLD, "Black", "White"), "term": np.arange(ROWS) % 7, "apr": apr})
    return reviewed(frame, "apr", parity={"favourable": "low", "given": ["term"]}, **settings)


def test_a_limit_in_points_cannot_pass_fractions():
    apr = np.random.default_rng(1).normal(0.07, 0.01, ROWS) + 0.0015 * OLD
    assert "values" in unheld(priced(apr, pricing={"unit": "amount"}, policy={"adjusted_gap": 0.05}))


def test_one_extreme_rate_does_not_stop_a_pass():
    apr = np.append(np.random.default_rng(1).normal(7, 0.3, ROWS - 1), 31.5)
    assert priced(apr, pricing={"unit": "percent"})["verdict"] == "meets"
