"""A review says what to expect, names its stages, and refuses what cannot fit."""

import re

import numpy as np
import pandas as pd
import pytest

from fairfhe import _limits as _memory
from fairfhe._errors import InputError
from fairfhe._tables.files import read_table
from tests.support.commands import fairfhe
from tests.support.parties import reviewed
from tests.support.tables import scored


@pytest.mark.slow
def test_a_review_forecasts_its_cost_and_names_each_stage(tmp_path):
    scored().to_csv(tmp_path / "t.csv", index=False)
    scenario = tmp_path / "review.toml"
    scenario.write_text(
        '[data]\npath = "t.csv"\nsensitive = ["race"]\n[review]\nscore = "gbm"\n[parity]\nfavourable = "high"\n'
    )
    expected = r"Reviewing 3,000 rows and \d+ features: expect roughly \d+ seconds and 0\.\d GB of memory\."
    assert re.search(expected, fairfhe("run", scenario, "--dry-run").stdout)
    lines = fairfhe("run", scenario, "--out", tmp_path / "out").stderr.splitlines()
    assert re.fullmatch(expected, lines[0])
    assert lines[2:] == ["Examining the score ...", "Comparing the groups of race ..."]


@pytest.mark.slow
def test_the_forecast_of_a_split_review_has_its_traffic():
    forecast = re.search(r"and (\d+) MB of traffic", fairfhe("run", "adult-review", "--dry-run").stdout)
    assert 27 / 2 < int(forecast[1]) < 27 * 2  # docs/benchmarks.md has what was measured


def test_a_review_that_cannot_fit_is_refused_before_any_sum(monkeypatch):
    frame = scored()
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 200_000_000)
    with pytest.raises(
        InputError, match="A review of 3,000 rows .* at least 0.3 GB of memory, and the machine has 0.2"
    ):
        reviewed(frame, "gbm")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_that_cannot_fit_is_refused_unread(tmp_path, monkeypatch, suffix):
    frame, path = pd.DataFrame(np.zeros((3000, 100))).add_prefix("x"), tmp_path / f"t.{suffix}"
    getattr(frame, f"to_{suffix}")(path)
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 2_000_000)
    with pytest.raises(InputError, match=f"Reading t.{suffix} needs at least"):
        read_table(path)
