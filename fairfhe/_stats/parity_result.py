"""The laws that turn a parity test's statistic into a p-value, the test's result, and the cautions that go with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaincc, ndtr

from .._errors import InputError
from .._notes import Code, Note
from .._types import Floats
from .arrays import Data, is_discrete, labels

_DRAWS = 5000  # of a simulated law
_LEAST_SHARE = 0.02  # of the jumps, in either direction: no value is ever impossible
SMALL_GROUP = 30
_MOST_CALIBRATED_COLUMNS = 6  # as far as the table in docs/reference/parity.md goes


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


class InsufficientEvidence(InputError):
    """The input is sound, but no test is valid on it."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"Insufficient evidence: {self.cause}"


def given_cautions(given: Data | None) -> list[Note]:
    columns = 0 if given is None else pd.DataFrame(given).shape[1]
    if columns <= _MOST_CALIBRATED_COLUMNS:
        return []
    return [Note(code=Code.MANY_GIVEN, count=columns)]


def group_cautions(sensitive: Data) -> list[str]:
    if not is_discrete(sensitive):
        return []
    codes, names = labels(sensitive, "The sensitive feature", np.inf)
    return size_cautions(names, np.bincount(codes).astype(float))


def size_cautions(names: Sequence[str], sizes: Floats) -> list[str]:
    if sizes.min(initial=SMALL_GROUP) >= SMALL_GROUP:
        return []
    return [f"Insufficient evidence about group {names[int(sizes.argmin())]!r}: it has {sizes.min():.0f} rows."]


def gamma_tail(statistic: float, mean: float, variance: float) -> float:
    return float(gammaincc(mean**2 / variance, statistic * mean / variance))


def simulated_tail(statistic: float, weights: Floats, rng: np.random.Generator) -> float:
    weights = weights[weights > 1e-5 * weights.max()]
    return float(1 + np.sum(rng.chisquare(1, (_DRAWS, len(weights))) @ weights > statistic)) / (1 + _DRAWS)


def jump_tail(total: float, variance: float, second: float, third: float, fourth: float) -> float:
    """The two-sided p-value of a sum with mean zero, whose terms have these three moments.

    The sum is taken for jumps of one size, up and down, in Poisson numbers (Skellam's law). Rare events give
    few large jumps, and so the long, skewed tail that they really have. Many small ones give the normal law.
    """
    skew = math.copysign(1, total) * third / second  # in the direction of the total
    jump = max(math.sqrt(max(0.0, fourth / second - 3 * second)), abs(skew), 1e-3 * math.sqrt(variance))
    share_up = min(max((1 + skew / jump) / 2, _LEAST_SHARE), 1 - _LEAST_SHARE)
    up, down = share_up * variance / jump**2, (1 - share_up) * variance / jump**2
    excess = abs(total) / jump - 0.5  # the correction for continuity
    if excess < 0.01 * math.sqrt(up + down):
        return 1.0
    # The saddlepoint approximation, in Barndorff-Nielsen's form for a lattice.
    net = excess + up - down
    tilt = math.log((net + math.sqrt(net**2 + 4 * up * down)) / (2 * up))
    cumulant = up * (math.expm1(tilt) - tilt) + down * (math.expm1(-tilt) + tilt)
    root = math.sqrt(2 * (tilt * excess - cumulant))
    score = 2 * math.sinh(tilt / 2) * math.sqrt(up * math.exp(tilt) + down * math.exp(-tilt))
    return min(1.0, 2 * float(ndtr(-root - math.log(score / root) / root)))


def simes(p_values: Floats, shares: Floats) -> float:
    """One p-value for the hypothesis that all hold, by Simes's rule with weights."""
    order = np.argsort(p_values)
    return float(np.min(p_values[order] * shares.sum() / np.cumsum(shares[order])))
