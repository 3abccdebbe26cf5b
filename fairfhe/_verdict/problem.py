"""What keeps a check from holding."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One reason why a check does not hold."""

    text: str
    advice: str  # what the user can do about it
    sensitive: str | None = None
    column: str | None = None
