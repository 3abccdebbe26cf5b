"""The parity test of a score from its sums, with Comp's columns for numbers and for probabilities of membership."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from .._protocol.questions import TAIL, ParityFacts, ScoreFacts
from .._protocol.source import CompColumns, Reply, Sums
from .._protocol.vectors import ColumnSet, VectorName
from .._records.evidence import ParityResult
from .._rows.groups import GroupColumns, Groups, Membership
from .._stats.arrays import is_discrete, standardised
from .._stats.blocks import dense, side_by_side
from .._stats.parity_result import SMALL_GROUP, InsufficientEvidence, ParityTest, size_cautions
from .._stats.ranks import features_of
from .._stats.rcot import NULL, ParitySums, ScoreShape, SensitiveShape, conclude, overlap_cautions
from .._types import Floats, Ints
from .coefficient_test import significant

_VARIANCE_PLACES = 9  # so that noise does not make a constant feature vary
UNWEIGHTED = "The parity test takes the rows as they were sampled, without their weights."
_TESTED_PER_NUMBER, _PRODUCTS_PER_NUMBER = 4, 6  # columns


def no_test(*warnings: str) -> ParityResult:
    return ParityResult(statistic=None, p_value=None, warnings=list(warnings))


@dataclass(frozen=True)
class Tested:
    """The features of a sensitive column, with the sums by them and by their squares."""

    shape: SensitiveShape
    sums: Sums
    by_squares: Sums
    warnings: list[str]

    @classmethod
    def of_groups(cls, groups: Groups, sums: Sums, among: Sequence[int] | None = None) -> "Tested | None":
        """Each group's indicator, which is its own square. It is None where no two groups can be shown."""
        everyone = np.arange(len(groups.names)) if among is None else np.array(among, int)
        if len(chosen := everyone[groups.sizes[everyone] >= groups.floor]) < 2:
            return None
        warnings = size_cautions([groups.names[group] for group in chosen], groups.sizes[chosen])
        chosen = chosen[1:] if len(everyone) == 2 else chosen  # one of two says it all
        rows = round(groups.sizes[everyone].sum())
        shape = SensitiveShape.of_groups(groups.sizes[chosen], rows, [groups.names[group] for group in chosen])
        own = sums.times(groups.mixing[:, chosen])
        return cls(shape, own, own, warnings)


def uneven_p(facts: ScoreFacts, tested: Tested, among: Sums, gap: float) -> float | None:
    """The test's p-value among some groups, for a difference beyond a gap of so many of the score's deviations.

    The adjusted gap is judged by its own limit, and in enough rows the test would find the least of gaps.
    """
    if facts.parity is None:
        return None
    try:
        return significant(conclude(*_centred(tested, among, facts.parity, gap))[1], 2)
    except InsufficientEvidence:
        return None


def where_uneven(by_group: Sums, names: Sequence[str], judged: Sequence[int], base: int) -> str:
    """A sentence on the band, or the tail, in which a judged group differs most clearly from the reference."""
    rows, merit, squares, tail = (by_group.of(VectorName.BY_BAND, part).values for part in range(4))
    found = [(0.0, "")]
    for group in (each for each in judged if each != base):
        pair, large = [group, base], np.flatnonzero(rows[:, [group, base]].min(axis=1) >= SMALL_GROUP)
        own, other = (f"“{names[each]}”" for each in pair)
        for band in large.tolist():
            means = merit[band, pair] / rows[band, pair]
            error = np.sqrt(np.sum((squares[band, pair] / rows[band, pair] - means**2).clip(1e-9) / rows[band, pair]))
            way = "worse" if means[0] < means[1] else "better"
            place = f"in tenth {band + 1} of what the controls predict, counted from the least favourable"
            found.append(
                (abs(means[0] - means[1]) / error, f"They differ most {place}: {own} fare {way} than {other}.")
            )
        shares = tail[:, pair].sum(axis=0) / rows[:, pair].sum(axis=0)
        error = np.sqrt(TAIL * np.sum(1 / rows[:, pair].sum(axis=0)))
        sentence = (
            f"They differ most in the tail: {shares[0]:.0%} of {own} are among those who fare worst for their "
            f"controls, against {shares[1]:.0%} of {other}."
        )
        found.append((abs(shares[0] - shares[1]) / error, sentence))
    return max(found)[1]


def parity_result(facts: ScoreFacts, tested: Tested | None, grouped: Sums, seed: int, digits: int) -> ParityResult:
    """The test among the rows that have a group, whose sums are `grouped`."""
    warnings = tuple(map(str, facts.parity_warnings))
    if tested is None:
        return no_test(*warnings, "Insufficient evidence: fewer than two groups are large enough.")
    warnings += tuple(tested.warnings)
    if facts.parity is None:
        return no_test(*warnings)
    sums, shape, features = _centred(tested, grouped, facts.parity)
    try:
        statistic, p_value = (significant(each, digits) for each in conclude(sums, shape, features))
    except InsufficientEvidence as error:
        return no_test(str(error), *warnings)
    is_weighted = "weight" in grouped.of(VectorName.FIGURES).shape.labels
    warnings += (*overlap_cautions(sums, features), *([UNWEIGHTED] if is_weighted else []))
    test = ParityTest("rcot", statistic, p_value, features.rows, NULL, seed, warnings)
    return ParityResult(**asdict(test), by_groups=False)  # report.json holds only the fields that are set


def _centred(
    tested: Tested, grouped: Sums, facts: ParityFacts, gap: float = 0.0
) -> tuple[ParitySums, ScoreShape, SensitiveShape]:
    """The sums of the test, and the shapes of its two sides. `gap` widens the margin.

    Each sensitive feature is centred on its mean in the rows that have a group, and is 0 in the rest. So it does not
    matter that the rest's scores lie higher or lower.
    """
    rows, total, squares = (
        each.of(VectorName.MOMENTS).table.loc["rows"].to_numpy() for each in (grouped, tested.sums, tested.by_squares)
    )
    mean = total / rows

    def centred(name: VectorName, part: str | int = "") -> Floats:
        return np.asarray(tested.sums.of(name, part).values - mean * grouped.of(name, part).values)

    given, squares = centred(VectorName.GIVEN), (squares - rows * mean**2).clip(0)
    variances = tested.by_squares[VectorName.VARIANCES] - 2 * mean * tested.sums[VectorName.VARIANCES]
    variances += mean**2 * grouped[VectorName.VARIANCES]
    for number in range(len(facts.shares)):
        variances[number] -= 2 * np.sum(given * centred(VectorName.VARIANCE_TERMS, number), axis=0)
    sums = ParitySums(centred(VectorName.SCORE_FEATURES), variances, squares - np.sum(given**2, axis=0))
    moments = np.vstack([(squares / rows).round(_VARIANCE_PLACES), tested.shape.moments[1:]])
    shape = ScoreShape(np.array(facts.moments).T, np.array(facts.shares), facts.margin + gap)
    return sums, shape, replace(tested.shape, rows=round(rows.item()), moments=moments)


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
        names = [name for name in shape.names if name not in hidden]
        shape = SensitiveShape(shape.rows, shape.moments[:, kept], shape.shares[kept], names)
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
