"""A sensitive column of birth dates, as ages."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from .._errors import InputError
from .._scenario.settings import Scenario
from .._stats.ages import OLDEST, names_a_birth_date
from .._tables.columns import Column, Numbers
from .._tables.names import match_key, setting_for
from .._tables.table import Table
from .._types import Floats
from .encoding import Encoding, binned

_EPOCH = date(1970, 1, 1)
_MOST_COHORTS = 12  # so few dates are groups


def read_protected(table: Table, name: str, scenario: Scenario, *, categorical: bool | None) -> Column:
    """Reads a sensitive column. Dates become whole years of age, at the date that parity.age_at gives."""
    data, encoding = scenario.data, Encoding.of(scenario.data)
    if match_key(name) not in map(match_key, data.dates):
        column = encoding.read(table, name, categorical=categorical)
        if not encoding.is_declared(name):
            _refuse_hidden_dates(table, column, scenario)
        return column
    if not _becomes_an_age(name, scenario):
        return encoding.read(table, name, categorical=categorical)
    born = replace(encoding, bins={}, missing_as_level=False).read(table, name)
    assert isinstance(born, Numbers)
    ages = replace(born, values=_whole_years(born.values, _days_of_age(table, scenario)))
    if impossible := int(((ages.quantities < 0) | (ages.quantities > OLDEST)).sum()):
        raise InputError(
            f"{table.origin}: the birth dates in {name!r} give an age outside 0 to {OLDEST} in {impossible:,} rows. "
            "Check parity.age_at, and list any date that stands for none in data.codes."
        )
    bounds = setting_for(name, data.bins)
    column = binned(ages, bounds) if bounds else ages
    return column.with_missing_as_level() if encoding.missing_as_level else column


def _becomes_an_age(name: str, scenario: Scenario) -> bool:
    """Whether a birth date is read as an age. It stays in days if the bounds are in days and no date is stated."""
    return bool(scenario.parity.age_at) or all(0 < bound <= OLDEST for bound in _stated_bounds(name, scenario))


def _stated_bounds(name: str, scenario: Scenario) -> list[float]:
    cut = setting_for(name, scenario.parity.cuts)
    return [*(setting_for(name, scenario.data.bins) or []), *([] if cut is None else [cut])]


def _refuse_hidden_dates(table: Table, column: Column, scenario: Scenario) -> None:
    name = column.name
    if not isinstance(column, Numbers):
        if table.holds_dates(name, scenario.data.missing) and table.raw(name).nunique() > _MOST_COHORTS:
            raise InputError(f"{table.origin}: the sensitive column {name!r} holds dates. List it in data.dates.")
    elif names_a_birth_date(name) and len(column.quantities):
        are_no_ages = np.median(np.abs(column.quantities)) > OLDEST
        if are_no_ages and all(0 < bound <= OLDEST for bound in _stated_bounds(name, scenario)):
            raise InputError(
                f"{table.origin}: {name!r} is named as a birth date, but holds plain numbers, which give no age. "
                "Write the dates as 1960-01-31, and list the column in data.dates. Or give parity.cuts in its own unit."
            )


def _days_of_age(table: Table, scenario: Scenario) -> Floats:
    """The day at which each row's age counts. With none stated it is today, and the verdict allows no pass."""
    stated = scenario.parity.age_at or date.today().isoformat()
    if stated in table:
        if (days := table.days(stated, scenario.data.missing)) is None:
            raise InputError(f"parity.age_at: column {stated!r} of {table.origin} holds no dates.")
        return days
    try:
        return np.full(table.rows, float((date.fromisoformat(stated) - _EPOCH).days))
    except ValueError:
        raise InputError(
            f"parity.age_at: {stated!r} is neither a date such as 2026-06-30 nor a column of {table.origin}."
        ) from None


def _whole_years(born: Floats, then: Floats) -> Floats:
    def as_digits(days: Floats) -> Floats:
        dates = pd.to_datetime(days, unit="D")
        return np.asarray(10_000 * dates.year + 100 * dates.month + dates.day, float)

    return np.floor((as_digits(then) - as_digits(born)) / 10_000)
