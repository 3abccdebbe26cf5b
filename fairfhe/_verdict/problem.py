"""What keeps a score from a pass, short of a figure beyond its limit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One reason why a check does not hold."""

    text: str
    advice: str  # what the user can do about it
    sensitive: str | None = None
    group: str | None = None
    column: str | None = None
    beyond_limit: bool = False  # whether it is also a figure beyond a limit of the policy, and so fails
    value: float | None = None  # these three are the finding's
    measure: str | None = None
    against: str | None = None


@dataclass(frozen=True)
class Doubt:
    """A figure that is not shown to be within its limit, nor beyond it."""

    text: str
    needs_more_rows: bool = True  # if not, no number of rows would settle it
