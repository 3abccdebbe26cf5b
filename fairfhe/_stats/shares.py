"""Approval rates by regression on probabilities of membership.

Weighting by the probabilities pulls the groups together. The regression does not, if they are calibrated and say
nothing of the outcome beyond the group.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._types import Floats
from .figures import GroupStatus
from .intervals import put_interval


def add_linear_ratio(
    figures: pd.DataFrame, gram: Floats, approved: Floats, rows: float, confidence: float = 0.95
) -> None:
    """Adds each group's adverse impact ratio by regression to `figures`.

    `gram` is the shares' cross-products, and `approved` their sums over the approved rows.
    `rows` is the effective number of rows. A group that is not in `figures` may follow those that are.
    """
    base, count = int(figures["reference"].argmax()), len(figures)
    inverse = np.linalg.pinv(gram, rcond=1e-10, hermitian=True)
    rates = inverse @ approved
    variance = max(0.0, approved.sum() - rates @ approved) / max(1.0, rows - len(rates))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = rates / rates[base]
        spread = np.diag(inverse) - 2 * ratio * inverse[base] + ratio**2 * inverse[base, base]
        reach = ndtri(0.5 + confidence / 2) * np.sqrt(variance * spread.clip(0)) / rates[base]
    estimable = np.isclose(np.diag(inverse @ gram), 1, atol=1e-4)
    compared = (figures["status"] == GroupStatus.OK) & ~figures["reference"]
    shown = compared & estimable[:count] & estimable[base] & (rates[base] > 0)
    value, low, high = (each[:count].clip(0) for each in (ratio, ratio - reach, ratio + reach))
    put_interval(figures, "adverse_impact_ratio_linear", value, low, high, shown.to_numpy())
