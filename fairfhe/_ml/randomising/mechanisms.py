"""OpenDP's mechanism for each protected column. All noise, and the ε that it is worth, come from OpenDP."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._stats.noise import LaplaceNoise, RandomisedResponse
from ..._tables.columns import Numbers
from ..._tables.table import Table
from ..._types import Floats
from ..limits import Randomise


def _library() -> Any:
    try:
        import opendp.prelude as dp
    except ImportError as error:
        raise InputError("[randomise] needs the extra `dp`: pip install '.[dp]' in the checkout.") from error
    dp.enable_features("contrib")
    return dp


@dataclass(frozen=True)
class TwoLabels:
    """Randomised response. A value is 0 for the first label, 1 for the second, and NaN for any other cell."""

    labels: tuple[str, str]
    noise: RandomisedResponse

    @classmethod
    def within(cls, epsilon: float, labels: tuple[str, str]) -> "TwoLabels":
        dp = _library()
        keep = dp.binary_search(
            lambda chance: dp.m.make_randomized_response_bool(chance).map(1) <= epsilon, bounds=(0.5, 1 - 1e-12)
        )
        return cls(labels, RandomisedResponse(keep))

    def read(self, table: Table, name: str) -> Floats:
        positions = table.which(name, self.labels)
        return np.where(positions < 0, np.nan, positions)

    def count_clipped(self, values: Floats) -> int:
        return 0

    def draw(self, values: Floats) -> Floats:
        """A cell with neither label gets a fair coin, whose chances lie between those of the two labels."""
        respond = _library().m.make_randomized_response_bool(self.noise.keep)
        toss = _library().m.make_randomized_response_bool(0.5)
        return np.array([toss(True) if np.isnan(value) else respond(bool(value)) for value in values], float)

    def cells(self, drawn: Floats) -> list[str]:
        return [self.labels[int(value)] for value in drawn]


@dataclass(frozen=True)
class BoundedNumber:
    """Laplace noise on a number that is clipped to its bounds."""

    low: float
    high: float
    noise: LaplaceNoise

    @classmethod
    def within(cls, epsilon: float, low: float, high: float) -> "BoundedNumber":
        scale = _library().binary_search_param(_laplace, d_in=high - low, d_out=epsilon, T=float)
        return cls(low, high, LaplaceNoise(scale))

    def read(self, table: Table, name: str) -> Floats:
        column = table.column(name, categorical=False)
        assert isinstance(column, Numbers)
        return column.values

    def count_clipped(self, values: Floats) -> int:
        return int(np.sum((values < self.low) | (values > self.high)))

    def draw(self, values: Floats) -> Floats:
        """An empty cell is drawn from the middle of the bounds."""
        filled = np.where(np.isnan(values), (self.low + self.high) / 2, values)
        return np.array(_laplace(self.noise.scale)(np.clip(filled, self.low, self.high).tolist()), float)

    def cells(self, drawn: Floats) -> Floats:
        return drawn


def _laplace(scale: float) -> Any:
    dp = _library()
    return dp.m.make_laplace(dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.l1_distance(T=float), scale)


Mechanism = TwoLabels | BoundedNumber


def mechanisms_of(settings: Randomise) -> dict[str, Mechanism]:
    """A person's ε is the sum of the columns', so each column gets an equal share."""
    share = settings.epsilon / len(settings.columns)
    mechanisms: dict[str, Mechanism] = {}
    for name, (first, second) in settings.columns.items():
        if isinstance(first, str):
            mechanisms[name] = TwoLabels.within(share, (first, str(second)))
        else:
            mechanisms[name] = BoundedNumber.within(share, first, float(second))
    return mechanisms
