"""What a clustered fit of statsmodels becomes under the conventions of docs/pricing.md."""

import numpy as np
import pandas as pd
from scipy import stats


def clustered(fit, name, clusters, members, reference, weights=1.0, nested=0):
    """A group's error, bounds and p-value. `nested` counts the fit's terms that lie within one cluster."""
    totals = [
        pd.Series(np.asarray(each * weights, float)).groupby(np.asarray(clusters)).sum()
        for each in (members, reference)
    ]
    law = stats.t(max(1, min(each.sum() ** 2 / (each**2).sum() for each in totals) - 2))
    left = len(clusters) - len(fit.params)
    value, error = fit.params[name], fit.bse[name] * np.sqrt(left / (left + nested))
    return error, value - law.isf(0.025) * error, value + law.isf(0.025) * error, 2 * law.sf(abs(value) / error)
