import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from fairfhe._comp.verdict import rounded
from fairfhe.wald import Fit, _adjusted


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.sampled_from(["bonferroni", "holm", "fdr"]))
def test_corrections_equal_statsmodels(p, correction):
    expected = multipletests(p, method={"fdr": "fdr_bh"}.get(correction, correction))[1]
    assert _adjusted(np.array(p), correction) == pytest.approx(expected)


def test_rounding_follows_the_standard_error():
    fit = rounded(Fit(("a", "b"), np.array([0.123456789, 123456.789]), np.diag([0.0212345678, 3123.45678]) ** 2), 4)
    assert fit.coef.tolist() == [0.123457, 123456.8]
    assert fit.se == pytest.approx([0.021235, 3123.5], rel=1e-12)
