"""Whether rows were lost more often in one group than in another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._stats.parity_result import SMALL_GROUP
from .._tables.columns import MISSING
from .record import LeftOut, Loss

_UNEVEN_LOSS = 0.05  # between the shares of two groups
_CLEAR = 3.0  # standard errors, which that difference must reach too


@dataclass(frozen=True)
class UnevenLoss:
    """The groups that lost another share of their rows than the largest did. `str` gives the warning."""

    by: str  # a sensitive feature, the outcome or the decision
    differing: list[Loss]
    largest: Loss

    def __str__(self) -> str:
        *shares, usual = (f"{loss.lost_share:.0%} of {loss.label}" for loss in (*self.differing, self.largest))
        return f"Rows were lost unevenly by {self.by}: {', '.join(shares)}, against {usual}."


def divisions(left_out: LeftOut) -> dict[str, Sequence[Loss]]:
    """Each way in which the rows are counted, by its name in a sentence."""
    return {**left_out.by_group, "the outcome": left_out.by_outcome, "the decision": left_out.by_decision}


def uneven_losses(left_out: LeftOut) -> Iterator[UnevenLoss]:
    for name, each in divisions(left_out).items():
        comparable = [loss for loss in each if loss.eligible >= SMALL_GROUP and loss.label != MISSING]
        largest = max(comparable, key=lambda loss: loss.eligible, default=None)
        if largest and (differing := [loss for loss in comparable if _differs(loss, largest)]):
            yield UnevenLoss(name, differing, largest)


def _differs(loss: Loss, other: Loss) -> bool:
    pooled = 1 - (loss.used + other.used) / (loss.eligible + other.eligible)
    error = math.sqrt(pooled * (1 - pooled) * (1 / loss.eligible + 1 / other.eligible))
    return abs(loss.lost_share - other.lost_share) > max(_UNEVEN_LOSS, _CLEAR * error)
