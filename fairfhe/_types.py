"""Type names shared by every layer."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

BackendName = Literal["pyfhel", "clear"]
Kind = Literal["linear"]
Refresh = Literal["none"]
Solve = Literal["comp"]
Correction = Literal["none", "bonferroni", "holm", "fdr"]
