"""A rate's limit is in points, however the file writes the rate."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fairfhe import FairfheError
from fairfhe._rows.reviewed import read_score
from fairfhe._scenario.loading import validate
from fairfhe._tables.files import read_table
from tests.support.parties import group_of

RNG = np.random.default_rng(0)
BLACK, FICO = RNG.random(1500) < 0.3, RNG.normal(700, 50, 1500).round()
APR = (7 - 0.02 * (FICO - 700) + 0.15 * BLACK + RNG.normal(0, 0.2, 1500)).round(3)
LOANS = pd.DataFrame({"race": np.where(BLACK, "Black", "White"), "fico": FICO, "amount": 20_000, "apr": APR})
SETTINGS = {"parity": {"favourable": "low", "given": ["fico"]}, "policy": {"adjusted_gap": 0.05}}
HARM = {"amount": "amount", "months": 60}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "pricing"), [([f"{rate:.3f}%" for rate in APR], {}), (APR / 100, {"fractions": True})]
)
def test_a_gap_is_in_points(review, written, pricing):
    plain = group_of(review(LOANS, "apr", pricing=HARM, **SETTINGS), "Black")
    report = review(LOANS.assign(apr=written), "apr", pricing=HARM | pricing, **SETTINGS)
    found = group_of(report, "Black")
    assert (report["verdict"], found["adjusted_gap"]) == ("fails", pytest.approx(0.15, abs=0.03))
    assert (found["adjusted_gap"], found["harm"]) == pytest.approx((plain["adjusted_gap"], plain["harm"]))


def test_rates_that_may_be_fractions_are_refused_until_that_is_settled(review):
    small = LOANS.assign(apr=APR / 100)
    with pytest.raises(FairfheError, match="apr"):
        review(small, "apr", pricing={"unit": "percent"}, **SETTINGS)
    assert review(small, "apr", pricing={"fractions": False}, **SETTINGS)["verdict"] == "meets"


def price_in(path, unit="percent"):
    settings = {"data": {"path": "t", "sensitive": "race"}, "review": {"score": "apr"}, "pricing": {"unit": unit}}
    table = read_table(path)
    return list(read_score(table.take(np.array([1, 0])), validate(settings, "test")).values)


@pytest.mark.parametrize(
    ("text", "unit", "right"),
    [
        ("race,apr\na,8.158%\nb,7.125%\n", "percent", [7.125, 8.158]),
        ("race;apr\na;8,158 %\nb;7,125 %\n", "percent", [7.125, 8.158]),
        ("race,apr\na,0.25%\nb,0.1%\n", "bp", [10, 25]),
    ],
)
def test_percent_signs(tmp_path, text, unit, right):
    (tmp_path / "t.csv").write_text(text)
    assert price_in(tmp_path / "t.csv", unit) == right


@pytest.mark.parametrize(("form", "stored"), [("0.00%", (0.0713, 0.08)), ('0.00"%"', (7.13, 8)), ("0.00", (7.13, 8))])
def test_a_workbooks_percentages(tmp_path, form, stored):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [("race", "apr"), *zip("ab", stored, strict=True)]:
        book.active.append(row)
    book.active["B2"].number_format = book.active["B3"].number_format = form
    book.save(content)
    (tmp_path / "t.xlsx").write_bytes(content.getvalue())
    assert price_in(tmp_path / "t.xlsx") == [8, 7.13]
