"""Numbers and lists in sentences."""

import math
from collections.abc import Sequence
from typing import Literal

_MOST_NAMES = 6
_MOST_PLACES = 6
_UNITS = {"percent": " percentage points", "bp": " bp", "amount": ""}


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def first_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def beside(value: float, limit: float) -> str:
    """The value in two decimals, or in as many more as show which side of the limit it is on."""
    for places in range(2, _MOST_PLACES):
        if value == limit or (round(value, places) - limit) * (value - limit) > 0:
            return f"{value:.{places}f}"
    return f"{value:.{_MOST_PLACES}f}"


def gap_format(size: float) -> str:
    """A signed format that gives three digits to a gap of this size."""
    return f"+,.{min(8, max(0, 2 - math.floor(math.log10(abs(size) or 1))))}f"


def money(amount: float) -> str:
    """An estimated sum in three digits, with no currency."""
    if abs(amount) >= 999_500:
        return f"{float(f'{amount / 1e6:.3g}'):,g} million"
    return f"{float(f'{amount:.3g}'):,.0f}"


def price_gap(gap: float, unit: Literal["percent", "bp", "amount"]) -> str:
    return money(gap) if unit == "amount" and gap >= 100 else f"{gap:.3g}{_UNITS[unit]}"
