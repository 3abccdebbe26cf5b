"""Ids as they travel in plain matching: hashed under a salt that is new for each job."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._tables.cells.texts import Texts

Hashes = NDArray[np.uint64]

_IDS_AT_ONCE = 1 << 18  # as Python's strings


def hashed(ids: Texts, salt: str) -> Hashes:
    """SipHash, keyed with the salt."""
    pieces = (ids.slice(start, _IDS_AT_ONCE) for start in range(0, len(ids), _IDS_AT_ONCE))
    hashes = [
        pd.util.hash_array(each.to_numpy(zero_copy_only=False), hash_key=salt, categorize=False) for each in pieces
    ]
    return np.concatenate([np.zeros(0, np.uint64), *hashes])
