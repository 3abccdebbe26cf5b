"""The figures of a randomised score, against those of the true one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

from bench.randomised import ratio_errors
from fairfhe import InputError
from fairfhe._holder import HeldRows
from fairfhe._stats.figures import LaplaceNoise, RandomisedResponse
from tests.support.parties import group_of, reviewed

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
BLACK = RNG.random(20_000) < 0.3
TRUE = pd.DataFrame({"race": np.where(BLACK, "Black", "White"), "income": RNG.normal(-0.3 * BLACK)})
TRUE["approved"] = (RNG.random(len(TRUE)) < expit(0.8 + TRUE.income - 1.0 * BLACK)) * 1
TRUE["spread"] = RNG.normal(200 - 10 * TRUE.income + 40 * BLACK, 50)
RESPONSE, LAPLACE = RandomisedResponse(0.8), LaplaceNoise(60)
DECIDED = TRUE.drop(columns="spread").assign(approved=TRUE.approved ^ (RNG.random(len(TRUE)) >= RESPONSE.keep) * 1)
PRICED = TRUE.drop(columns="approved").assign(spread=RNG.laplace(TRUE.spread, LAPLACE.scale))


@pytest.fixture(autouse=True)
def randomised(monkeypatch):
    hold, noise = HeldRows.__init__, {"approved": RESPONSE, "spread": LAPLACE}

    def with_noise(rows, files, scenario, holding):
        hold(rows, files, scenario, replace(holding, noise=noise))

    monkeypatch.setattr(HeldRows, "__init__", with_noise)


@pytest.fixture
def review(tmp_path):
    """Only split data has a randomised copy."""
    return partial(reviewed, folder=tmp_path)


def holds(group, name, truth):
    reach = group[f"{name}_high"] - group[f"{name}_low"]
    return abs(group[name] - truth) < 0.75 * reach < 0.3 * abs(truth)


def adjusted(column):
    return smf.ols(f"{column} ~ income + black", TRUE.assign(black=BLACK * 1)).fit().params.black


def test_a_randomised_decision_gives_the_true_ratio_and_gap(review):
    report = review(DECIDED, "approved", parity={"given": "income"})
    black, rates = group_of(report, "Black"), TRUE.groupby("race").approved.mean()
    assert holds(black, "approval_rate", rates.Black)
    assert holds(black, "adverse_impact_ratio", rates.Black / rates.White)
    assert holds(black, "adjusted_gap", adjusted("approved"))
    assert black.get("adjusted_odds_ratio") is None
    assert report["review"]["sensitive"]["race"]["errors"] == "robust"
    assert report["verdict"] == "fails"
    assert any("±0.02 for “Black”" in note for note in report["notes"])


def test_a_randomised_price_is_measured_in_true_deviations(review):
    report = review(PRICED, "spread", pricing={"unit": "bp"}, parity={"given": "income", "favourable": "low"})
    black, by_race = group_of(report, "Black"), TRUE.groupby("race").spread
    gap = by_race.mean().Black - by_race.mean().White
    assert holds(black, "raw_gap", gap)
    assert holds(black, "smd", -gap / np.sqrt(by_race.var().mean()))
    assert holds(black, "adjusted_gap", adjusted("spread"))


def test_a_cut_off_on_a_noisy_number_is_refused(review):
    with pytest.raises(InputError, match="would bias any cut-off"):
        review(PRICED, "spread", parity={"cut_off": 200})


def test_a_ratio_s_interval_takes_the_noise_in():
    assert ratio_errors(runs=200, rows=2000, epsilon=1.0)["coverage"] >= 0.93
