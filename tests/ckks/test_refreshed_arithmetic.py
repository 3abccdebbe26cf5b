"""Refreshes, and the functions of ciphertexts that need them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe._ckks.cipher import stack
from fairfhe._ckks.functions import REACH, WIDE_REACH, Sigmoid, inverse_sqrt
from tests.support.backends import BACKENDS, Pair


@pytest.fixture(scope="module", params=BACKENDS)
def pair(request):
    """Its engine refreshes as Comp would."""
    pair = Pair(request.param, "interactive")

    def renew(parts):
        pair.keys.work_ahead()
        return pair.engine.load([pair.keys.encrypt(pair.keys.decrypt(data)) for data in stack(parts).dump()])

    pair.engine._renew = renew
    return pair


@settings(max_examples=8)
@given(st.floats(-700, 700), st.integers(1, 2))
def test_a_refresh_keeps_the_value_and_restores_the_level(pair, size, spent):
    x = pair.seal(pair.x * size).lowered(2 - spent)
    pair.engine.ensure([x], 2)
    assert x.level == 2
    np.testing.assert_allclose(pair.open(x), pair.x * size, atol=1e-9)


def test_each_stocked_encryption_of_zero_is_used_once():
    keys = Pair("pyfhel", "interactive").keys
    keys.work_ahead(), keys.work_ahead()
    assert len({keys.encrypt(np.ones(4096)) for _ in range(3)}) == 3


@pytest.mark.parametrize("reach", [REACH, WIDE_REACH])
def test_the_sigmoid_is_right_over_its_whole_range(pair, reach):
    eta = np.concatenate([np.linspace(-30, 30, 2048), np.linspace(-reach, reach, 2048)])
    sigmoid = Sigmoid(reach)
    found = pair.open(sigmoid(pair.seal(eta * sigmoid.input_scale)))
    np.testing.assert_allclose(found, np.tanh(eta / 2), atol=5e-7)


@pytest.mark.parametrize("low", [1.01 * 2**-18, 2**-9, 2])  # at 2**-18 the root just fills the last level
def test_the_inverse_square_root(pair, low):
    x = np.linspace(low, 2 * low, 4096)
    np.testing.assert_allclose(pair.open(inverse_sqrt(pair.seal(x), 2**-18, 4)), x**-0.5, rtol=1e-4)
