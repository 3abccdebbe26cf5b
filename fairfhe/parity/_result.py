"""A test's result, and the laws that turn its statistic into a p-value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, gammaincc

from .._types import Floats
from ._inputs import Data, is_discrete, labels

SMALL_GROUP = 30


@dataclass(frozen=True)
class ParityTest:
    """A small p-value is evidence against parity. A large one is not evidence for it."""

    test: str
    statistic: float
    p_value: float
    rows: int
    null: str
    seed: int
    warnings: tuple[str, ...] = ()


def gamma_tail(statistic: float, mean: float, variance: float) -> float:
    return float(gammaincc(mean**2 / variance, statistic * mean / variance))


def simulated_tail(statistic: float, weights: Floats, rng: np.random.Generator, draws: int = 5000) -> float:
    weights = weights[weights > 1e-5 * weights.max()]
    return float(1 + np.sum(rng.chisquare(1, (draws, len(weights))) @ weights > statistic)) / (1 + draws)


def three_moment_tail(statistic: float, weights: Floats) -> float:
    """The approximation of Hall, Buckley and Eagleson."""
    c1, c2, c3 = (np.sum(weights**k) for k in (1, 2, 3))
    degrees = c2**3 / c3**2
    return float(chdtrc(degrees, max(0.0, degrees + (statistic - c1) * np.sqrt(degrees / c2))))


def cautions(sensitive: Data, given: Data | None) -> list[str]:
    found = []
    if given is not None and (columns := pd.DataFrame(given).shape[1]) > 3:
        found.append(f"With {columns} columns given, the test can reject a true null far too often. Give fewer.")
    if sensitive is not None and is_discrete(sensitive):
        codes, names = labels(sensitive, "The sensitive feature", np.inf)
        if (counts := np.bincount(codes)).min() < SMALL_GROUP:
            found.append(f"Insufficient evidence about group {names[counts.argmin()]!r}: it has {counts.min()} rows.")
    return found
