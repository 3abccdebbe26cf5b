"""Who belongs to which group of one sensitive feature, for certain or with a probability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ..._design.shares import as_shares
from ..._scenario.settings import Parity
from ..._stats.arrays import Data, labels
from ..._stats.figures import position_of
from ..._tables.columns import Column, Numbers, Shares, as_series
from ..._tables.names import setting_for
from ..._types import Floats
from .grouping import Groups, groups_of, is_plain_number


@dataclass(frozen=True)
class Membership:
    names: list[str]
    matrix: sparse.csr_array  # a row for each person, and a column for each group
    probabilistic: bool
    reference: str | None
    tested: Data  # what the parity test takes, where it may take a number as it is

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(self.matrix.sum(axis=0))

    def gram(self, weights: Floats | None = None) -> Floats:
        weighted = self.matrix if weights is None else self.matrix.multiply(weights[:, None])
        return np.asarray((self.matrix.T @ weighted).toarray())


def membership_of(column: Column, training: Column, settings: Parity, groups: "Groups | None" = None) -> Membership:
    """`groups` overrules the scenario's. A misspelt reference is refused."""
    reference = setting_for(column.name, settings.reference)
    if groups is None:
        column = as_compared(column, training, settings)
    if isinstance(column, Shares):
        found = Membership(
            list(column.levels), sparse.csr_array(column.values), True, reference, pd.DataFrame(column.values)
        )
    else:
        groups = groups_of(column, training, settings) if groups is None else groups
        codes, names = labels(groups, column.name)
        matrix = sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
        found = Membership(names, matrix, False, reference, as_series(column) if is_plain_number(column) else groups)
    if reference is not None:
        position_of(reference, found.names)
    return found


def as_compared(column: Column, training: Column, settings: Parity) -> Column:
    """A number between 0 and 1 is one share. Cut at its median, it would compare two mixed groups and hide the gap."""
    if not isinstance(training, Numbers) or setting_for(column.name, settings.cuts) is not None:
        return column
    values = training.quantities
    if len(pd.unique(values)) <= 2 or values.min() < 0 or values.max() > 1:
        return column
    shares = as_shares(column.name, as_series(column).to_numpy(float)[:, None], [column.name])
    return shares.with_gaps_as_level()
