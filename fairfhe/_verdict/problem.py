"""One reason why a check does not hold."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    text: str
    advice: str  # what the user can do about it
    sensitive: str | None = None
    group: str | None = None
    column: str | None = None
    beyond_limit: bool = False  # whether it is also a figure beyond a limit of the policy, and so fails
    value: float | None = None  # these three are the finding's
    measure: str | None = None
    against: str | None = None
