"""The columns that stand beside a score: its controls and clusters, its segments, and the terms of a loan."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pandas as pd

from .._errors import InputError, concerning
from .._limits import MAX_SEGMENTS
from .._notes import Code, Refusal
from .._scenario.data import Data
from .._scenario.settings import Parity, Pricing, Scenario
from .._tables.columns import MISSING, Levels, as_frame, as_series
from .._tables.table import Table
from .._types import Bools, Floats, Ints
from .encoding import Encoding

_CLUSTER, _ABSORBED, _EXPLAINING = "(cluster)", " (absorbed)", " (explaining)"
_MOST_INDICATORS = 100  # of a given column. Their cost grows with the square, so one with more levels is absorbed

_PART_THEN_YEAR = re.compile(r"([QH]\d|\d[QH])\W*(?:FY)?\W*(\d{2}|\d{4})", re.IGNORECASE)
_MONTH_THEN_YEAR = re.compile(r"(0?[1-9]|1[0-2])[-/. ](\d\d)")
_MOST_YEARS = 10
_MONTHS = {name.casefold(): n for names in (calendar.month_abbr, calendar.month_name) for n, name in enumerate(names)}

_PERCENT_PER_UNIT = {"percent": 1.0, "bp": 0.01}
_STEP = 0.001  # in percent, on either side of a loan's rate
_LONGEST_TERM = 720  # months. More is a code, such as HMDA's 1111
_FRACTION = 0.5  # rates that all lie under this are fractions, and not percentages
_NO_LEVEL_PAYMENTS = re.compile(
    "(is )?(open end( line of credit| credit)?|line of credit|heloc|reverse mortgage)( flag)?"
)
_YES = ("1", "yes", "y", "true")  # HMDA's no is 2


@dataclass(frozen=True)
class ControlColumns:
    """The frame of `read_controls`, by role."""

    given: pd.DataFrame
    absorbed: pd.DataFrame  # of categories
    clusters: pd.DataFrame  # one column of categories, or none
    explaining: pd.DataFrame

    @classmethod
    def of(cls, controls: pd.DataFrame, settings: Parity) -> "ControlColumns":
        absorbed = [name + _ABSORBED for name in dict.fromkeys(settings.absorb)]
        clusters = [_CLUSTER] if settings.cluster else []
        explaining = [name for name in controls.columns if name.endswith(_EXPLAINING)]
        given = controls.drop(columns=absorbed + clusters + explaining)
        return cls(given, controls[absorbed], controls[clusters], controls[explaining])

    def factors(self) -> tuple["pd.Series[str] | None", list["pd.Series[str]"]]:
        """The column with levels that a regression absorbs, if any, and those that it takes as indicators."""
        given = [column for _, column in self.given.items() if not pd.api.types.is_numeric_dtype(column)]
        effects = [column for _, column in self.absorbed.items()]
        offered = [*(column for column in given if column.nunique() > _MOST_INDICATORS), *effects]
        largest = max(reversed(offered), key=lambda column: column.nunique(), default=None)
        if largest is not None and largest.nunique() < 2:
            largest = None
        return largest, [column for column in given + effects if column is not largest]

    @property
    def width(self) -> int:
        """How many columns a regression must form, at the most."""
        return self.given.select_dtypes("number").shape[1] + sum(column.nunique() for column in self.factors()[1])

    def with_explaining(self) -> "ControlColumns":
        """The controls and the explaining columns together. Those with levels may have many, and so are absorbed."""
        given = pd.concat([self.given, self.explaining.select_dtypes("number")], axis=1)
        absorbed = pd.concat([self.absorbed, self.explaining.select_dtypes("category")], axis=1)
        return ControlColumns(given, absorbed, self.clusters[[]], self.explaining[[]])


def read_controls(table: Table, scenario: Scenario, used: Bools) -> pd.DataFrame:
    """The columns of parity.given, absorb, explain and cluster in the used rows.

    A missing value is a level, or has an indicator, so that the adjusted figures have the same rows as the raw ones.
    """
    settings, encoding = scenario.parity, replace(Encoding.of(scenario.data), missing_as_level=True)
    controls = as_frame([encoding.read_control(table, name).take(used) for name in settings.given], int(used.sum()))
    sources = {name + _ABSORBED: name for name in settings.absorb}
    for role, name in (sources | ({_CLUSTER: settings.cluster} if settings.cluster else {})).items():
        controls[role] = as_series(encoding.read(table, name, categorical=True).take(used)).astype("category")
    explaining = as_frame([encoding.read_control(table, name).take(used) for name in settings.explain], len(controls))
    return pd.concat([controls, explaining.add_suffix(_EXPLAINING)], axis=1) if settings.explain else controls


def name_in_table(control: "pd.Series[str]") -> str:
    return str(control.name).removesuffix(_ABSORBED)


def read_segments(table: Table, name: str, data: Data, rows: Ints) -> Levels:
    """Each of these rows' segment or period, in natural order. Rows with no value make one, which comes last."""
    column = replace(Encoding.of(data), dates=(), missing_as_level=False).read(table, name, categorical=True).take(rows)
    assert isinstance(column, Levels)
    if len(column.levels) > MAX_SEGMENTS:
        raise Refusal(Code.MANY_SEGMENTS, column=name, count=MAX_SEGMENTS, detail=f"It has {len(column.levels):,}.")
    column = column.with_missing_as_level()
    if not table.holds_dates(name, data.missing) or (days := table.days(name, data.missing)) is None:
        order = _by_label(column.levels)
    else:
        order = list(pd.Series(days[rows]).groupby(column.codes).min().sort_values(kind="stable").index)
    return Levels(name, np.argsort(order)[column.codes], tuple(column.levels[code] for code in order))


