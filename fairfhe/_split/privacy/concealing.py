"""A result is a fixed function of ML's numbers and of randomness that Comp knows. So ML adds randomness of its own."""

import math
import os

import numpy as np
from scipy.special import ndtri

from ..._ckks.cipher import Cipher
from ..._ckks.parameters import Parameters

# Standard deviations in a slot, by ring. Comp's mean over a total's copies leaves 1e-11 of a cosine, and 2e-10 of an
# entry of a Hessian. Much more would refuse fits with nearly collinear terms.
_FLOOD = {8192: 1.6e-10, 16384: 1.2e-6}


def flood_bits(parameters: Parameters) -> int:
    """The size of that noise in a coefficient of the polynomial."""
    return round(math.log2(_FLOOD[parameters.ring] / parameters.slots**0.5) + parameters.prime_bits[1])


def concealed(totals: Cipher) -> list[bytes]:
    """Each part plus a fresh public-key encryption of noise, which re-randomises and floods it at once."""
    engine, parameters = totals.engine, totals.engine.parameters
    fresh = []
    for _ in totals:
        uniform = (np.frombuffer(os.urandom(8 * parameters.slots), np.uint32) + 0.5) / 2**32
        noise = _FLOOD[parameters.ring] * ndtri(uniform).view(np.complex128)
        fresh.append(engine.backend.encrypt_publicly(noise, totals.level))
    return (totals + Cipher(engine, fresh, totals.level)).dump()
