"""Score intervals, which stay honest when everyone, or no one, is approved. `z` is the normal quantile."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._types import Bools, Floats

Z_95 = float(ndtri(0.975))  # standard errors on each side of a 95 % interval

_FARTHEST = 30.0  # that a bound is sought from the estimate, in logarithms
_HALVINGS = 50


def put_interval(
    table: pd.DataFrame, name: str, value: Floats, low: Floats, high: Floats, shown: Bools | bool = True
) -> None:
    """Writes the columns `name`, `name_low` and `name_high`, with NaN where the value is not shown or not finite."""
    for suffix, column in (("", value), ("_low", low), ("_high", high)):
        table[name + suffix] = np.where(shown & np.isfinite(value), column, np.nan)


def wilson_interval(hits: Floats, trials: Floats, z: float) -> tuple[Floats, Floats]:
    """Wilson's interval for each rate."""
    middle = hits + z * z / 2
    reach = z * np.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return (middle - reach) / (trials + z * z), (middle + reach) / (trials + z * z)


def ratio_interval(
    hits: Floats, trials: Floats, base_hits: Floats | float, base_trials: Floats | float, z: float
) -> tuple[Floats, Floats]:
    """Koopman's interval for each rate over the base rate: the ratios that a score test would keep."""
    rate, base_rate = hits / trials, base_hits / base_trials

    def is_kept(ratio: Floats) -> Floats:
        # The likeliest base rate under that ratio is the smaller root of a quadratic.
        a = (trials + base_trials) * ratio
        b = trials * ratio + hits + base_trials + base_hits * ratio
        c = hits + base_hits
        fitted_base = 2 * c / (b + np.sqrt(np.maximum(b * b - 4 * a * c, 0)))
        fitted = ratio * fitted_base
        variance = fitted * (1 - fitted) / trials + ratio**2 * fitted_base * (1 - fitted_base) / base_trials
        return np.asarray((rate - ratio * base_rate) ** 2 <= z * z * variance)

    def bound(direction: int) -> Floats:
        kept = np.log(rate / base_rate)
        refused = kept + direction * _FARTHEST
        for _ in range(_HALVINGS):
            middle = (kept + refused) / 2
            inside = is_kept(np.exp(middle))
            kept, refused = np.where(inside, middle, kept), np.where(inside, refused, middle)
        return np.asarray(np.exp(kept))

    return bound(-1), bound(1)
