"""Full names and placeholders in the column of surnames."""

import numpy as np
import pandas as pd
import pytest

from fairfhe._rows.bisg import estimate_race
from fairfhe._scenario.data import Bisg
from fairfhe._tables.table import Table

LAST = [
    "Garcia",
    "Lopez",
    "de la Cruz",
    "Olson",
    "Schmidt",
    "Meyer",
    "Sullivan",
    "Wagner",
    "Hoffman",
    "Perez-Olson",
    "Begay",
    "Qqzzx",
] * 35
FIRST = ["David", "Daniel", "Michael", "Laura", "Paul", "Diana", "Tyquavion"] * 60


def estimate(names):
    table = Table(pd.DataFrame({"name": names, "zip": "60619"}), "table", "")
    return estimate_race(table, "race", Bisg(surname="name", zip="zip"), [])


@pytest.mark.parametrize("form", ["{0} {1}", "{1}, {0}", "{1} {0}", "Mr. {0} Q. {1}, Jr.", "{0} James {1}"])
def test_a_full_name_gives_the_shares_and_the_match_rate_of_its_surname(form):
    found, expected = estimate(list(map(form.format, FIRST, LAST))), estimate(LAST)
    assert found.shares.values == pytest.approx(expected.shares.values)
    assert found.surname.mean() == pytest.approx(11 / 12)


@pytest.mark.parametrize(
    ("text", "rows"),
    [("NULL", 5), ("nan", 5), ("No Name", 5), ("Last name not given", 5), ("Blank", 200), ("TEST", 200), ("UNK", 200)],
)
def test_a_placeholder_is_no_match(text, rows):
    found = estimate([*LAST, *[text] * rows])
    assert np.array_equal(found.surname, [*estimate(LAST).surname, *[False] * rows])


def test_a_communitys_commonest_surname_is_no_placeholder():
    assert estimate([*LAST, *["Nguyen"] * 200]).surname[-1]
