"""A sensitive feature whose groups are the combinations of other features' groups."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from .._errors import InputError, listing
from .._evidence.comp.grouping import groups_of, values_are_groups
from .._evidence.comp.membership import as_compared
from .._scenario.settings import Scenario
from .._stats.ages import names_an_age
from .._stats.codes import codes_in
from .._stats.labels import CROSSING
from .._tables.columns import Column, Levels, Numbers, Shares
from .._tables.names import setting_for


def grouped(part: Column, training: Column, scenario: Scenario) -> Levels:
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
    has_cut = setting_for(column.name, scenario.parity.cuts) is not None
    if not has_cut and values_are_groups(column.name, column.quantities):
        return
    if not (has_cut or names_an_age(column.name)):
        raise InputError(
            f"Column {column.name!r} is a number, and needs groups before it can be crossed. "
            "Give the cut in parity.cuts, or list the column in data.bins or data.categorical."
        )
    if setting_for(column.name, scenario.data.codes) != [] and (codes := codes_in(column.quantities)):
        raise InputError(
            f"Column {column.name!r} is crossed, and seems to hold the code {codes[0]:g}. "
            "List the codes in data.codes, or give an empty list there if every value is a quantity."
        )


def crossed(name: str, parts: Sequence[Levels]) -> Levels:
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