def without_rare_labels(segments: Levels, least: int) -> Levels:
    """The same segments, of which those with fewer rows are only numbered. Their labels could name people."""
    numbers = count(1)
    sizes = zip(segments.levels, np.bincount(segments.codes), strict=True)
    labels = tuple(label if rows >= least else f"(small segment {next(numbers)})" for label, rows in sizes)
    return replace(segments, levels=labels)


def _by_label(labels: Sequence[str]) -> list[int]:
    texts = _with_short_years_first(labels)
    return sorted(range(len(labels)), key=lambda code: (labels[code] == MISSING, _sort_key(texts[code])))


def _with_short_years_first(labels: Sequence[str]) -> Sequence[str]:
    """Labels such as 7/25, turned round if their second parts are a run of years. Days of the month are not."""
    parts = [_MONTH_THEN_YEAR.fullmatch(label) for label in labels if label != MISSING]
    years = {int(each[2]) for each in parts if each}
    if not (parts and all(parts) and min(years) > 12 and max(years) - min(years) < len(years) <= _MOST_YEARS):
        return labels
    return [_MONTH_THEN_YEAR.sub(r"\2 \1", label) for label in labels]


def _sort_key(label: str) -> list[tuple[float, str]]:
    """Numbers go by size, also within a text. A quarter or a month goes by its year first."""
    if month := re.fullmatch(r"(0?[1-9]|1[0-2])\.((?:19|20)\d\d)", label):  # which would pass for a number
        label = f"{month[2]} {month[1]}"
    if not np.isnan(number := pd.to_numeric(label, errors="coerce")):
        return [(float(number), "")]
    if quarter := _PART_THEN_YEAR.fullmatch(label):
        label = f"{quarter[2]} {quarter[1]}"
    words = re.findall(r"\d+|[^\W\d]+", label.casefold())
    if words and words[0] in _MONTHS and all(map(str.isdecimal, words[1:])):
        words = [*words[1:], str(_MONTHS[words[0]])]
    elif len(words) > 1 and re.fullmatch(r"(19|20)\d\d", words[-1]) and not re.match(r"\D*\d{4}\D+\d", label):
        words = [words[-1], *words[:-1]] if any(map(str.isdecimal, words[:-1])) else words
    return [(float(word), "") if word.isdecimal() else (np.inf, word) for word in words]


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
        return encoding.read_numbers(table, name).values[used]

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
