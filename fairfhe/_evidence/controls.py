"""The controls as they enter the holder's regressions, with their fixed effects and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from .._protocol.questions import MOST_CONTROLS, ClusterFacts
from .._rows.roles import ControlColumns
from .._stats.arrays import labels, standardised
from .._stats.blocks import ENTRIES_AT_ONCE, RotatedIndicators, formed, gram, row_blocks, side_by_side
from .._threads import in_threads
from .._types import Floats, Ints

PREDICTION = "(prediction)"  # the name, among the controls, of their boosted prediction of the score
_TREES, _LEAVES, _RATE = 60, 8, 0.2
_LEAST_ROWS = 200  # with fewer, trees would fit only noise
_LEAST_OF_A_DECISION = 10
_MOST_TRAINING_ROWS = 100_000  # in each fold
_MOST_LEVELS = 255  # that the library takes as a category. More are taken in their order
_DEPENDENT = 1e-10  # the share of a control's variance below which it only repeats others


@dataclass(frozen=True)
class Absorbed:
    """A factor whose fixed effects are taken out by subtracting each level's mean. Each has a positive weight."""

    codes: Ints  # each row's level, from 0
    weights: Floats  # of the rows

    @cached_property
    def level_weights(self) -> Floats:
        return np.asarray(np.bincount(self.codes, self.weights), float)

    @property
    def count(self) -> int:
        return len(self.level_weights)

    @cached_property
    def indicators(self) -> sparse.csr_array:
        """A column for each level. They are orthonormal under the weights, and span the constant."""
        rows = len(self.codes)
        entries = self.level_weights[self.codes] ** -0.5
        return sparse.csr_array((entries, self.codes, np.arange(rows + 1)), (rows, self.count))

    @property
    def weighted_indicators(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.diags_array(self.weights) @ self.indicators)

    @cached_property
    def rotated(self) -> RotatedIndicators:
        """The indicators under one secret rotation, for split data. `rotated[rows, :]` is a block of rows."""
        return RotatedIndicators.drawn(self.codes, self.level_weights**-0.5)

    def demeaned(self, values: Floats) -> Floats:
        """A vector, or each column of a matrix, less its weighted mean in each level."""
        return np.asarray(values - self.indicators @ (self.weighted_indicators.T @ values))


