"""The ridge in the design's units, which both halves derive for themselves."""

import numpy as np

from ..._design.design import Design
from ..._types import Floats


def typical_changes(design: Design) -> Floats:
    """A usual change in each column: a number's standard deviation, or the step of an indicator."""
    is_number = [term.column is not None and term.levels is None for term in design.terms]
    return np.where(is_number, np.sqrt(np.abs(np.diag(design.covariance)) / design.rows), 1 / design.scale)


def penalties(design: Design, ridge: float) -> Floats:
    return np.where([term.column is None for term in design.terms], 0.0, ridge * typical_changes(design) ** 2)
