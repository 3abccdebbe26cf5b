"""Bins that are cut at thresholds, and the vectors over them, against ranks and dense matrices."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import rankdata

from fairfhe._evidence.surrogate import bins_of
from fairfhe._stats.blocks import BinnedValues, narrowed
from fairfhe._stats.ranks import quantile_bins, ranks
from fairfhe._tables.columns import Numbers


def tied_samples():
    rng = np.random.default_rng(0)
    for rows in (1, 2, 7, 40, 100, 640, 1001):
        for spread in (0.3, 3, 12, 1e6):
            values = (spread * rng.normal(size=rows)).round()
            yield from (values, values.clip(0), values.clip(None, 0))


@pytest.mark.parametrize("count", [2, 10, 64])
def test_a_quantile_bin_is_the_middle_rank_times_the_count(count):
    for values in tied_samples():
        expected = (rankdata(values) - 0.5) / len(values)
        assert np.array_equal(ranks(values), expected)
        assert np.array_equal(quantile_bins(values, count), np.floor(count * expected))


def test_a_number_has_deciles_or_a_bin_for_each_value_and_then_one_for_gaps():
    for values in tied_samples():
        deciles = np.floor(10 * ((rankdata(values) - 0.5) / len(values)))
        _, expected = np.unique(deciles if len(set(values)) > 30 else values, return_inverse=True)
        column = Numbers("x", np.append(values, np.nan)).with_missing_as_level()
        assert bins_of(column).tolist() == [*expected, expected.max() + 1]


@pytest.mark.parametrize("count", [3, 256, 257])
@pytest.mark.parametrize("certain", [True, False])
def test_binned_values_are_the_dense_matrix(count, certain):
    rng, rows = np.random.default_rng(1), 33_000
    bins, values = rng.integers(count, size=rows), rng.normal(size=rows)
    groups = np.eye(3)[rng.integers(3, size=rows)] if certain else rng.normal(size=(rows, 3)).clip(0)
    lazy, whole = BinnedValues(narrowed(bins), values.__getitem__), np.eye(count)[bins] * values[:, None]
    assert np.array_equal(lazy[100:900, 1:], whole[100:900, 1:])
    assert lazy.sums(sparse.csr_array(groups)) == pytest.approx(whole.T @ groups)
    assert lazy.lengths() == pytest.approx(np.linalg.norm(whole, axis=0))
