"""The sensitive features of one of Comp's files: those that it holds, and those that are derived from its columns.

Birth dates become ages, and a crossed feature's groups are the combinations of its parts' groups.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import reduce

import numpy as np
import pandas as pd

from .._errors import InputError, listing
from .._records.report import MatchRates
from .._scenario.settings import Scenario
from .._stats.codes import codes_in
from .._stats.labels import CROSSING, OLDEST, is_non_answer, names_a_birth_date, names_an_age
from .._tables.columns import Column, Levels, Numbers, Shares, match_key
from .._tables.table import Table
from .._types import Floats
from .bisg import estimate_race
from .encoding import Encoding, binned
from .groups import Membership, as_compared, groups_of, values_are_groups
from .terms import check_merge, check_merges

_EPOCH = date(1970, 1, 1)
_MOST_COHORTS = 12  # so few dates are groups

# One of these shows that a column holds races, ethnicities or sexes.
_TELLING = re.compile(
    "(non|nh)?(whites?|blacks?|asians?|hispanics?)|caucasian|latin[oax]|(fe)?males?|(wo)?m[ae]n|africanamerican"
)
# The federal categories, with HMDA's subcategories.
_OTHER_GROUPS = re.compile(
    "african|amer(ican)?|indian|alaskan?|eskimo|native|indigenous|hawaiian|pac(ific)?|islander|a?api|aian|nho?pi"
    "|chinese|filipino|japanese|korean|vietnamese|guamanian|chamorro|samoan|mexican|puerto|rican|cuban|hisp"
    "|middle|eastern|mena|(non)?minority|others?|joint|both|more|multi(ple|racial)?|mixed|biracial|(non)?binary"
)
_JOINING = re.compile("or|and|of|not|non|nh|two|than|one|some|north|alone|only|races?|origin|ethnicity|selected")
_INITIALS = [({"m", "f"}, {"m", "f"}), ({"w", "b"}, {"w", "b", "h", "a"})]  # those that tell, and all that are known
_MOST_INITIALS = 8  # more letters than this are grades, or an alphabet


def read_sensitive(
    table: Table, scenario: Scenario, trained: Mapping[str, Column] | None = None
) -> tuple[dict[str, Column], dict[str, MatchRates]]:
    """The sensitive features and their parts in all rows, and how much the Census tables know for each estimate.

    A test file is read in the same way as the columns that were `trained` on.
    """
    data, examined = scenario.data, dict.fromkeys([*scenario.data.parts, *scenario.data.sensitive])
    if trained is None:
        check_merges(table, data, [name for name in data.merge if name in examined])
    estimates = {name: estimate_race(table, name, each, data.missing) for name, each in data.bisg.items()}

    def merged(column: Levels) -> Levels:
        groups = data.merge.get(column.name, {})
        if groups and trained is None:
            table.notes += check_merge(column, groups, f"data.merge.{column.name}")
        return column.merged(groups)

    columns: dict[str, Column] = {}
    for name in examined:
        if name in estimates:
            columns[name] = merged(estimates[name].shares)
        elif name in data.crossed:
            groups = [_grouped(columns[part], (trained or columns)[part], scenario) for part in data.crossed[name]]
            columns[name] = merged(_crossed(name, groups))
        else:
            categorical = isinstance(trained[name], Levels) if trained else None
            columns[name] = _read_stored(table, name, scenario, categorical=categorical)
    return columns, {name: estimate.match_rates() for name, estimate in estimates.items()}


def _read_stored(table: Table, name: str, scenario: Scenario, *, categorical: bool | None) -> Column:
    """Reads a sensitive column. Dates become whole years of age, at the date that parity.age_at gives."""
    data, encoding = scenario.data, Encoding.of(scenario.data)
    if name not in data.dates:
        column = encoding.read(table, name, categorical=categorical)
        if not encoding.is_declared(name):
            _refuse_hidden_dates(table, column, scenario)
        return column
    if not (scenario.parity.age_at or _bounds_are_ages(name, scenario)):  # the column stays in days, like its bounds
        return encoding.read(table, name, categorical=categorical)
    born = replace(encoding, bins={}, missing_as_level=False).read(table, name)
    assert isinstance(born, Numbers)
    ages = replace(born, values=_whole_years(born.values, _days_of_age(table, scenario)))
    if impossible := int(((ages.quantities < 0) | (ages.quantities > OLDEST)).sum()):
        raise InputError(
            f"{table.origin}: the birth dates in {name!r} give an age outside 0 to {OLDEST} in {impossible:,} rows. "
            "Check parity.age_at, and list any date that stands for none in data.codes."
        )
    column = binned(ages, data.bins[name]) if name in data.bins else ages
    return column.with_missing_as_level() if encoding.missing_as_level else column


def _bounds_are_ages(name: str, scenario: Scenario) -> bool:
    """Whether any bins and cut that the scenario gives this column could be years of age."""
    cuts = [scenario.parity.cuts[name]] if name in scenario.parity.cuts else []
    return all(0 < bound <= OLDEST for bound in (*scenario.data.bins.get(name, ()), *cuts))


def _refuse_hidden_dates(table: Table, column: Column, scenario: Scenario) -> None:
    name = column.name
    if not isinstance(column, Numbers):
        if table.holds_dates(name, scenario.data.missing) and table.raw(name).nunique() > _MOST_COHORTS:
            raise InputError(f"{table.origin}: the sensitive column {name!r} holds dates. List it in data.dates.")
    elif names_a_birth_date(name) and len(column.quantities):
        are_no_ages = np.median(np.abs(column.quantities)) > OLDEST
        if are_no_ages and _bounds_are_ages(name, scenario):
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


def _grouped(part: Column, training: Column, scenario: Scenario) -> Levels:
    """A part's groups, as they would be if it were examined alone."""
    settings = scenario.parity
    if isinstance(training, Numbers) and not len(training.quantities):
        raise InputError(f"Column {part.name!r} holds no value, so it cannot be crossed.")
    part = as_compared(part, training, settings)
    if isinstance(part, Shares):
        return part
    if isinstance(training, Numbers):
        _require_sound_cut(training, scenario)
    groups = groups_of(part, training, settings).astype("category")
    return Levels.of(part.name, np.asarray(groups.cat.codes, np.int64), list(map(str, groups.cat.categories)))


