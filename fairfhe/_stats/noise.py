"""What is known of the noise in a column that ML has randomised, from which unbiased values follow."""

from dataclasses import dataclass

import numpy as np

from .._types import Floats


@dataclass(frozen=True)
class RandomisedResponse:
    """Each of two labels is kept with this chance, and otherwise becomes the other."""

    keep: float

    def unbiased(self, values: Floats) -> Floats:
        """Values whose expectation is the true one, for a column of two numbers."""
        middle = (values.min() + values.max()) / 2
        return np.asarray(middle + (values - middle) / (2 * self.keep - 1))

    def variance(self, values: Floats) -> float:
        """That of the noise in each unbiased value."""
        return float(np.ptp(values) ** 2 * self.keep * (1 - self.keep) / (2 * self.keep - 1) ** 2)


@dataclass(frozen=True)
class LaplaceNoise:
    scale: float

    def unbiased(self, values: Floats) -> Floats:
        return values

    def variance(self, values: Floats) -> float:
        return 2 * self.scale**2


Noise = RandomisedResponse | LaplaceNoise
