"""Interest rates in points, and what a higher one costs each borrower, from which a group's harm is summed."""

import re

import numpy as np

from .._errors import InputError, concerning
from .._scenario.settings import Pricing, Scenario
from .._tables.columns import as_series
from .._tables.table import Table
from .._types import Bools, Floats
from .encoding import Encoding

_PERCENT_PER_UNIT = {"percent": 1.0, "bp": 0.01}
_STEP = 0.001  # in percent, on either side of a loan's rate
_LONGEST_TERM = 720  # months. More is a code, such as HMDA's 1111
_FRACTION = 0.5  # rates that all lie under this are fractions, and not percentages
_NO_LEVEL_PAYMENTS = re.compile(
    "(is )?(open end( line of credit| credit)?|line of credit|heloc|reverse mortgage)( flag)?"
)
_YES = ("1", "yes", "y", "true")  # HMDA's no is 2


def lacks_level_payments(table: Table) -> Bools:
    """The rows that a column such as HMDA's open_end_line_of_credit or reverse_mortgage marks.

    Their amount is a limit, and no file says how much of it is drawn or for how long.
    """
    marked = np.zeros(table.rows, bool)
    for name in table.names:
        if _NO_LEVEL_PAYMENTS.fullmatch(" ".join(re.findall("[a-z]+", name.lower()))):
            marked |= table.which(name, _YES) >= 0
    return marked


def price_in_its_unit(table: Table, name: str, values: Floats, pricing: Pricing) -> Floats:
    """A rate in the unit that its limits have, however the file writes it. An amount stays as it is."""
    if pricing.unit == "amount" or not (table.holds_percentages(name) or pricing.fractions):
        return values
    return _points(values) if pricing.unit == "percent" else _points(100 * values)


def require_known_unit(table: Table, name: str, price: Floats, pricing: Pricing) -> None:
    """Rates that are fractions would meet any limit in points."""
    if pricing.unit == "amount" or table.holds_percentages(name):
        return
    with concerning(name):
        if pricing.fractions is None and np.abs(price).max() < _FRACTION:
            raise InputError(
                f"{name!r} is under {_FRACTION} for every loan. If 0.065 means 6.5 %, set pricing.fractions = true, "
                f'with unit = "percent". If the values are in the stated unit already, set it to false.'
            )
        if pricing.fractions and np.median(price) > 100:
            raise InputError(f"Read as fractions, most values of {name!r} are over 100 %. Remove pricing.fractions.")


def _points(fractions: Floats) -> Floats:
    return np.round(100 * fractions, 10)  # 0.07 becomes exactly 7


def total_payments(amount: Floats, months: Floats, rate: Floats) -> Floats:
    """The sum of a loan's level monthly payments, at a yearly rate in percent."""
    monthly = np.where(rate == 0, 1e-12, rate / 1200)
    return np.asarray(amount * months * monthly / -np.expm1(-months * np.log1p(monthly)))


def read_unit_costs(table: Table, scenario: Scenario, used: Bools, price: Floats) -> Floats | None:
    """What one more unit of price adds to each used loan's payments. It is NaN where that cannot be told."""
    pricing, encoding = scenario.pricing, Encoding.of(scenario.data)
    if pricing is None or pricing.amount is None or pricing.months is None:
        return None

    def numbers(name: str) -> Floats:
        return as_series(encoding.read_strictly(table, name, categorical=False)).to_numpy(float)[used]

    amount, in_percent = numbers(pricing.amount), _PERCENT_PER_UNIT[pricing.unit]
    months = numbers(pricing.months) if isinstance(pricing.months, str) else np.full(len(price), float(pricing.months))
    rate = numbers(pricing.rate) if pricing.rate else price * in_percent
    if pricing.rate and (table.holds_percentages(pricing.rate) or (pricing.fractions and not (rate >= 1).any())):
        rate = _points(rate)
    if (uncosted := lacks_level_payments(table)[used]).all():
        return None
    amount, months = np.where(uncosted, np.nan, [amount, months])
    known = ~np.isnan(amount + months + rate)
    if not known.any():
        raise InputError(f"No loan has all of {', '.join(map(repr, pricing.columns))}, so harm cannot be computed.")
    if (amount < 0).any():
        raise InputError(f"pricing.amount: {pricing.amount!r} has negative values. List any code in data.codes.")
    if ((months <= 0) | (months > _LONGEST_TERM)).any():
        raise InputError(
            f"pricing.months: {pricing.months!r} has terms outside 1 to {_LONGEST_TERM}. List any code in data.codes."
        )
    _require_percent(rate[known], scenario)
    rise = total_payments(amount, months, rate + _STEP) - total_payments(amount, months, rate - _STEP)
    return np.asarray(rise / (2 * _STEP) * in_percent)


def _require_percent(rate: Floats, scenario: Scenario) -> None:
    """A rate in the wrong unit would make the harm wrong a hundredfold."""
    assert scenario.pricing is not None and scenario.review is not None
    name = scenario.pricing.rate or scenario.review.score
    if np.abs(rate).max() < _FRACTION:
        raise InputError(
            f"Read as pricing says, {name!r} is under {_FRACTION} % for every loan. If 0.065 means 6.5 %, set "
            "pricing.fractions = true. If it is a mark-up, name the loans' whole rate in pricing.rate."
        )
    if not scenario.pricing.rate and np.median(rate) > 100:
        raise InputError(
            f'Most values of {name!r} are over 100 %. If they are basis points, set pricing.unit = "bp". '
            "If they are right, name the column in pricing.rate too."
        )
    if rate.min() <= -100:
        raise InputError(f"{name!r} has rates of −100 % or less. List any code in data.codes.")
