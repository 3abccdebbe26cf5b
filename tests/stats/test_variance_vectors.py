"""The parity test's variance vectors, against the matrix that they stand for."""

import numpy as np
import pytest
from scipy import sparse

from fairfhe._stats.rcot import variance_vectors


def test_blocks_sums_and_lengths_are_those_of_the_whole_matrix():
    rng, rows = np.random.default_rng(0), 9000
    basis, variances = np.linalg.qr(rng.normal(size=(rows, 6)))[0], rng.exponential(size=(rows, 2))
    groups, numbers = sparse.csr_array(np.eye(3)[rng.integers(3, size=rows)]), rng.normal(size=(rows, 4))
    for lazy, variance in zip(variance_vectors(variances, basis), variances.T, strict=True):
        weighted = variance[:, None] * basis
        whole = weighted - basis @ (basis.T @ weighted) / 2
        assert lazy[10:50, 2:5] == pytest.approx(whole[10:50, 2:5])
        assert lazy.lengths() == pytest.approx(np.linalg.norm(whole, axis=0))
        assert lazy.sums(groups) == pytest.approx(whole.T @ groups)
        assert lazy.sums(numbers) == pytest.approx(whole.T @ numbers)
