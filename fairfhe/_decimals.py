"""Floats of 32 or 16 bits, as the decimals that they stand for.

Widened bit for bit, a float32 0.7 is 0.699999988, and so falls below a cut-off of 0.7.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ._types import Floats


def as_decimals(values: NDArray[Any]) -> Floats:
    """Each number as the shortest decimal that its own type stores alike, which is what its CSV holds."""
    if values.dtype == np.float32:
        decimals = pa.array(values.ravel()).cast(pa.large_string())
        return np.array(decimals.cast(pa.float64())).reshape(values.shape)
    if values.dtype == np.float16:  # Arrow widens these before it writes them
        distinct, positions = np.unique(values, return_inverse=True)
        return distinct.astype(str).astype(float)[positions]
    return values.astype(float)


def widened(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column of narrow floats as float64, and any other column as it is."""
    stored = cells.iloc[:0].to_numpy().dtype  # also of a nullable, Arrow, sparse or categorical column
    if stored not in (np.float32, np.float16):
        return cells
    return pd.Series(as_decimals(cells.to_numpy(stored, na_value=np.nan)), cells.index, name=cells.name)
