"""Every parameter set keeps to the limits for 128-bit security, by the primes that its library really picks."""

import math
import re

import pytest

from bench.helr_run import PARAMETERS as HELR
from fairfhe._ckks.backend import deep, derive, open_library
from tests.support.backends import BACKENDS

# The most bits that all primes together may have, by ring.
UNIFORM_SECRET = {8192: 214, 16384: 430, 32768: 868, 65536: 1747}  # ePrint 2024/463, table 5.2
WEIGHT_192_SECRET = {65536: 1553}  # Lattigo's largest; OpenFHE bootstraps with such a secret


def assert_within_limits(parameters, primes):
    limits = WEIGHT_192_SECRET if parameters.bootstrap_passes else UNIFORM_SECRET
    assert len(primes) >= len(parameters.prime_bits)
    assert math.prod(primes).bit_length() <= limits[parameters.ring]
    assert parameters.security_bits == 128


@pytest.mark.skipif("pyfhel" not in BACKENDS, reason="Pyfhel is not installed")
@pytest.mark.parametrize(
    "parameters", [derive("pyfhel", "none"), derive("pyfhel", "interactive"), deep("pyfhel"), HELR["pyfhel"]]
)
def test_pyfhel(parameters):
    assert_within_limits(parameters, [int(prime) for prime in open_library(parameters).context.qi])


@pytest.mark.parametrize("parameters", [derive("tenseal", "none"), derive("tenseal", "interactive"), deep("tenseal")])
def test_tenseal(parameters):
    primes = open_library(parameters).context.key_context_data().parms().coeff_modulus()
    assert_within_limits(parameters, [prime.value() for prime in primes])


@pytest.mark.skipif("openfhe" not in BACKENDS, reason="./test runs it in .venv-bootstrap")
@pytest.mark.parametrize("name", ["none", "interactive", "bootstrap", "steps", "helr"])
def test_openfhe(name):
    import openfhe

    special = {"helr": HELR["openfhe"], "steps": derive("openfhe", "bootstrap", "comp")}
    parameters = special.get(name) or derive("openfhe", name)
    context = open_library(parameters).context
    assert context.GetRingDimension() == parameters.ring
    # No getter has P, the key-switching primes. A ciphertext in the middle of a key switch lists all of Q and P.
    cipher = context.Encrypt(context.KeyGen().publicKey, context.MakeCKKSPackedPlaintext([0.0]))
    cipher.RemoveElement(1)
    text = openfhe.Serialize(context.KeySwitchExt(cipher, True), openfhe.JSON)
    primes = set(map(int, re.findall(rb'"m":\s*\{\s*"v":\s*(\d+)', text if isinstance(text, bytes) else text.encode())))
    assert_within_limits(parameters, primes)
