"""A judged figure as an estimate with its interval."""

from .._scenario.policy import start_of
from .base import Interval
from .figure_record import RATIOS, Figure


def estimate_of(row: Figure) -> Interval | None:
    """None where the figure could not be computed, or is withheld."""
    if row.value is None or row.low is None or row.high is None or row.rounded:
        return None
    return Interval(row.value, row.low, row.high)


def turned(row: Figure) -> Interval | None:
    """The estimate for the same two groups, the other way round."""
    if (estimate := estimate_of(row)) is None or row.measure not in RATIOS:
        return estimate and estimate.negative
    return estimate.reciprocal if estimate.value > 0 and estimate.low >= 0 else None


def is_past_limit(row: Figure, value: float | None) -> bool:
    """Whether a value of the row's measure lies beyond the point at which a finding starts."""
    return value is not None and row.limit is not None and row.shortfall(value) > row.allowance(start_of(row.limit))