@dataclass(frozen=True)
class Clusters:
    """The clusters within which the errors of the adjusted figures may be correlated. Each has a row."""

    codes: Ints  # each row's cluster, from 0

    @cached_property
    def facts(self) -> ClusterFacts:
        sizes = np.bincount(self.codes).astype(float)
        return ClusterFacts(count=len(sizes), effective=int(sizes.sum() ** 2 // (sizes @ sizes)))

    def nests(self, levels: Ints) -> bool:
        """Whether each level of a factor lies within one cluster."""
        of_level = np.zeros(levels.max() + 1, np.int64)
        of_level[levels] = self.codes
        return bool((of_level[levels] == self.codes).all())

    def weighted_indicators(self, weights: Floats) -> sparse.csr_array:
        """A column for each cluster, with the weights of its rows."""
        return sparse.csr_array((weights, self.codes, np.arange(len(weights) + 1)), (len(weights), self.facts.count))

    def totals(self, values: Floats) -> Floats:
        """Each cluster's total of each column."""
        return np.column_stack([np.bincount(self.codes, column) for column in values.T])

    def rotated_anew(self) -> RotatedIndicators:
        """The clusters' indicators under a new secret rotation, which keeps the sum of their totals' squares."""
        return RotatedIndicators.drawn(self.codes, np.ones(self.facts.count))


@dataclass(frozen=True)
class Controls:
    """The controls in the holder's rows."""

    # Orthonormal under the weights, with the constant first. Beside an absorbed factor there is no constant, every
    # column has a mean of 0 in each level, and there may be no column.
    basis: Floats
    weights: Floats
    absorbed: Absorbed | None = None
    clusters: Clusters | None = None
    nested: int = 0  # the terms that are effects within one cluster

    @property
    def terms(self) -> int:
        return int(self.basis.shape[1]) + (self.absorbed.count if self.absorbed else 0)

    def residual(self, values: Floats) -> Floats:
        """What the controls leave unexplained."""
        if self.absorbed:
            values = self.absorbed.demeaned(values)
        return np.asarray(values - self.basis @ (self.basis.T @ (self.weights * values)))


def controls_of(read: ControlColumns, weights: Floats) -> Controls | None:
    """Numbers as they are, levels as indicators, and one factor absorbed. None if they are too many for the rows."""
    if read.width >= min(MOST_CONTROLS, len(weights)):
        return None
    largest, levels = read.factors()
    absorbed = None if largest is None else Absorbed(_codes(largest), weights)
    clusters = Clusters(_codes(read.clusters.iloc[:, 0])) if read.clusters.shape[1] else None
    columns = [cells.to_numpy(float) for _, cells in read.given.select_dtypes("number").items()]
    for column in levels:
        codes, names = labels(column, "What is given", MOST_CONTROLS)
        columns += [codes == code for code in range(len(names))]
    values, total = side_by_side(columns) if columns else np.zeros((len(weights), 0)), weights.sum()

    def centre(column: Floats) -> None:
        column[:] = standardised(column[:, None])[:, 0]
        column[:] = absorbed.demeaned(column) if absorbed else column - weights @ column / total

    in_threads(centre, list(values.T))
    mixture, constant = _orthonormalising(values, weights), np.full((len(weights), int(not absorbed)), total**-0.5)
    basis = formed(len(weights), lambda rows: np.hstack([constant[rows], values[rows] @ mixture]))
    controls = Controls(basis, weights, absorbed, clusters)
    return replace(controls, nested=_nested_terms(read, clusters, controls.terms)) if clusters else controls


def _nested_terms(read: ControlColumns, clusters: Clusters, terms: int) -> int:
    """How many of the terms belong to columns whose every level lies within one cluster. The constant is not one."""
    largest, others = read.factors()
    factors = others if largest is None else [largest, *others]
    crossing = [column for column in factors if not clusters.nests(_codes(column))]
    if len(crossing) == len(factors):
        return 0
    counted = 1 + read.given.select_dtypes("number").shape[1] + sum(column.nunique() - 1 for column in crossing)
    return max(0, terms - counted)


def _codes(factor: "pd.Series[str]") -> Ints:
    """Each row's level, numbered without the levels that no row has."""
    return np.asarray(pd.factorize(factor)[0], np.int64)


def _orthonormalising(values: Floats, weights: Floats) -> Floats:
    squares, axes = np.linalg.eigh(gram(len(values), lambda rows: np.sqrt(weights[rows, None]) * values[rows]))
    kept = squares > _DEPENDENT * weights.sum()
    return np.asarray(axes[:, kept] / np.sqrt(squares[kept]))


def _lexical_ranks(keys: Sequence[Floats]) -> Ints:
    """Each row's place among the distinct rows, sorted by the first key, then by the second, and so on.

    Several keys at a time are sorted as one integer, and those that part no more rows are not read.
    """
    rows = len(keys[0])
    joined, count = np.zeros(rows, np.int64), 1
    for key in keys:
        if count * rows > np.iinfo(np.int64).max:
            distinct, joined = np.unique(joined, return_inverse=True)
            if (count := len(distinct)) == rows:
                return joined
        codes, values = pd.factorize(key, sort=True, use_na_sentinel=False)
        joined, count = joined * len(values) + codes, count * len(values)
    return np.unique(joined, return_inverse=True)[1]


def cross_fitted(score: Floats, given: pd.DataFrame, weights: Floats) -> Floats | None:
    """Each row's prediction by trees that were fitted on the other half of the rows. A decision's is in log-odds.

    It is one more control. Straight lines cannot follow a rate sheet's steps or a knock-out rule, and what they miss
    would count as a gap between groups whose controls differ.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor  # slow to load

    is_decision = len(pd.unique(score)) == 2
    target = (score == score.max()) * 1.0 if is_decision else standardised(score[:, None])[:, 0].astype(np.float32)
    is_one_sided = is_decision and min(target.sum(), (1 - target).sum()) < _LEAST_OF_A_DECISION
    if len(score) < _LEAST_ROWS or not np.ptp(score) or is_one_sided:
        return None
    has_levels = [isinstance(kind, pd.CategoricalDtype) for kind in given.dtypes]
    columns = [each.cat.codes if levels else each for (_, each), levels in zip(given.items(), has_levels, strict=True)]
    numbers = [np.asarray(each, float) for each in columns]
    # The folds take turns along the sorted rows, so they follow from what the rows hold and not from their order.
    ranks = _lexical_ranks([target, *numbers, weights] if is_decision else [*numbers, target, weights])
    order = np.argsort(ranks)
    x, target, weights = np.column_stack(numbers).take(order, axis=0), target[order], weights[order]
    is_category = [levels and each.max() < _MOST_LEVELS for each, levels in zip(numbers, has_levels, strict=True)]
    prediction = np.empty(len(score))
    for fold in (0, 1):
        model = (HistGradientBoostingClassifier if is_decision else HistGradientBoostingRegressor)(
            max_iter=_TREES,
            max_leaf_nodes=_LEAVES,
            learning_rate=_RATE,
            l2_regularization=1.0,
            categorical_features=np.array(is_category),
            early_stopping=False,
            random_state=0,
        )
        trained = slice(1 - fold, None, 2 * -(-len(score) // (2 * _MOST_TRAINING_ROWS)))
        model.fit(x[trained], target[trained], sample_weight=weights[trained] if np.ptp(weights) else None)
        predict, own = model.decision_function if is_decision else model.predict, x[fold::2]
        blocks = row_blocks(len(own), ENTRIES_AT_ONCE)  # each of which stays in the cache for all the trees
        prediction[fold::2] = np.concatenate([predict(own[rows]) for rows in blocks])
    # Rows that hold the same get one prediction, since nothing but their order put them in different folds.
    runs = ranks[order]
    return np.asarray((np.bincount(runs, prediction) / np.bincount(runs))[ranks])
