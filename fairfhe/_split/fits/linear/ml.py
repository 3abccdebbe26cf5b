"""ML fits the model without sensitive features itself, and so is never sent its coefficients."""

import numpy as np

from ...._types import Floats
from ...ml import SplitMl


class Half(SplitMl):
    def coefficients(self, columns: list[int]) -> Floats:
        overlap = self.design.overlap
        return np.asarray(np.linalg.solve(overlap[np.ix_(columns, columns)], overlap[columns, -1]), np.float64)
