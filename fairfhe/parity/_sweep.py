"""A continuous sensitive feature, split at one threshold after another."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from .._stats.arrays import Data, aligned, vector
from .._stats.parity_result import InsufficientEvidence, ParityTest
from .._stats.rcot import rcot
from ._kci import MOST_ROWS, kci


def threshold_sweep(
    score: Data,
    sensitive: Data,
    given: Data | None = None,
    *,
    thresholds: Sequence[float],
    seed: int = 0,
    test: Callable[..., ParityTest] | None = None,
) -> pd.DataFrame:
    """Tests the split `sensitive >= threshold` at each threshold. One split alone can hide a dependence.

    `test` is `rcot` or `kci`. The default is the paper's, `kci`, for as many rows as it takes.
    """
    score, sensitive, given = aligned(score=score, sensitive=sensitive, given=given)
    values = vector(sensitive, "The sensitive feature")
    test = test or (kci if len(values) <= MOST_ROWS else rcot)

    def outcome(above: Data) -> tuple[float, float, str]:
        if above.all() or not above.any():
            return np.nan, np.nan, "Undefined: every row is on one side."
        try:
            found = test(score, above, given, seed=seed)
        except InsufficientEvidence as error:
            return np.nan, np.nan, str(error)
        return found.statistic, found.p_value, " ".join(found.warnings)

    rows = [(at, (values >= at).sum(), *outcome(values >= at)) for at in thresholds]
    return pd.DataFrame(rows, columns=["threshold", "at_or_above", "statistic", "p_value", "warnings"])
