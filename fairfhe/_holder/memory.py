"""The memory that the holder needs for a review."""

from .._memory import shortage
from .._notes import Code, Refusal
from .._stats.given import usual_functions

# Fitted to the reviews in docs/benchmarks.md.
_START_BYTES = 4e8
_BYTES_PER_ROW = 250
_BYTES_PER_FEATURE = 12  # in each row, like the next
_BYTES_PER_FUNCTION = 10  # of the parity test's basis


def usual_bytes(rows: int, features: int, given: int) -> float:
    per_row = _BYTES_PER_ROW + _BYTES_PER_FEATURE * features + _BYTES_PER_FUNCTION * usual_functions(given)
    return _START_BYTES + rows * per_row


def require_memory(rows: int, features: int, continuous_controls: int) -> None:
    """Refuses only what surely cannot fit. A control with few values may need next to no memory, so it is left out."""
    if reason := shortage(2 / 3 * usual_bytes(rows, features, continuous_controls)):
        raise Refusal(Code.NO_MEMORY, count=rows, words=f"and {features:,} features {reason}")
