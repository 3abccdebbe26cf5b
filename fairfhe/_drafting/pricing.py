"""The unit of a reviewed price, and the columns that turn its gap into money."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from .._tables.columns import Numbers
from .._types import Floats
from . import vocabulary
from .plan import CandidateColumn, Doubt, DraftPlan, DraftPricing

_AMOUNT = re.compile(r"(original |orig )?(loan |note |financed )?(amount|amnt|amt|principal)( financed| usd)?")
_MONTHS = re.compile(r"(original |orig )?(loan )?(term|tenor|duration|months)( in)?( months| mos?)?")
_USUAL_YEARS = (10, 15, 20, 25, 30, 40)
_LARGEST_FRACTION = {"rate": 0.5, "spread": 0.05}  # a larger number is taken for percent
_LARGEST_PERCENT = {"rate": 100, "spread": 15}  # and one larger than this for basis points
_LEAST_AMOUNT = 1_000  # a typical amount under this may be in thousands


def choose_pricing(plan: DraftPlan) -> DraftPricing | None:
    """The `[pricing]` of a price, unless the user says that a high one is good."""
    name = plan.outcome.name
    is_spread = vocabulary.mentions(name, vocabulary.SPREAD)
    is_rate = is_spread or vocabulary.mentions(name, vocabulary.RATE)
    if plan.outcome.favourable == "high":
        return None
    is_sum_paid = vocabulary.words_of(name) == "interest" and np.median(plan.outcome.values) > _LARGEST_PERCENT["rate"]
    if not is_rate or is_sum_paid or vocabulary.mentions(name, "amount|amt|dollars|usd"):
        return DraftPricing("amount")
    unit = _unit(name, plan.outcome.values, "spread" if is_spread else "rate")
    is_small = np.abs(plan.outcome.values[~np.isnan(plan.outcome.values)]).max() < _LARGEST_FRACTION["rate"]
    fractions = True if unit is None else False if is_small else None
    written = {"bp": "basis points", "percent": "percent", None: "fractions, such as 0.05 for 5 %"}[unit]
    plan.caution(Doubt.RESULT, f"{name!r} is taken to be in {written}.")
    unit = unit or "percent"
    found = {"amount": _first(plan.others, _is_amount), "months": _first(plan.others, _is_months)}
    if is_spread:
        found["rate"] = _first(plan.others, _is_rate)
    if absent := [f"`{key}`" for key, column in found.items() if column is None]:
        plan.caution(
            Doubt.SIZES,
            f"No column plainly gives {' or '.join(absent)}, so harm is not put in money. "
            f"For that, set {', '.join(f'`{key}`' for key in found)} in `[pricing]`.",
        )
        return DraftPricing(unit, fractions=fractions)
    return DraftPricing(unit, found["amount"], found["months"], found.get("rate"), fractions)


def _unit(name: str, values: Floats, kind: str) -> Literal["percent", "bp"] | None:
    """The unit that the name or the size of the values shows, or None for fractions."""
    if vocabulary.mentions(name, "bps?|basis points"):
        return "bp"
    large = np.quantile(np.abs(values[values != 0]), 0.9)
    if large < _LARGEST_FRACTION[kind]:
        return None
    return "percent" if large <= _LARGEST_PERCENT[kind] or vocabulary.mentions(name, "pct|percent") else "bp"


def _first(columns: Sequence[CandidateColumn], fits: Callable[[str, Floats], bool]) -> str | None:
    for column in columns:
        numbers = column.column
        if isinstance(numbers, Numbers) and numbers.quantities.any() and fits(column.name, numbers.quantities):
            return column.name
    return None


def _is_amount(name: str, values: Floats) -> bool:
    return bool(_AMOUNT.fullmatch(vocabulary.words_of(name)) and np.median(values) >= _LEAST_AMOUNT)


def _is_months(name: str, values: Floats) -> bool:
    may_be_years = values.max() <= max(_USUAL_YEARS) and (np.median(values) in _USUAL_YEARS or values.max() < 10)
    says_months = vocabulary.mentions(name, "months|mos?")
    return bool(_MONTHS.fullmatch(vocabulary.words_of(name)) and (says_months or not may_be_years))


def _is_rate(name: str, values: Floats) -> bool:
    is_rate = vocabulary.mentions(name, vocabulary.RATE) and not vocabulary.mentions(name, vocabulary.SPREAD)
    return is_rate and _unit(name, values, "rate") == "percent"
