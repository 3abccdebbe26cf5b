"""The start that a sample of many rows gives a logistic fit."""

import numpy as np
import pytest
from scipy.special import expit

from fairfhe._stats.logistic import Likelihood, fit_logistic, start_from_sample

ROWS = 100_000


def likelihood_with_group(size):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(ROWS), rng.normal(size=ROWS), np.arange(ROWS) < size])
    target = (rng.random(ROWS) < expit(x @ [0.3, 1, -0.5])).astype(float)
    return Likelihood(x.__getitem__, target, np.ones(ROWS), np.full(3, 1e-9), np.ones(3))


def test_the_start_is_near_the_optimum_and_leads_to_it():
    likelihood = likelihood_with_group(30_000)
    start, optimum = start_from_sample(likelihood), fit_logistic(likelihood).coef
    assert start == pytest.approx(optimum, abs=0.1)
    assert fit_logistic(likelihood, start).coef == pytest.approx(optimum, abs=2e-7)


def test_a_group_that_the_sample_hardly_holds_gives_no_start():
    assert start_from_sample(likelihood_with_group(4)) is None
