"""Who belongs to which group of one sensitive feature, for certain or with a probability."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._design.shares import as_shares
from ..._errors import InputError
from ..._scenario.settings import Parity
from ..._stats.ages import names_an_age
from ..._stats.arrays import labels
from ..._stats.figures import position_of
from ..._stats.labels import SMALL_GROUPS
from ..._sums.vectors import indicators
from ..._tables.columns import Column, Numbers, Shares, as_series
from ..._tables.names import setting_for
from ..._types import Floats, Ints
from .grouping import RowLabels, groups_of, is_age, is_plain_number, values_are_groups


@dataclass(frozen=True)
class Membership:
    """The groups in all of Comp's file. No filter and no loss of rows, on either side, moves a cut or a rank."""

    feature: str
    names: list[str]  # of the groups
    positions: Ints  # of the rows that have a value
    matrix: sparse.csr_array  # a row for each of those, and a column for each group
    probabilistic: bool
    reference: str | None
    tested: "pd.Series[Any] | pd.DataFrame"  # what the parity test takes, which may be a number as it is
    is_number: bool = False  # even if it is tested by its groups
    cut_at_median: bool = False  # whether a number that is no age was cut so, for want of a stated cut
    ages: Floats | None = None  # if it is a number that is named as one. A code is NaN
    rare: tuple[str, ...] = ()  # the labels behind its group SMALL_GROUPS
    unrecognised: frozenset[str] = frozenset()  # the labels that may be no group of people

    @classmethod
    def of_labels(cls, feature: str, positions: Ints, groups: RowLabels, reference: str | None) -> "Membership":
        codes, names = labels(groups, feature)
        return cls(feature, names, positions, indicators(codes).astype(float), False, reference, groups)

    def __post_init__(self) -> None:
        if self.reference is not None:
            position_of(self.reference, self.names)  # refuses one that is misspelt

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(self.matrix.sum(axis=0))

    def with_rare_joined(self, floor: int) -> "Membership":
        """The same with one group for all labels that under `floor` rows have. However many, they take one column."""
        is_rare = self.sizes < floor
        if self.probabilistic or not is_rare.any():
            return self
        rare = tuple(compress(self.names, is_rare))
        names = [*compress(self.names, ~is_rare), SMALL_GROUPS]
        joining = indicators(np.where(is_rare, len(names) - 1, np.cumsum(~is_rare) - 1))
        if self.reference is not None and is_rare[position_of(self.reference, self.names)]:
            raise InputError(f"The reference group {self.reference!r} has under {floor} rows.")
        return replace(self, names=names, matrix=self.matrix @ joining, rare=rare)

    @property
    def number(self) -> Floats | None:
        """The feature's own values, if it is a number that varies."""
        is_number = isinstance(self.tested, pd.Series) and pd.api.types.is_float_dtype(self.tested)
        return self.tested.to_numpy(float) if is_number and np.ptp(self.tested) else None


Memberships = Mapping[str, Membership]  # by sensitive feature


def memberships_of(columns: Mapping[str, Column], training: Mapping[str, Column], settings: Parity) -> Memberships:
    return {name: _membership(column, training[name], settings) for name, column in columns.items()}


def _membership(column: Column, training: Column, settings: Parity) -> Membership:
    """The groups of a column, cut where that of the `training` file says."""
    reference, positions = setting_for(column.name, settings.reference), np.flatnonzero(column.present)
    column = as_compared(column.take(positions), training, settings)
    if isinstance(column, Shares):
        matrix, tested = sparse.csr_array(column.values), pd.DataFrame(column.values, columns=column.levels)
        return Membership(column.name, list(column.levels), positions, matrix, True, reference, tested)
    found = Membership.of_labels(column.name, positions, groups_of(column, training, settings), reference)
    if not isinstance(training, Numbers):
        return found
    if isinstance(column, Numbers) and len(training.quantities) and is_age(column.name, training.quantities):
        found = replace(found, ages=column.values)
    has_cut = setting_for(column.name, settings.cuts) is not None
    if not has_cut and values_are_groups(column.name, training.quantities) and len(found.names) > 2:
        return found
    at_median = not (has_cut or names_an_age(column.name) or values_are_groups(column.name, training.quantities))
    tested_as = as_series(column) if is_plain_number(column) else found.tested
    return replace(found, tested=tested_as, is_number=True, cut_at_median=at_median)


def as_compared(column: Column, training: Column, settings: Parity) -> Column:
    """The column, or one share if it lies between 0 and 1. Cut at its median, a share would hide the gap."""
    if not isinstance(training, Numbers) or setting_for(column.name, settings.cuts) is not None:
        return column
    values = training.quantities
    if len(pd.unique(values)) <= 2 or values.min() < 0 or values.max() > 1:
        return column
    shares = as_shares(column.name, as_series(column).to_numpy(float)[:, None], [column.name])
    return shares.with_missing_as_level()
