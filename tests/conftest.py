"""Hypothesis's settings, and the fixtures that several folders use."""

from functools import partial

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.support.commands import fairfhe
from tests.support.parties import reviewed
from tests.support.tables import HOME_LOANS, write_scenario

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pd.set_option("io.excel.xlsx.writer", "openpyxl")  # whose sheets the tests edit. pandas would prefer XlsxWriter


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a scenario, its table, and transport keys for ML, Comp and a stranger."""
    folder = tmp_path_factory.mktemp("hosts")
    for name in ("ml", "comp", "stranger"):
        assert fairfhe("keys", folder / name).returncode == 0
    write_scenario(folder, HOME_LOANS)
    return folder


@pytest.fixture(params=["pooled", "split"])
def review(request, tmp_path):
    """Reviews a table in memory: once pooled, and once split between the two parties."""
    return partial(reviewed, folder=tmp_path if request.param == "split" else None)
