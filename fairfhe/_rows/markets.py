"""All lenders' applications, counted by area and by lender, for the redlining screen."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._errors import InputError, listing, suggestion
from .._scenario.data import Data
from .._scenario.redlining import Redlining
from .._stats.labels import is_non_answer
from .._tables.columns import Levels, match_key, setting_for
from .._tables.table import Table
from .._types import Bools, Floats
from .._wording import counted
from .encoding import Encoding
from .selection import RowSelection, check_labels

_MOST_UNDER_ONE = 0.2  # of per cents. Few tracts have under 1 % minority residents, so more suggests fractions


@dataclass(frozen=True)
class Applications:
    """`counts` has a row for each area and lender, with the applications and loans, and those `in_tracts` of each."""

    counts: pd.DataFrame
    lender: str  # as the table spells it, like the peers
    peers: list[str]
    left_out: dict[str, int]
    notes: list[str]


def read_applications(source: Table, data: Data, settings: Redlining) -> Applications:
    for name in (settings.lender.column, settings.minority_share, settings.area):
        source.require(name)
    if settings.action not in source:
        raise InputError(
            f"{source.origin} has no column {settings.action!r}. Name the column that tells a loan from an "
            "application in redlining.action, and the labels of a loan in redlining.loans."
        )
    merge = setting_for(settings.action, data.merge) or {}
    loans, foreign = (
        [level for label in labels for level in setting_for(label, merge) or [label]]
        for labels in (settings.loans, settings.not_applications)
    )
    notes = check_labels(source, settings.action, loans, "redlining.loans")
    selection, encoding = RowSelection(source), Encoding.of(data)
    selection.filter(data, data.filtered_columns)
    table = selection.eligible_table()
    left_out = {str(reason): int(rows.sum()) for reason, rows in selection.reasons.items()}
    lenders, areas = (encoding.read_levels(table, name) for name in (settings.lender.column, settings.area))
    # As in data.only, a label is the file's own, or a name that data.merge gives to some of those.
    actions = replace(encoding, merge={}).read_levels(table, settings.action)
    shares = encoding.read_numbers(table, settings.minority_share).values
    lender = _spelling(settings.lender.name, lenders, "redlining.lender")
    is_lenders, used = lenders.among([lender]), np.ones(table.rows, bool)
    unusable = {
        f"{settings.action} says that it is no application": actions.among([*settings.not_applications, *foreign]),
        f"{actions.name} is empty": ~actions.present,
        f"{lenders.name} is empty": _is_empty(lenders),
        f"{areas.name} is empty": _is_empty(areas),
        f"{settings.minority_share} is empty": np.isnan(shares),
    }
    for reason, rows in unusable.items():
        if count := int((rows & used).sum()):
            left_out[reason] = count
            own = int((rows & used & is_lenders).sum())
            notes.append(f"Left out because {reason}: {counted(count, 'row')}, of which the lender has {own:,}.")
        used &= ~rows
    if not (used & is_lenders).any():
        raise InputError(f"{source.origin} has no application of {lender!r} that can be used. {' '.join(notes)}")
    if zeros := int((shares[used] == 0).sum()):
        notes.append(
            f"{settings.minority_share} is 0 in {counted(zeros, 'row')}, which count as outside majority-minority "
            "tracts. If 0 stands for an unknown tract, list it in data.missing."
        )
    in_tracts = shares[used] > _whole(shares[used], table, settings) / 2
    is_loan = actions.among([*settings.loans, *loans])[used]
    marks = pd.DataFrame(
        {"loans": is_loan, "applications_in_tracts": in_tracts, "loans_in_tracts": is_loan & in_tracts}
    )
    keys = [np.array(each.levels, object)[each.codes[used]] for each in (areas, lenders)]
    counts = marks.assign(applications=1).groupby(keys).sum()
    peers = [_spelling(name, lenders, "redlining.peers") for name in settings.peers]
    return Applications(counts, lender, peers, left_out, [*map(str, source.notes), *notes])


def _is_empty(column: Levels) -> Bools:
    return ~column.present | column.among(filter(is_non_answer, column.levels))


def _spelling(name: str, lenders: Levels, where: str) -> str:
    for level in lenders.levels:
        if match_key(level) == match_key(name):
            return level
    hint = suggestion(name, lenders.levels) or f" It holds {listing(lenders.levels)}."
    raise InputError(f"{where}: column {lenders.name!r} has no {name!r} in the rows that are read.{hint}")


def _whole(shares: Floats, table: Table, settings: Redlining) -> int:
    """The number that stands for all of a tract's residents: 100 or 1."""
    name = settings.minority_share
    is_fraction = settings.unit == "fraction" or (settings.unit is None and shares.max() <= 1)
    whole = 1 if is_fraction or table.holds_percentages(name) else 100
    if (outside := (shares < 0) | (shares > whole)).any():
        raise InputError(
            f"Column {name!r} must hold shares from 0 to {whole}, and it has {shares[outside][0]:g}. "
            "If that is a code, list it in data.missing."
        )
    if whole == 100 and settings.unit is None and (small := np.mean((shares > 0) & (shares <= 1))) > _MOST_UNDER_ONE:
        raise InputError(
            f"Column {name!r} may mix per cents with fractions: it reaches {shares.max():g}, and {small:.0%} of it is "
            'between 0 and 1. Write it in one way, or set redlining.unit = "percent" if it is.'
        )
    return whole
