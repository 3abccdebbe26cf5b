"""How cells are read as labels, numbers and dates."""

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError
from fairfhe._tables.files import from_frame
from tests.support.reading import read


@pytest.mark.parametrize("cells", [["-9", "-9.0", "-9.000", "1.5", "Exempt"], [-9.0, -9.0, -9.0, 1.5, None]])
def test_a_numeric_label_matches_however_it_is_written(cells):
    table = from_frame(pd.DataFrame({"a": cells}))
    assert list(table.which("a", ["7", "-9"])) == [1, 1, 1, -1, -1]
    assert list(table.column("a", ["-9", "exempt"]).present) == [False, False, False, True, False]


def test_a_code_with_a_leading_zero_is_its_own(tmp_path):
    assert list(read(tmp_path, "a,b\n01,x\n1,y\n").which("a", ["1"])) == [-1, 0]


@pytest.mark.parametrize("other", ["Male.", "Ｍａｌｅ"])
def test_levels_that_look_alike_are_noted(other):
    table = from_frame(pd.DataFrame({"sex": ["Male", "Male", other, "Female"]}))
    table.column("sex")
    assert f"{other!r} and 'Male' look alike" in table.notes[0]


def test_full_width_digits():
    assert list(from_frame(pd.DataFrame({"a": ["６５．５", "2"]})).column("a").values) == [65.5, 2]


def test_a_mostly_empty_column_is_numbers(tmp_path):
    assert read(tmp_path, "a,b\n" + "x,\n" * 2000 + "y,1.5\n").column("b").values[-1] == 1.5


@pytest.mark.parametrize("form", [None, "%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d-%b-%y %H:%M"])
def test_dates_are_days(form):
    moments = pd.Series(pd.to_datetime(["2020-01-31 00:00", None, "2020-02-01 18:00"]))
    table = from_frame(pd.DataFrame({"a": moments.dt.strftime(form) if form else moments, "b": "12-34-56"}))
    np.testing.assert_array_equal(table.days("a"), [18292, np.nan, 18293.75])
    assert table.days("b") is None


@pytest.mark.parametrize(
    ("cell", "cause"), [("01/02/2020", "day from month"), ("1/31/55", "century"), ("soon", "'soon' in 1 rows")]
)
def test_doubtful_dates_are_refused(cell, cause):
    usual = "2020-01-31" if cell == "soon" else cell
    table = from_frame(pd.DataFrame({"a": [usual, usual, cell]}))
    assert table.holds_dates("a")
    with pytest.raises(InputError, match=cause):
        table.days("a")


@pytest.mark.parametrize(
    ("cell", "value"),
    [("$67,349", 67349), ("$67,349 ", 67349), ("£ 1,250", 1250), ("-$1,250", -1250), ("($1,250)", -1250)],
)
def test_a_currency_sign_settles_thousands(tmp_path, cell, value):
    assert list(read(tmp_path, f'a,b\n"{cell}",x\n$0,y\n').column("a").values) == [value, 0]


@pytest.mark.parametrize(("cell", "other"), [("1,659 €", "x"), ("$67.349", "x"), ("1,659 $", "x"), ("$1,659", "0,5")])
def test_a_currency_sign_that_settles_nothing(tmp_path, cell, other):
    with pytest.raises(InputError, match="could be thousands"):
        read(tmp_path, f"a;b\n{cell};{other}\n2;{other}\n").column("a")
