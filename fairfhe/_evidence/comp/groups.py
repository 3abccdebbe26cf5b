"""The groups of one sensitive feature, as the columns by which the holder's vectors are summed."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from ..._errors import InputError
from ..._stats.figures import position_of
from ..._sums.comp import CompColumns
from ..._sums.vectors import dense
from ..._types import Bools, Floats, Ints
from .membership import Membership


@dataclass(frozen=True)
class SummedGroups:
    """The groups that are large enough to be summed. The others are withheld, and enter a regression as one."""

    membership: Membership
    smallest: int
    _subsets: dict[bytes, CompColumns] = field(default_factory=dict, init=False)

    @cached_property
    def shown(self) -> Ints:
        return np.flatnonzero(self.membership.sizes >= self.smallest)

    @cached_property
    def withheld(self) -> Ints:
        return np.flatnonzero(self.membership.sizes < self.smallest)

    @property
    def names(self) -> list[str]:
        return [self.membership.names[group] for group in self.shown.tolist()]

    @cached_property
    def columns(self) -> CompColumns:
        matrix = self.membership.matrix
        return CompColumns(matrix[:, self.shown] if len(self.withheld) else matrix)

    def some(self, chosen: Bools) -> CompColumns:
        """The columns of some of the shown groups. One choice is always the same set, so it is encrypted once."""
        if chosen.all():
            return self.columns
        return self._subsets.setdefault(chosen.tobytes(), CompColumns(self.columns.matrix[:, np.flatnonzero(chosen)]))

    def with_the_rest_in(self, group: int) -> CompColumns:
        """The shown groups' columns, with the rows of the withheld groups added to the one at that place."""
        if not len(self.withheld):
            return self.columns
        joining = np.eye(len(self.membership.names))[:, self.shown]
        joining[self.withheld, group] = 1
        return CompColumns(self.membership.matrix @ sparse.csr_array(joining))

    def require_reference(self) -> None:
        if (reference := self.membership.reference) is not None:
            rows = self.membership.sizes[position_of(reference, self.membership.names)]
            if rows < self.smallest:
                raise InputError(f"The reference group {reference!r} has {rows:.0f} rows, and needs {self.smallest}.")

    @property
    def regressors(self) -> Floats:
        """The shown groups, and then the withheld ones as one. They are dense, and so are not kept."""
        shown = dense(self.columns.matrix)
        if not len(self.withheld):
            return shown
        return np.column_stack([shown, self.membership.matrix[:, self.withheld].sum(axis=1)])

    def with_the_rest(self, sums: Floats, totals: Floats) -> Floats:
        """The sums of the regressors, from those of the shown groups and the totals over all rows."""
        return np.column_stack([sums, totals - sums.sum(axis=1)]) if len(self.withheld) else sums

    @cached_property
    def pairs(self) -> CompColumns:
        """The products of the regressors in pairs. Only the holder has the weights to sum them with."""
        columns = self.regressors.T
        return CompColumns(np.column_stack([one * other for one, other in combinations_with_replacement(columns, 2)]))

    def cross_products(self, weights: Floats, pair_sums: Floats | None) -> Floats:
        """The regressors' weighted cross-products. Shares under weights need the sums of `pairs`."""
        if not self.membership.probabilistic:
            return np.diag(weights)
        if pair_sums is None:
            regressors = self.regressors
            return np.asarray(regressors.T @ regressors)
        products = np.zeros((len(weights),) * 2)
        products[np.triu_indices(len(weights))] = pair_sums.ravel()
        return np.asarray(products + np.triu(products, 1).T)
