"""ML fits the model without sensitive features itself, and so is never sent its coefficients."""

import numpy as np

from ..split.ml import SplitMl


class Half(SplitMl):
    def fit_alone(self, columns: list[int]) -> list[float]:
        square = self.design.overlap[np.ix_(columns, columns)]
        coef = np.linalg.solve(square, self.design.overlap[columns, -1])
        in_units: list[float] = self.design.in_table_units(columns, coef, np.zeros(square.shape)).coef.tolist()
        return in_units
