"""The noise of an encrypted sum grows with the rows, and must never show in a count."""

import numpy as np

from fairfhe._split.sums_comp import _in_own_units


def test_counts_of_ten_million_rows_are_whole_and_other_sums_stay():
    rng = np.random.default_rng(0)
    counts, units = rng.integers(0, 6_000_000, 1000).astype(float), np.full(1000, 8e6)
    noise = rng.normal(0, 1.5e-11, 1000)  # as the flooding leaves it
    np.testing.assert_array_equal(_in_own_units(counts / units + noise, units), counts)
    np.testing.assert_allclose(_in_own_units((counts + 0.01) / units, units), counts + 0.01, rtol=0, atol=1e-8)
