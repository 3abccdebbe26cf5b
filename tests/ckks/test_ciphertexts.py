"""The ciphertext interface on every back end, and each trap of Pyfhel's."""

import ctypes
import dataclasses
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairfhe import PeerError
from fairfhe._ckks import keys
from fairfhe._ckks.backend import deep, derive, library_version, open_backend, open_library
from fairfhe._ckks.cipher import Engine, dot
from tests.support.backends import BACKENDS, Pair


@pytest.fixture(scope="module", params=BACKENDS)
def pair(request):
    return Pair(request.param)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y: 5 - x,
        lambda x, y: x * y - x,
        lambda x, y: 0.3 * x + y,
        lambda x, y: x * 0,
        lambda x, y: x - x,
        lambda x, y: np.linspace(0, 1, 4096) * -y,
    ],
)
def test_arithmetic_is_exact_and_unbiased(pair, formula):
    found = pair.open(formula(pair.seal(pair.x), pair.seal(pair.y)))
    np.testing.assert_allclose(found, formula(pair.x, pair.y), atol=1e-10)


def test_rotations_and_dot(pair):
    x, y = pair.seal(pair.x), pair.seal(pair.y)
    expected = np.roll(pair.x, -1) * pair.y + np.roll(pair.y, 4) * 0.5
    np.testing.assert_allclose(pair.open(dot([(x.rotate(1), y), (y.rotate(-4), 0.5)])), expected, atol=1e-9)


def test_one_complex_product_carries_two_rows(pair):
    if not pair.engine.parameters.complex_slots:
        pytest.skip("this back end has real slots")
    x, y = pair.seal(pair.x), pair.seal(pair.y)
    found = pair.open((x + y.times_i()) * (x - y.times_i()))
    np.testing.assert_allclose(found, pair.x**2 + pair.y**2, atol=1e-10)


def test_a_matrix_column_is_read_with_its_stride(pair):
    matrix = np.column_stack([pair.x, pair.y])
    np.testing.assert_allclose(pair.open(pair.seal(matrix[:, 1])), pair.y, atol=1e-10)


@pytest.mark.parametrize("size", [1e-30, 1e-16, 1e-13])
def test_values_below_the_noise_are_as_good_as_zero(pair, size):
    for values in (np.full(4096, size), size * np.eye(1, 4096)[0]):
        np.testing.assert_allclose(pair.open(pair.seal(values)), 0, atol=1e-10)
        np.testing.assert_allclose(pair.open(pair.seal(pair.x) * values), 0, atol=1e-10)


def test_nan_is_refused(pair):
    spoiled = np.where(np.arange(4096) == 7, np.nan, pair.x)
    with pytest.raises(ValueError, match="finite"):
        pair.seal(spoiled)
    with pytest.raises(ValueError, match="finite"):
        pair.seal(pair.x) * spoiled


def test_the_level_survives_a_round_trip_and_runs_out(pair):
    spent = pair.engine.load((pair.seal(pair.x) * 0.5).dump())
    with pytest.raises(ValueError, match="exhausted"):
        spent * spent


def test_too_large_a_value_wraps_around(pair):
    if pair.engine.parameters.backend == "openfhe":
        pytest.skip("OpenFHE puts off its last rescaling")
    assert np.abs(pair.open(pair.seal(np.full(4096, 3.0)) * 3.0) - 9).max() > 1


def test_a_missing_key_is_an_error(pair):
    bare = Engine(open_backend(pair.engine.parameters)).load([pair.keys.encrypt(pair.x)])
    with pytest.raises(PeerError, match="never arrived"):
        bare.rotate(1)


def test_pyfhel_never_relinearises_with_an_unrelated_key():
    parameters = derive("pyfhel", "none")
    bare = Engine(open_backend(parameters)).load([keys.generate(parameters).encrypt(np.zeros(4096))])
    with pytest.raises(PeerError, match="never arrived"):
        bare * bare


def test_insecure_parameters_raise():
    with pytest.raises(ValueError, match="refused"):
        open_library(dataclasses.replace(derive("pyfhel", "none"), prime_bits=(60, 60, 60, 60)))


