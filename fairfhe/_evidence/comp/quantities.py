"""Comp's columns for the features that are more than groups: numbers, and probabilities of membership."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from ..._protocol.vectors import ColumnSet, VectorName
from ..._stats.arrays import is_discrete, standardised
from ..._stats.blocks import dense, side_by_side
from ..._stats.ranks import features_of
from ..._stats.rcot import SensitiveShape
from ..._sums.comp import CompColumns, Reply, Sums
from ..._types import Floats, Ints
from .groups import GroupColumns, Groups
from .membership import Membership
from .parity_test import Tested

_TESTED_PER_NUMBER, _PRODUCTS_PER_NUMBER = 4, 6


class _Gathered:
    """A set of columns to which each feature adds its own."""

    def __init__(self, layout: GroupColumns) -> None:
        self._layout = layout
        self._blocks: list[Floats] = []
        self.count = self.spare = 0

    def add(self, membership: Membership, values: Floats) -> Ints:
        """Returns the numbers of the new columns."""
        self._blocks.append(self._layout.placing(membership.positions) @ values)
        self.count += values.shape[1]
        return np.arange(self.count - values.shape[1], self.count)

    def columns(self) -> CompColumns:
        blocks, self._blocks = self._blocks, []
        return CompColumns(side_by_side(blocks) if blocks else np.zeros((len(self._layout.positions), 0)), self.spare)


@dataclass(frozen=True)
class _Places:
    """The place of one feature's columns among all."""

    shape: SensitiveShape
    tested: Ints  # in that set. The others are among the products
    squares: Ints
    number: Ints | None  # standardised, and its square
    pairs: Ints | None  # of shares


class Quantities:
    """The sets TESTED and PRODUCTS, and what each feature reads from the sums by them."""

    def __init__(self, layout: GroupColumns) -> None:
        tested, products = _Gathered(layout), _Gathered(layout)
        self._places: dict[str, _Places] = {}
        for name, membership in layout.memberships.items():
            if not (isinstance(membership.tested, pd.Series) and is_discrete(membership.tested)):
                self._places[name] = _add(membership, tested, products)
            elif membership.is_number:  # or the holder could tell that some row has a code
                tested.spare += _TESTED_PER_NUMBER
                products.spare += _PRODUCTS_PER_NUMBER
        sets = {ColumnSet.TESTED: tested.columns(), ColumnSet.PRODUCTS: products.columns()}
        self.columns = {name: each for name, each in sets.items() if each.width}

    def tested(self, groups: Groups, reply: Reply) -> Tested | None:
        if (places := self._places.get(groups.membership.feature)) is None:
            return Tested.of_groups(groups, reply.by_groups)
        shown = {name for name, size in zip(groups.names, groups.sizes, strict=True) if size >= groups.floor}
        shape, hidden = places.shape, {*groups.membership.names, *groups.membership.rare} - shown
        if not len(kept := np.flatnonzero([name not in hidden for name in shape.names])):
            return None
        shape = replace(
            shape,
            moments=shape.moments[:, kept],
            shares=shape.shares[kept],
            names=[shape.names[j] for j in kept.tolist()],
        )
        sums = self._sums(reply, ColumnSet.TESTED, places.tested[kept])
        return Tested(shape, sums, self._sums(reply, ColumnSet.PRODUCTS, places.squares[kept]), [])

    def moments(self, groups: Groups, reply: Reply) -> pd.DataFrame | None:
        """The sums by a standardised number and by its square, if the feature is one."""
        places = self._places.get(groups.membership.feature)
        if places is None or places.number is None:
            return None
        return self._sums(reply, ColumnSet.PRODUCTS, places.number).of(VectorName.MOMENTS).table

    def cross_products(self, groups: Groups, reply: Reply) -> Floats:
        """The weighted products of the groups' columns in pairs."""
        places = self._places.get(groups.membership.feature)
        if places is None or places.pairs is None:
            return np.diag(_weights(reply.by_groups) @ groups.mixing)
        upper = np.zeros((len(groups.membership.names),) * 2)
        upper[np.triu_indices(len(upper))] = _weights(reply.sums[ColumnSet.PRODUCTS])[places.pairs]
        return np.asarray(groups.joining.T @ (upper + np.triu(upper, 1).T) @ groups.joining)

    def _sums(self, reply: Reply, of: ColumnSet, chosen: Ints) -> Sums:
        return reply.sums[of].times(np.eye(self.columns[of].count)[:, chosen])


def _add(membership: Membership, tested: _Gathered, products: _Gathered) -> _Places:
    features, number, pairs = features_of(membership.tested, "The sensitive feature"), None, None
    own, squares = tested.add(membership, features.values), products.add(membership, features.values**2)
    if membership.number is not None:
        values = standardised(membership.number[:, None])
        number = products.add(membership, np.hstack([values, values**2]))
    if membership.probabilistic:
        in_pairs = combinations_with_replacement(dense(membership.matrix).T, 2)
        pairs = products.add(membership, np.column_stack([one * other for one, other in in_pairs]))
    return _Places(SensitiveShape.of(features), own, squares, number, pairs)


def _weights(sums: Sums) -> Floats:
    return np.asarray(sums.of(VectorName.MOMENTS).table.loc["weight"].to_numpy())
