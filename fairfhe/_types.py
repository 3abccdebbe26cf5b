"""Type names shared by every layer."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Complexes = NDArray[np.complex128]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

BackendName = Literal["pyfhel", "tenseal", "openfhe", "clear"]
JobKind = Literal["audit", "review", "score test"]
Kind = Literal["linear", "logistic"]
Refresh = Literal["none", "interactive", "bootstrap"]
Solve = Literal["comp", "ml"]
Favourable = Literal["high", "low"]
Summand = Literal["likelihood", "linear meat", "logistic meat"]  # of an expansion
Correction = Literal["none", "bonferroni", "holm", "fdr"]
