"""Dates in SAS transport files, and the order of periods."""

from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fairfhe._rows.roles import read_segments
from fairfhe._scenario.data import Data
from fairfhe._tables.files import read_table
from fairfhe._tables.table import Table


def test_dates_in_a_transport_file_are_dates(tmp_path):
    frame = pd.DataFrame({"dob": [date(1960, 1, 1), date(1959, 12, 31), date(1970, 1, 3), None], "n": range(4)})
    pyreadstat.write_xport(frame, str(tmp_path / "t.xpt"))
    np.testing.assert_array_equal(read_table(tmp_path / "t.xpt").days("dob"), [-3653, -3654, 2, np.nan])


@pytest.mark.parametrize(
    "periods",
    [
        ("7/2025", "12/2025", "1/2026"),
        ("07-2025", "12-2025", "01-2026"),
        ("7.2025", "12.2025", "1.2026"),
        ("7/25", "12/25", "1/26"),
        ("Week 9 2025", "Week 52 2025", "Week 1 2026"),
        ("1/15", "1/31", "2/15"),
        ("2019-2024", "2020-2021", "2022-2023"),
    ],
)
def test_periods_go_by_their_year_first(periods):
    table = Table(pd.DataFrame({"period": periods[::-1]}), "t", "")
    assert read_segments(table, "period", Data(path="t", sensitive=["race"]), np.arange(3)).levels == periods
