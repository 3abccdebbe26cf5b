"""When a logistic fit has converged."""

from collections.abc import Sequence

import numpy as np

from .._design.matrix import DesignMatrix
from .._types import Floats

# Standard errors follow the weights, which move with the log-odds. This leaves them within 0.1 %.
CONVERGED = 4e-4


def distance(design: DesignMatrix, columns: Sequence[int], step: Floats, score: Floats) -> float:
    """How far Newton's next step goes: in standard errors or in a term's log-odds, whichever is more."""
    return float(
        max(np.sqrt(abs(step @ score) * design.weight_scale), np.abs(step * design.typical[list(columns)]).max())
    )
