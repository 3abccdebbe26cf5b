"""Who belongs to which group of one sensitive feature, for certain or with a probability."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._design.shares import as_shares
from ..._scenario.settings import Parity
from ..._stats.arrays import labels
from ..._stats.figures import position_of
from ..._sums.vectors import indicators
from ..._tables.columns import Column, Numbers, Shares, as_series
from ..._tables.names import setting_for
from ..._types import Bools, Floats
from .grouping import RowLabels, groups_of, is_plain_number, names_an_age, values_are_groups


@dataclass(frozen=True)
class Membership:
    feature: str
    names: list[str]  # of the groups
    matrix: sparse.csr_array  # a row for each person, and a column for each group
    probabilistic: bool
    reference: str | None
    tested: "pd.Series[Any] | pd.DataFrame"  # what the parity test takes, which may be a number as it is
    cut_at_median: bool = False  # whether a number that is no age was cut so, for want of a stated cut

    @classmethod
    def of_labels(cls, feature: str, groups: RowLabels, reference: str | None) -> "Membership":
        codes, names = labels(groups, feature)
        return cls(feature, names, indicators(codes).astype(float), False, reference, groups)

    def __post_init__(self) -> None:
        if self.reference is not None:
            position_of(self.reference, self.names)  # refuses one that is misspelt

    @property
    def rows(self) -> int:
        return int(self.matrix.shape[0])

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(self.matrix.sum(axis=0))

    @property
    def labels(self) -> RowLabels:
        """Each row's group, where membership is certain."""
        return pd.Series(pd.Categorical.from_codes(self.matrix.indices, pd.Index(self.names)))

    @property
    def number(self) -> Floats | None:
        """The feature's own values, if it is a number that varies."""
        is_number = isinstance(self.tested, pd.Series) and pd.api.types.is_float_dtype(self.tested)
        return self.tested.to_numpy(float) if is_number and np.ptp(self.tested) else None

    def take(self, rows: Bools) -> "Membership":
        """These rows, and only the groups that they hold."""
        matrix = self.matrix[np.flatnonzero(rows)]
        held = np.flatnonzero(matrix.sum(axis=0))
        names, tested = [self.names[group] for group in held.tolist()], self.tested[rows].reset_index(drop=True)
        return replace(self, names=names, matrix=matrix[:, held], reference=None, tested=tested)


def membership_of(column: Column, training: Column, settings: Parity) -> Membership:
    """The groups of a column, cut where the `training` rows say."""
    reference = setting_for(column.name, settings.reference)
    column = as_compared(column, training, settings)
    if isinstance(column, Shares):
        matrix = sparse.csr_array(column.values)
        return Membership(column.name, list(column.levels), matrix, True, reference, pd.DataFrame(column.values))
    found = Membership.of_labels(column.name, groups_of(column, training, settings), reference)
    if not isinstance(training, Numbers):
        return found
    has_cut = setting_for(column.name, settings.cuts) is not None
    if not has_cut and values_are_groups(column.name, training.quantities) and len(found.names) > 2:
        return found
    at_median = not (has_cut or names_an_age(column.name) or values_are_groups(column.name, training.quantities))
    return replace(
        found, tested=as_series(column) if is_plain_number(column) else found.tested, cut_at_median=at_median
    )


def as_compared(column: Column, training: Column, settings: Parity) -> Column:
    """The column, or one share if it lies between 0 and 1. Cut at its median, a share would hide the gap."""
    if not isinstance(training, Numbers) or setting_for(column.name, settings.cuts) is not None:
        return column
    values = training.quantities
    if len(pd.unique(values)) <= 2 or values.min() < 0 or values.max() > 1:
        return column
    shares = as_shares(column.name, as_series(column).to_numpy(float)[:, None], [column.name])
    return shares.with_missing_as_level()
