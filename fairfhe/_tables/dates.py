"""Dates, as days since 1970."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from .._errors import listing
from .._types import Floats
from .cells import StoredColumn
from .texts import NOT_A_NUMBER, Texts, encoded, matching_whole

_DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
    r"|\d{1,2}[- /]?[A-Za-z]{3,9}[- /]?\d{2,4}"
    r"|[A-Za-z]{3,9} \d{1,2},? \d{4}"
    r"|[A-Za-z]{3}-\d{4}"
)
_DATE_AND_TIME = rf"(?P<date>{_DATE})(?:(?:,? |[T:])(?P<time>\d{{1,2}}:\d\d.*))?"
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[^AaPp]*)?"
_NAMED_MONTHS = [mark.join(("%d", month, "%Y")) for mark in ("-", " ", "/", "") for month in ("%b", "%B")]
_NUMBERED_MONTHS = [mark.join(order) for mark in "-/." for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))]
_DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%b-%Y"),
    *_NAMED_MONTHS,
    *_NUMBERED_MONTHS,
    *(form.replace("%Y", "%y") for form in (*_NAMED_MONTHS, *_NUMBERED_MONTHS)),
]
_TIME_FORMATS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p", "%I:%M:%S%p"]
_EPOCH = np.datetime64("1970-01-01")
_DAY = np.timedelta64(1, "D")
_MOST_DAYS = 106_000  # pandas 2 holds nothing further from 1970; a date such as 9999-12-31 stands for no date
_DOUBTFUL_CENTURY = (np.datetime64("2050-01-01") - _EPOCH) / _DAY  # pandas reads the years 50 to 68 as 2050 to 2068
_REMEDY = "Write the dates as 2020-01-31."


@dataclass(frozen=True)
class Dates:
    days: Floats  # NaN where missing
    fault: str | None  # why the days cannot be relied on
    form: str | None = None  # the format that read them, unless they were ISO or stored as dates


def read_dates(column: StoredColumn, absent: set[str], known_form: str | None) -> Dates | None:
    """The column as dates, or None unless most cells that are not missing are dates.

    `known_form` settles a doubt about day and month.
    """
    if column.is_numeric:
        return None
    if pd.api.types.is_datetime64_any_dtype(column.cells) and absent == {""}:
        days = _days(pd.DatetimeIndex(pd.to_datetime(column.cells, utc=True)))
        if not (np.abs(days) > _MOST_DAYS).any():
            return Dates(days, None)
    absent = absent | NOT_A_NUMBER
    sample = column.sample.texts.filter(~column.sample.among(absent))
    if len(sample) and not matching_whole(sample, _DATE_AND_TIME).any():
        return None
    spellings = column.spellings
    present = ~spellings.among(absent)
    days = np.full(len(present), np.nan)
    parsed = _parse(spellings.texts.filter(present), known_form)
    days[present], fault = parsed.days, parsed.fault
    if 2 * spellings.counts[~np.isnan(days)].sum() <= spellings.counts[present].sum():
        return None
    unread = present & ~(np.abs(days) <= _MOST_DAYS)
    if unread.any():
        fault = (
            f"holds dates but has {listing(spellings.texts.filter(unread).to_pylist(), 4)} in "
            f"{spellings.counts[unread].sum():,} rows. Write them as the other dates, or list them in `missing`."
        )
    return Dates(days[spellings.codes], fault, parsed.form)


def _parse(texts: Texts, known_form: str | None) -> Dates:
    days = np.full(len(texts), np.nan)
    shaped = matching_whole(texts, _DATE_AND_TIME)
    dated = texts.filter(shaped)
    if matching_whole(dated, _ISO).all():
        days[shaped] = _in_format(dated, "ISO8601")
        return Dates(days, None)
    parts = pc.extract_regex(dated, f"^{_DATE_AND_TIME}$")
    date_codes, dates = encoded(parts.field("date"))
    time_codes, times = encoded(parts.field("time"))
    calendar = _calendar_days(dates, known_form)
    days[shaped] = calendar.days[date_codes] + _fractions_of_a_day(times)[time_codes]
    return Dates(days, calendar.fault, calendar.form)


def _calendar_days(dates: Texts, known_form: str | None) -> Dates:
    """The dates as days, by the one format that reads the most of them."""
    readings = {form: _in_format(dates, form) for form in _DATE_FORMATS}
    unread = {form: np.isnan(days).sum() for form, days in readings.items()}
    best = min(unread, key=lambda form: (unread[form], form != known_form))
    days = readings[best]
    for form, other in readings.items():
        differs = np.abs(other - days) > 0
        if unread[form] == unread[best] and best != known_form and differs.any():
            doubt = f"has {str(dates[differs.argmax()])!r}, and no date that tells day from month."
            return Dates(days, f"{doubt} {_REMEDY}")
    doubtful = days >= _DOUBTFUL_CENTURY
    if "%y" in best and doubtful.any():
        return Dates(days, f"has {str(dates[doubtful.argmax()])!r}, which could be in either century. {_REMEDY}")
    return Dates(days, None, best)


def _fractions_of_a_day(times: Texts) -> Floats:
    fractions = np.where(matching_whole(times, ""), 0, np.nan)
    for form in _TIME_FORMATS:
        unread = np.isnan(fractions)
        fractions[unread] = _in_format(times.filter(unread), form) % 1
    return fractions


def _in_format(texts: Texts, form: str) -> Floats:
    return _days(pd.to_datetime(texts.to_numpy(zero_copy_only=False), format=form, errors="coerce", utc=True))


def _days(moments: pd.DatetimeIndex) -> Floats:
    days: Floats = (moments.tz_localize(None).to_numpy() - _EPOCH) / _DAY
    return days
