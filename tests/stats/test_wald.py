"""Wald tests and their corrections, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from fairfhe import InputError
from fairfhe._evidence.coefficient_test import corrected, rounded
from fairfhe.wald import Fit, wald_test
from tests.support.parties import audit
from tests.support.reference import design
from tests.support.tables import FEATURES, loans


@pytest.mark.slow
@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.sampled_from(["bonferroni", "holm", "fdr"]))
def test_corrections_equal_statsmodels(p, correction):
    expected = multipletests(p, method={"fdr": "fdr_bh"}.get(correction, correction))[1]
    assert corrected(np.array(p), correction) == pytest.approx(expected)


def test_rounding_follows_the_standard_error():
    fit = rounded(Fit(("a", "b"), np.array([0.123456789, 123456.789]), np.diag([0.0212345678, 3123.45678]) ** 2), 4)
    assert fit.coef.tolist() == [0.123457, 123456.8]
    assert fit.se == pytest.approx([0.021235, 3123.5], rel=1e-12)


def test_the_general_test_equals_statsmodels():
    frame = loans()
    fit = sm.OLS(frame.y, design(frame, ["intercept", "age", "income", "tenure"])).fit()
    h, c = np.array([[0, 1, 0, -1], [0, 0, 1e4, 0]]), np.array([0.1, 0.3])
    expected, found = fit.wald_test((h, c), use_f=False, scalar=True), wald_test(fit.params, fit.cov_params(), h, c)
    assert (found.statistic, found.df, found.p_value) == pytest.approx((expected.statistic, 2, expected.pvalue))
    with pytest.raises(InputError, match="independent"):
        wald_test(fit.params, fit.cov_params(), [h[0], 2 * h[0]])


def test_joint_and_gamma_tests_in_the_report():
    frame = loans()
    test = audit(frame, data={"features": FEATURES, "sensitive": ["race"]})["rounds"][0]["tests"]["race"]
    terms = list(test["coef"])
    added, without = (sm.OLS(frame.y, design(frame, chosen)).fit() for chosen in (terms, terms[:-2]))
    gamma = added.wald_test(np.eye(len(terms))[-2:], use_f=False, scalar=True)
    assert test["gamma"] == pytest.approx({"wald": gamma.statistic, "df": 2, "p": gamma.pvalue}, rel=5e-3)
    job = [term for term in terms if term.startswith("job=")]
    gap = added.params[job] - without.params[job]
    wald = gap @ np.linalg.solve(added.cov_params().loc[job, job] + without.cov_params().loc[job, job], gap)
    assert (test["joint"]["job"]["wald"], test["joint"]["job"]["df"]) == pytest.approx((wald, 3), rel=1e-3)