def _require_sound_cut(column: Numbers, scenario: Scenario) -> None:
    """The verdict's checks see only the crossed labels, so what they would say of the number is said here."""
    has_cut = column.name in scenario.parity.cuts
    if not has_cut and values_are_groups(column.name, column.quantities):
        return
    if not (has_cut or names_an_age(column.name)):
        raise InputError(
            f"Column {column.name!r} is a number, and needs groups before it can be crossed. "
            "Give the cut in parity.cuts, or list the column in data.bins or data.categorical."
        )
    if scenario.data.codes.get(column.name) != [] and (codes := codes_in(column.quantities)):
        raise InputError(
            f"Column {column.name!r} is crossed, and seems to hold the code {codes[0]:g}. "
            "List the codes in data.codes, or give an empty list there if every value is a quantity."
        )


def _crossed(name: str, parts: Sequence[Levels]) -> Levels:
    """The combinations that occur. A row that lacks one part lacks the crossing."""
    if len(shares := [part.name for part in parts if isinstance(part, Shares)]) > 1:
        raise InputError(
            f"data.crossed.{name}: {listing(shares)} are each given as shares. Their product would assume that they "
            "are independent in every row, which nothing shows. Cross one set of shares with known groups."
        )
    return reduce(lambda left, right: _pair(name, left, right), parts)


def _pair(name: str, left: Levels, right: Levels) -> Levels:
    labels = [f"{one}{CROSSING}{other}" for one in left.levels for other in right.levels]
    present = left.present & right.present
    if not (isinstance(left, Shares) or isinstance(right, Shares)):
        return Levels.of(name, np.where(present, left.codes * len(right.levels) + right.codes, -1), labels)
    if not present.any():
        return Levels.of(name, np.full(len(present), -1), [])
    values = np.column_stack(
        [left.indicator([one]) * right.indicator([other]) for one in left.levels for other in right.levels]
    )
    values[~present] = np.nan
    return Shares.from_values(name, values, labels).take(np.arange(len(present)))  # drops the empty combinations


def unrecognised(membership: Membership, scenario: Scenario) -> frozenset[str]:
    """The feature's groups that are neither known, nor non-answers, nor named in the scenario.

    The ways to say that no answer was given have no end, and the names of races, ethnicities and sexes do. So it is
    the groups that are listed.
    """
    feature, labels = membership.feature, membership.names
    parts = scenario.data.crossed.get(feature)
    if not parts:
        return frozenset(() if membership.probabilistic else _among(labels, feature, scenario))
    named = _named(feature, scenario)
    pieces = {label: label.split(CROSSING) for label in labels if label.count(CROSSING) == len(parts) - 1}
    strange = [_among({each[n] for each in pieces.values()}, part, scenario) for n, part in enumerate(parts)]
    return frozenset(
        label
        for label, each in pieces.items()
        if match_key(label) not in named
        and not is_non_answer(label)
        and any(piece in others for piece, others in zip(each, strange, strict=True))
    )


def _among(labels: Collection[str], column: str, scenario: Scenario) -> set[str]:
    """A column with no known label, and no list in data.groups, may hold anything, so none of its labels stands out."""
    data = scenario.data
    if column in (*data.bins, *data.shares, *data.bisg, *scenario.parity.cuts):
        return set()
    initials = _known_initials(set(map(match_key, labels)))
    is_told = any(_is_known(label) and any(map(_TELLING.fullmatch, _words(label))) for label in labels)
    if not (is_told or initials or column in data.groups):
        return set()
    known = initials | _named(column, scenario)
    return {label for label in labels if not (match_key(label) in known or _is_known(label) or is_non_answer(label))}


def _named(column: str, scenario: Scenario) -> set[str]:
    data, reference = scenario.data, scenario.parity.reference.get(column)
    named = [*data.groups.get(column, ()), *data.merge.get(column, ())]
    return set(map(match_key, [*named, *([] if reference is None else [reference])]))


def _known_initials(keys: set[str]) -> set[str]:
    if len(keys) > _MOST_INITIALS:
        return set()
    return {initial for telling, known in _INITIALS if telling <= keys for initial in known}


def _is_known(label: str) -> bool:
    """Whether it names groups and nothing else. A code before the name, as in "5 - White", makes no difference."""
    words = [word for word in _words(label) if not _JOINING.fullmatch(word)]
    return bool(words) and all(_TELLING.fullmatch(word) or _OTHER_GROUPS.fullmatch(word) for word in words)


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold())
