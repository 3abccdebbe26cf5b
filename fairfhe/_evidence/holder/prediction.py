"""A boosted prediction of the score from the controls alone, which is one more control.

Straight lines cannot follow a rate sheet's steps or a knock-out rule. What they miss would count as a gap between
groups whose controls differ.
"""

import numpy as np
import pandas as pd

from ..._stats.arrays import standardised
from ..._types import Floats, Ints

PREDICTION = "(prediction)"  # its name among the controls
_TREES, _LEAVES, _RATE = 60, 8, 0.2
_LEAST_ROWS = 200  # with fewer, trees would fit only noise
_LEAST_OF_A_DECISION = 10
_MOST_TRAINING_ROWS = 100_000  # in each fold
_MOST_LEVELS = 255  # that the library takes as a category. More are taken in their order


def cross_fitted(score: Floats, given: pd.DataFrame, weights: Floats) -> Floats | None:
    """Each row's prediction by trees that were fitted on the other half of the rows. A decision's is in log-odds."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor  # slow to load

    is_decision = len(pd.unique(score)) == 2
    target = (score == score.max()) * 1.0 if is_decision else standardised(score[:, None])[:, 0].astype(np.float32)
    is_one_sided = is_decision and min(target.sum(), (1 - target).sum()) < _LEAST_OF_A_DECISION
    if len(score) < _LEAST_ROWS or not np.ptp(score) or is_one_sided:
        return None
    has_levels = [isinstance(kind, pd.CategoricalDtype) for kind in given.dtypes]
    columns = [each.cat.codes if levels else each for (_, each), levels in zip(given.items(), has_levels, strict=True)]
    x = np.column_stack([each.to_numpy(float) for each in columns])
    # The folds take turns along the sorted rows, so they follow from what the rows hold and not from their order.
    order = np.lexsort([weights, *x.T[::-1], target] if is_decision else [weights, target, *x.T[::-1]])
    x, target, weights, prediction = x[order], target[order], weights[order], np.empty(len(score))
    for fold in (0, 1):
        model = (HistGradientBoostingClassifier if is_decision else HistGradientBoostingRegressor)(
            max_iter=_TREES,
            max_leaf_nodes=_LEAVES,
            learning_rate=_RATE,
            l2_regularization=1.0,
            categorical_features=np.array(has_levels) & (x.max(axis=0) < _MOST_LEVELS),
            early_stopping=False,
            random_state=0,
        )
        trained = slice(1 - fold, None, 2 * -(-len(score) // (2 * _MOST_TRAINING_ROWS)))
        model.fit(x[trained], target[trained], sample_weight=weights[trained] if np.ptp(weights) else None)
        prediction[fold::2] = (model.decision_function if is_decision else model.predict)(x[fold::2])
    return _in_own_order(prediction, np.column_stack([x, target, weights]), order)


def _in_own_order(prediction: Floats, rows: Floats, order: Ints) -> Floats:
    """Rows that hold the same get one prediction, since nothing but their order put them in different folds."""
    runs = np.append(0, np.cumsum((rows[1:] != rows[:-1]).any(axis=1)))
    unsorted = np.empty(len(order))
    unsorted[order] = (np.bincount(runs, prediction) / np.bincount(runs))[runs]
    return unsorted
