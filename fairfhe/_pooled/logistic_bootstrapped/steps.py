"""The steps of a fit, on which both halves agree.

Each update is  μ × the last update + α × P × the gradient,  where P inverts a matrix that no Hessian exceeds. The
momentum μ grows from step to step, so that no one need know how flat the likelihood is.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

REACH = 16.0  # the largest log-odds for which the sigmoid's series holds
SERIES_LEVELS = 6  # a series of degree 63
STEPS_FROM_ZERO = 9  # before Comp first looks at a fit
STEPS_FROM_A_FIT = 6
FURTHER_STEPS = 3  # before each later look
MOST_STEPS = 150

_HALFWAY = 7  # the step at which the root of the momentum is one half
_MOST_ROOT = 0.9
_SAFETY = 0.9  # of the longest rate at which every direction still converges as fast as the momentum allows


class StepSize(NamedTuple):
    rate: float
    momentum: float


def step_size(taken: int) -> StepSize:
    """The size of the step that follows so many of the same fit."""
    root = min(taken / (taken + _HALFWAY), _MOST_ROOT)
    return StepSize(rate=max(1.0, _SAFETY * (1 + root) ** 2), momentum=root**2)


def steps_before_look(taken: int, *, from_zero: bool) -> int:
    """How many more steps ML takes before it sends its coefficients."""
    if taken:
        return FURTHER_STEPS
    return STEPS_FROM_ZERO if from_zero else STEPS_FROM_A_FIT


def nearest(finished: Collection[frozenset[int]], columns: Sequence[int]) -> frozenset[int] | None:
    """The finished fit from which a fit of these columns starts."""
    return min(finished, key=lambda done: len(done ^ set(columns)), default=None)
