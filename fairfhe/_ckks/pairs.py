"""Two real vectors in one ciphertext, as a + ib. Parting them costs a tenth of an encryption."""

import numpy as np

from .._types import Complexes, Floats
from .cipher import Cipher


def pack(first: Floats, second: Floats) -> Complexes:
    """Packs two real vectors as first + i · second, with the i of `Cipher.times_i`, whose sign alternates."""
    return np.asarray(first + np.resize([1j, -1j], first.shape[-1]) * second)


def parted(halved: Cipher) -> tuple[Cipher, Cipher]:
    """Recovers a and b from (a + ib) / 2."""
    conjugate = halved.conjugate()
    return halved + conjugate, (conjugate - halved).times_i()
