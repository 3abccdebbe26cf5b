"""The default parity test keeps true nulls and finds plain gaps. bench/calibration.py has the whole table."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from bench.calibration import Design, cells
from fairfhe import InputError, parity
from tests.support.commands import fairfhe


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [Design(1000, 0, "normal", 0.01), Design(1000, 1, "outlier", 0.1), Design(1000, 3, "log-normal", None)],
    ids=str,
)
def test_a_quick_part_of_the_table(design):
    small, large = cells(design, runs=200)
    assert small["tested"] == large["tested"] == 200
    assert max(small["false_positives"], large["false_positives"]) < 0.09 < large["power"]


def awkward(case, seed, effect, rows=1000):
    rng = np.random.default_rng(seed)
    z, e, f = rng.normal(size=(3, rows))
    draw = rng.random(rows)
    if case == "heteroscedastic":
        return z + (0.3 + abs(z)) * (e + effect * f), z + (0.3 + abs(z)) * f, z
    if case == "both jump at one threshold":
        a = draw < np.where(z > 0.3, 0.8, 0.2)
        return (z > 0.3) + e / 2 + effect * a, a, z
    a = draw < expit(2 * z)
    if case == "a gap that changes sign":
        return z + e + 3 * effect * z * a, a, z
    return (z + effect * a > 0) * 1, a, z


@pytest.mark.slow
@pytest.mark.parametrize("case", ["heteroscedastic", "both jump at one threshold", "a gap that changes sign", "a rule"])
def test_awkward_nulls_are_kept_and_their_alternatives_found(case):
    def rejections(runs, effect):
        return np.mean([parity.rcot(*awkward(case, seed, effect)).p_value < 0.05 for seed in range(runs)])

    assert rejections(100, 0.0) < 0.09
    assert rejections(10, 0.4) >= 0.9


@pytest.mark.parametrize("denials", [0, 1, 2, 3, 5, 8])
def test_rare_events_in_a_small_group_come_near_fishers_test(denials):
    denied = np.r_[np.arange(40) < denials, np.arange(3960) < 80]
    exact = stats.fisher_exact([[denials, 40 - denials], [80, 3880]]).pvalue
    found = parity.rcot(denied, np.arange(4000) < 40).p_value
    assert exact * 0.75 < found < max(exact * 2.5, exact**0.8)


@pytest.mark.slow
def test_skew_outliers_and_seeds_change_no_verdict():
    rng = np.random.default_rng(1)
    z = rng.normal(size=(20_000, 3))
    score, group = z.sum(axis=1) + rng.normal(size=len(z)), z.sum(axis=1) + rng.normal(size=len(z)) > 0
    skewed = np.exp(z + 10).round()
    for seed in range(2):
        assert parity.rcot(score, group, skewed, seed=seed).p_value > 0.05
        assert parity.rcot(np.r_[9999, (score + 0.2 * group)[1:]], group, skewed, seed=seed).p_value < 1e-6


def test_one_related_share_among_four_is_found():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([0.9, 0.15, 0.1, 0.1], 10_000)
    score = 0.37 * shares[:, 1] + rng.normal(size=10_000)
    assert 1e-16 < stats.pearsonr(score, shares[:, 1]).pvalue < 1e-10
    assert max(parity.rcot(score, shares, seed=seed).p_value for seed in range(3)) < 1e-6


@pytest.mark.slow
def test_where_no_test_is_valid_the_evidence_is_insufficient(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"score": rng.normal(size=200), "branch": np.arange(200) % 4})
    frame.assign(group=frame.branch < 2).to_csv(tmp_path / "t.csv", index=False)
    command = ["parity", tmp_path / "t.csv", "--score", "score", "--sensitive", "group", "--given", "branch"]
    found = json.loads(fairfhe(*command, "--json").stdout)
    assert found["p_value"] is None
    assert "Insufficient evidence: what is given determines" in found["warnings"][0]
    with pytest.raises(InputError, match="Insufficient evidence: 40 rows are too few"):
        parity.rcot(frame.score[:40], frame.branch[:40], rng.normal(size=(40, 6)))
