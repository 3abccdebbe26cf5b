"""The encrypted baseline equals the same algorithm in plain arithmetic, however it is refreshed."""

import dataclasses

import numpy as np
import pytest

from bench import helr
from bench.adult import Adult
from bench.helr_run import PARAMETERS, Parties, run
from tests.support.backends import BACKENDS
from tests.support.reference import design
from tests.support.tables import loans

pytestmark = pytest.mark.slow

SMALL = {
    # With the benchmark's 45 bits, the noise is about half the tolerance, and now and then beyond it.
    "pyfhel": dataclasses.replace(PARAMETERS["pyfhel"], prime_bits=(60, *[50] * 5, 60)),
    "openfhe": dataclasses.replace(PARAMETERS["openfhe"], ring=2048, slots=1024, security_bits=0),
}


@pytest.mark.parametrize(
    ("backend", "mode"),
    [("pyfhel", "interactive"), ("openfhe", "levelled"), ("openfhe", "interactive"), ("openfhe", "bootstrap")],
)
def test_helr_equals_plain_arithmetic(backend, mode):
    if backend not in BACKENDS:
        pytest.skip(f"{backend} is not installed here")
    frame, parameters = loans(2500), SMALL[backend]
    x = design(frame, ["intercept", "age", "income", "tenure", "job=nurse"]).to_numpy()
    batches, _ = helr.batches(x, (frame.approved == "yes").to_numpy(float), parameters.slots // 4, 4)
    weights, result = run(Parties(parameters, 8), batches, mode)
    assert np.abs(weights).max() > 0.05
    np.testing.assert_allclose(weights, helr.train_plain(batches), atol=1e-3 if mode == "bootstrap" else 1e-5)
    assert len(result["renewal_seconds"]) == (0 if mode == "levelled" else 3)


def test_plain_helr_reaches_its_known_quality_on_adult():
    adult = Adult()
    batches, scale = helr.batches(adult.x, adult.y, 512, 32)
    quality = adult.quality(helr.train_plain(batches)[: len(scale)] / scale, ridge=0.0)
    assert (quality["accuracy"], quality["auc"]) == pytest.approx((0.823, 0.855), abs=0.012)
