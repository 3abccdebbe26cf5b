"""Which of several independent estimates of one figure lie outside what chance allows."""

import numpy as np
from scipy.special import ndtri

from .._types import Floats


def outliers(estimates: Floats, errors: Floats, level: float) -> list[int]:
    """The places of the estimates that differ from the others' weighted mean, each by a two-sided test at `level`.

    The furthest is set aside before the rest are tested again, so that one shift does not make them all look odd.
    """
    critical, kept, found = -ndtri(level / 2), np.arange(len(estimates)), list[int]()
    while len(kept) > 1:
        values, weights = estimates[kept], errors[kept] ** -2.0
        others = 1 - np.eye(len(kept))
        means = others @ (weights * values) / (others @ weights)
        distances = np.abs(values - means) / np.sqrt(1 / weights + 1 / (others @ weights))
        if distances.max() <= critical:
            break
        if len(kept) == 2:  # nothing says which of two is the odd one
            return sorted(found + kept.tolist())
        found.append(int(kept[distances.argmax()]))
        kept = np.delete(kept, distances.argmax())
    return sorted(found)
