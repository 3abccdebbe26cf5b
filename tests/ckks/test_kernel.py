"""The kernel equals SEAL bit for bit, through both bindings, and with narrower vectors than this processor's."""

import platform
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import binding

from fairfhe import PeerError
from fairfhe._ckks import keys
from fairfhe._ckks import seal as seal_format
from fairfhe._ckks.backend import deep, derive
from fairfhe._ckks.kernel.evaluator import Evaluator
from fairfhe._ckks.kernel.ring import Residues
from fairfhe._ckks.kernel.vectors import Compiled
from tests.support.backends import BACKENDS

SEALS = [name for name in BACKENDS if name in ("pyfhel", "tenseal")]
NARROWER = ["+avx2", "+sse2"] if platform.machine() == "x86_64" else []
CASES = [
    *((derive(name, refresh), None) for name in SEALS for refresh in ("none", "interactive")),
    (deep(SEALS[0]), None),
    *((derive(SEALS[0], "none"), features) for features in NARROWER),
]
FILLS = st.sampled_from(["random", "largest", "edges"])


@cache
def both(parameters, features):
    holder, kernel = keys.generate(parameters), Evaluator(parameters, features)
    for name, key in holder.evaluation_keys([1, -4, 0]):
        data = key.read()
        holder.backend.load_key(name, [data])
        kernel.load_key(name, [data])
    return holder, kernel


def ciphertext(kernel, level, fill, seed):
    """Any residues will do for arithmetic, whatever they decrypt to."""
    rng, primes = np.random.default_rng(seed), np.array(kernel.primes[: level + 1], np.uint64)[:, None]
    shape = (2, level + 1, kernel.parameters.ring)
    words = {
        "random": lambda: rng.integers(0, primes, shape, np.uint64),
        "largest": lambda: np.broadcast_to(primes - np.uint64(1), shape),
        "edges": lambda: rng.choice(np.array([0, 1, 2**30 - 1, 2**30, 2**32], np.uint64), shape) % primes,
    }[fill]()
    if fill == "edges":
        words = np.where(rng.random(shape) < 0.5, words, primes - np.uint64(1) - words)
    residues = Residues.of(words)
    if fill == "largest":  # SEAL refuses a result that rounds to nothing, as the constant −1 does
        residues.words[:, :, 0] = rng.integers(0, primes.T, shape[:2], np.uint64)
    return kernel.dump(residues)


def assert_same(case, compute, *inputs):
    holder, kernel = both(*case)
    results = [side.dump(compute(side, *(side.load(each)[0] for each in inputs))) for side in (holder.backend, kernel)]
    primes = seal_format.primes_in(results[0], kernel.parameters.ring)
    assert results[0][16:89] == results[1][16:89]  # the level's name, the shape and the scale
    np.testing.assert_array_equal(*(seal_format.words_of(each, 0, primes, kernel.parameters.ring) for each in results))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@settings(max_examples=6)
@given(st.data(), FILLS, FILLS, st.integers(0, 999), st.sampled_from([1, 2, 7, 8, 9, 17]))
def test_every_operation(case, data, left, right, seed, terms):
    kernel = both(*case)[1]
    assert kernel.primes == both(*case)[0].backend.primes
    level = data.draw(st.integers(1, kernel.parameters.levels))
    a, b = ciphertext(kernel, level, left, seed), ciphertext(kernel, level, right, seed + 1)
    for compute in (
        lambda side, x, y: side.add(side.add(x, y), x),
        lambda side, x, y: side.negate(x),
        lambda side, x, y: side.rotate(x, 1),
        lambda side, x, y: side.rotate(y, -4),
        lambda side, x, y: side.conjugate(x),
        lambda side, x, y: side.times_i(x, level),
        lambda side, x, y: side.finish(side.multiply_plain(x, level, 0.25)),
        lambda side, x, y: side.finish(side.add_products([side.multiply(y, y)], [[(x, y)] * terms])[0]),
    ):
        assert_same(case, compute, a, b)


@pytest.mark.slow
@pytest.mark.parametrize("case", [CASES[0], *CASES[-1:]])
def test_the_longest_sum_of_the_largest_residues(case):
    a = ciphertext(both(*case)[1], 1, "largest", 0)
    assert_same(case, lambda side, x: side.finish(side.add_products([], [[(x, x)] * 2001])[0]), a)
    kernel = both(*case)[1]
    x, _ = kernel.load(a)  # each term is (−1)² = 1
    (total,) = kernel.add_products([], [[(x, x)] * 1000])
    for _ in range(3):
        kernel.add_products([total], [[(x, x)] * 1000])
    assert [np.unique(each).tolist() for each in total.words[:, :, 1:]] == [[4000], [8000], [4000]]


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=4)
@given(st.integers(0, 999), st.sampled_from([1e-9, 1.0, 1e3, 1e9]))
def test_plain_numbers_and_conjugates_decrypt_as_they_should(case, seed, size):
    holder, kernel = both(*case)
    slots, top = kernel.parameters.slots, kernel.parameters.levels
    x, y = np.random.default_rng(seed).uniform(-0.5, 0.5, (2, 2 * slots)).view(complex)
    a = kernel.load(holder.encrypt(x))[0]
    total = kernel.add(kernel.conjugate(a), kernel.prepare(size * y, top))
    np.testing.assert_allclose(
        holder.decrypt_complex(kernel.dump(total)), x.conj() + size * y, atol=1e-5 + 1e-13 * size
    )
    (product,) = kernel.add_products([], [[(a, kernel.prepare(y, top))] * 3], prepared=True)
    np.testing.assert_allclose(holder.decrypt_complex(kernel.dump(kernel.finish(product))), 3 * x * y, atol=1e-6)


def test_what_does_not_fit_is_refused_before_the_machine_code_runs():
    kernel = both(*CASES[1])[1]
    high, low = (kernel.load(ciphertext(kernel, level, "random", 0))[0] for level in (2, 1))
    for terms in (
        [[(low, high)]],
        [[(high, high), (low, low)]],
        [[(high, high)], []],
        [[(kernel.multiply(low, low), low)]],
    ):
        with pytest.raises(ValueError, match="operands differ"):
            kernel.add_products([], terms)
    with pytest.raises(PeerError, match="malformed"):
        kernel.load(kernel.dump(low)[:-8] + b"\xff" * 8)


@pytest.mark.skipif(not binding.get_host_cpu_features().get("avx2"), reason="the processor has no AVX2")
def test_the_kernel_can_be_kept_to_avx2(monkeypatch):
    monkeypatch.setenv("FAIRFHE_VECTORS", "avx2")
    assert Compiled({}).lanes == 4
