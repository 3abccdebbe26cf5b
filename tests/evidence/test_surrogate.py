"""The additive stand-in for a score, against NumPy's shortest least-squares solution."""

import numpy as np
import pytest

from fairfhe._evidence import surrogate
from fairfhe._evidence.surrogate import bins_of
from fairfhe._tables.columns import Levels, Numbers

ROWS = 12_000


def terms_of(column, weights):
    bins = bins_of(column)
    terms = np.eye(int(bins.max()) + 1)[bins]
    if isinstance(column, Numbers):
        terms = np.column_stack([terms, np.nan_to_num(column.values - np.nanmean(column.values))])
    return terms / np.sqrt(weights @ terms**2)


@pytest.mark.parametrize("least_sample", [ROWS, 1000], ids=["all rows", "preconditioned by a sample"])
def test_the_parts_are_those_of_the_shortest_solution(monkeypatch, least_sample):
    monkeypatch.setattr(surrogate, "_LEAST_SAMPLE", least_sample)
    rng = np.random.default_rng(0)
    x, skewed, weights = rng.normal(size=ROWS), rng.pareto(0.8, ROWS), rng.exponential(size=ROWS)
    levels = np.minimum(rng.geometric(0.3, ROWS), 40) - 1  # the last ones have a row or two
    columns = [
        Numbers("x", x),
        Numbers("x again", 3 * x + 1),
        Numbers("nearly x", np.where(np.arange(ROWS) < 3, 0, x)),
        Numbers("skewed", np.where(x > 1, np.nan, skewed)).with_missing_as_level(),
        Levels.of("level", levels, [f"{level:02}" for level in range(40)]),
    ]
    score = np.sin(x) + np.log1p(skewed) + levels % 3 + rng.normal(size=ROWS)
    parts = surrogate.additive_parts(score, {column.name: column for column in columns}, weights)

    terms, roots = [terms_of(column, weights) for column in columns], np.sqrt(weights)
    centred = score - np.average(score, weights=weights)
    coef = np.linalg.lstsq(roots[:, None] * np.hstack(terms), roots * centred, rcond=1e-9)[0]
    split = np.split(coef, np.cumsum([each.shape[1] for each in terms])[:-1])
    for column, own_terms, own in zip(columns, terms, split, strict=True):
        np.testing.assert_allclose(parts[column.name](slice(None)), own_terms @ own, atol=1e-6)


def test_a_straight_score_is_divided_exactly_when_many_columns_have_few_bins(monkeypatch):
    monkeypatch.setattr(surrogate, "_MOST_TERMS", 20)
    x = np.random.default_rng(0).normal(size=(5, 2000))
    features = {f"x{k}": Numbers(f"x{k}", values) for k, values in enumerate(x)}
    parts = surrogate.additive_parts(np.arange(5) @ x, features, np.ones(2000))
    for k, values in enumerate(x):
        assert parts[f"x{k}"](slice(None)) == pytest.approx(k * (values - values.mean()), abs=1e-6)