@given(cut=st.integers(1, 200))
def test_a_ciphertext_that_is_cut_short_is_refused(pair, cut):
    with pytest.raises(PeerError, match="malformed ciphertext"):
        pair.engine.backend.load(pair.keys.encrypt(pair.x)[:-cut])


MINOR_VERSION_AND_RESERVED_BYTES = {4, 6, 7, 93, 95, 96}


@given(
    st.sampled_from(sorted(set(range(113)) - MINOR_VERSION_AND_RESERVED_BYTES)), st.integers(0, 7), st.integers(1, 200)
)
def test_seals_damaged_headers_and_keys_are_refused(pair, position, bit, cut):
    backend = pair.engine.backend
    if backend.parameters.backend in ("clear", "openfhe"):
        pytest.skip("its bytes are not SEAL's")
    flipped = bytearray(pair.keys.encrypt(pair.x))
    flipped[position] ^= 1 << bit
    with pytest.raises(PeerError, match="malformed ciphertext"):
        backend.load(bytes(flipped))
    with pytest.raises(PeerError, match="malformed key"):
        backend.load_key("relinearisation", [pair.public["relinearisation"][:-cut]])


def with_entries(key, *entries):
    """A SEAL key with these entries. An entry is a count of polynomial pairs, and then the pairs."""
    body = key[16:48] + struct.pack("<Q", len(entries)) + b"".join(entries)
    return key[:8] + struct.pack("<Q", 16 + len(body)) + body


def test_keys_with_empty_or_misplaced_entries_are_refused(pair):
    parameters, (relinearisation, rotation) = pair.engine.parameters, pair.public.values()
    if parameters.backend == "clear":
        pytest.skip("it has no keys")
    malformed = [("relinearisation", b""), ("rotation", b"")]
    if parameters.backend != "openfhe":
        full, empty = relinearisation[56:], bytes(8)
        assert with_entries(relinearisation, full) == relinearisation
        for entries in ([], [empty], [empty, full], [full, empty], [full, full]):
            malformed.append(("relinearisation", with_entries(relinearisation, *entries)))
        malformed += [("relinearisation", rotation), ("rotation", relinearisation)]
        malformed += [("rotation", with_entries(rotation, *[empty] * parameters.ring))]
    for name, key in malformed:
        with pytest.raises(PeerError, match="malformed key"):
            pair.engine.backend.load_key(name, [key])


@pytest.mark.parametrize(
    ("backend", "wheel", "library"),
    [
        ("openfhe", "1.6.1.0.22.4", "1.6.1"),
        ("openfhe", "1.6.1.0.24.4", "1.6.1"),
        ("openfhe", "1.6.2.1.24.4", "1.6.2"),
        ("tenseal", "0.3.16", "0.3.16"),
    ],
)
def test_a_librarys_version_leaves_out_the_wheels_suffix(monkeypatch, backend, wheel, library):
    monkeypatch.setattr("importlib.metadata.version", lambda _: wheel)
    assert library_version(backend) == library


@pytest.mark.skipif("pyfhel" not in BACKENDS or sys.platform != "linux", reason="a trap of Pyfhel on Linux")
def test_pyfhels_libraries_do_not_free_one_memory_pool_twice():
    # Pyfhel's link order is random: a build has one pool in all, or one in each library. A library that was bound
    # to another's pool frees that one too, and leaves its own unset.
    open_library(derive("pyfhel", "none"))
    symbol = "_ZN4seal4util16global_variables18global_memory_poolE"
    pools = {
        file.name: ctypes.c_void_p.in_dll(ctypes.CDLL(str(file)), symbol).value
        for file in Path(sys.modules["Pyfhel"].__file__).parent.glob("*.so")
    }
    assert "libAfhel.so" in pools
    assert [name for name, pool in pools.items() if pool is None] == []


@pytest.mark.slow
@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "openfhe"])
def test_any_level_is_reached_in_one_step_or_encrypted_at(backend):
    holder = keys.generate(deep(backend))
    engine, x = Engine(holder.backend), np.linspace(-3, 3, 8192)
    top = engine.load([holder.encrypt(x)])
    for level in range(8):
        twice = top.lowered(level) + engine.load([holder.encrypt(x, level)])
        assert twice.level == level
        np.testing.assert_allclose(holder.decrypt(*twice.dump()), 2 * x, atol=1e-6)
