"""Repairs that give scores parity, from Python and from the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairfhe import InputError, parity
from fairfhe.parity._repairs import load_repair, solve_kernels
from tests.support.commands import fairfhe
from tests.support.tables import loans

LAWS = np.array(
    [[[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]], [[0.6, 0.3, 0.1], [0.3, 0.4, 0.3]], [[0.4, 0.4, 0.2], [0.2, 0.3, 0.5]]]
)


@pytest.mark.parametrize(
    ("groups", "monotone", "cost"), [(2, True, 0.25), (3, True, 0.2714285714), (3, False, 0.2704081633)]
)
def test_the_known_costs(groups, monotone, cost):
    laws = LAWS[:groups]
    assert solve_kernels(laws, laws.mean(axis=1) / groups, 3, monotone=monotone)[1] == pytest.approx(cost)


@given(
    st.integers(0, 999),
    st.integers(2, 4),
    st.integers(1, 3),
    st.integers(2, 6),
    st.integers(2, 6),
    st.sampled_from([0, 0.1]),
)
def test_kernels_are_stochastic_and_equalise_the_laws(seed, groups, outcomes, scores, outputs, epsilon):
    laws = np.random.default_rng(seed).dirichlet(np.ones(scores), (groups, outcomes))
    kernels, _ = solve_kernels(laws, laws.mean(axis=1) / groups, outputs, epsilon=epsilon)
    assert kernels.min() >= 0
    assert kernels.sum(axis=2) == pytest.approx(1)
    after = laws @ kernels
    assert np.abs(after[:, None] - after).sum(axis=-1).max() / 2 <= epsilon + 1e-6
    assert np.diff(kernels @ np.arange(outputs)).min() >= -1e-6


def biased(rows, seed):
    rng = np.random.default_rng(seed)
    group, y = rng.choice(["a", "b", "=c"], rows), rng.integers(0, 2, rows)
    score = 2 * y + (group == "b") + rng.normal(size=rows) * np.where(group == "a", 0.6, 1.2)
    return pd.DataFrame({"score": score, "group": group, "y": y})


@pytest.mark.parametrize("kind", [parity.MarkovRepair, parity.GaussianRepair])
def test_a_saved_repair_reaches_parity_on_new_rows(tmp_path, kind):
    training, test = biased(40_000, 0), biased(40_000, 1)
    fitted = kind.fit(training.score, training.group, training.y)
    fitted.save(tmp_path / "repair.json")
    repair = load_repair(tmp_path / "repair.json")
    figures = repair.evaluate(test.score, test.group, test.y, seed=7)
    assert repair == fitted
    assert figures["gap_before"] > 0.3
    assert figures["gap_after"] < 0.04
    assert figures["cost"] == pytest.approx(repair.cost, rel=0.05)
    draws = [repair.apply(test.score, test.group, seed=seed).tolist() for seed in (7, 7, 8)]
    assert draws[0] == draws[1] != draws[2]
    with pytest.raises(InputError, match="without the group 'd'"):
        repair.apply([0.0], ["d"], seed=0)


def test_an_empty_cell_is_refused():
    with pytest.raises(InputError, match="'b' has no row with outcome '1'"):
        parity.MarkovRepair.fit([1, 2, 1], ["a", "a", "b"], [0, 1, 0])


def test_gaussian_repair_of_vectors():
    rng = np.random.default_rng(0)
    y, group = rng.normal(size=(60_000, 2)), rng.integers(0, 2, 60_000)
    score = (
        y @ [[1, 0, 1], [0, 2, 1]]
        + rng.normal(size=(60_000, 3)) * np.array([[1, 3, 1], [2, 1, 2]])[group]
        + group[:, None]
    )
    errors = parity.GaussianRepair.fit(score, group, y).apply(score, group, seed=1) - y
    np.testing.assert_allclose(np.cov(errors[group == 0].T), np.cov(errors[group == 1].T), atol=0.08)
    np.testing.assert_allclose([errors[group == g].mean(axis=0) for g in (0, 1)], 0, atol=0.03)


def test_cross_subsidy_with_three_groups_and_weights():
    rng = np.random.default_rng(0)
    shares, risk, customers = rng.dirichlet([1, 1, 1], 50_000), rng.normal(size=50_000), rng.integers(1, 9, 50_000)
    price = 100 + 5 * risk + 20 * shares[:, 0] + rng.normal(size=50_000) * (3 + 9 * shares[:, 1])
    repair = parity.CrossSubsidy.fit(price, shares[:, :2], risk, customers)
    excess = repair.apply(price, shares[:, :2], seed=1) - np.polyval(repair.risk_fit[::-1], risk)
    weights = shares.T * customers / (shares.T @ customers)[:, None]
    assert weights @ excess == pytest.approx(0, abs=0.15)
    assert weights @ excess**2 == pytest.approx(np.mean(weights @ excess**2), rel=0.02)
    with pytest.raises(InputError, match="undefined and unnecessary"):
        parity.CrossSubsidy.fit(price, np.full(50_000, 0.3), risk)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["markov", "gaussian", "cross-subsidy"])
def test_the_repair_commands(tmp_path, method):
    frame = biased(4000, 0).assign(share=np.linspace(0, 1, 4000))
    frame.to_csv(tmp_path / "scores.csv", index=False)
    columns = ["--score", "score", "--sensitive", "share" if method == "cross-subsidy" else "group", "--given", "y"]
    fit = fairfhe("repair", "fit", "scores.csv", "--method", method, *columns, "--out", "r.json", cwd=tmp_path)
    assert json.loads(fit.stdout)["held_out_rows"] == 1000
    assert "law may forbid" in fit.stderr
    apply = ["repair", "apply", "r.json", "scores.csv", "--out", "new.csv", "--seed", 5]
    assert [fairfhe(*apply, cwd=tmp_path).returncode for _ in range(2)] == [0, 2]
    written = pd.read_csv(tmp_path / "new.csv")
    expected = load_repair(tmp_path / "r.json").apply(frame.score, frame[columns[3]], seed=5)
    assert written.repaired.to_numpy() == pytest.approx(expected)
    assert set(written.group) == {"a", "b", "'=c"}


@pytest.mark.slow
def test_too_few_held_out_rows_are_refused(tmp_path):
    loans().to_csv(tmp_path / "t.csv", index=False)
    options = "--method markov --score y --sensitive race --given approved --out r.json --held-out 0.001"
    done = fairfhe("repair", "fit", "t.csv", *options.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert "leaves 1 rows" in done.stderr
    assert not (tmp_path / "r.json").exists()
