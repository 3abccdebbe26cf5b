"""An additive stand-in for a score whose model is not at hand."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from .._data.columns import Column, Numbers, fill_of
from .._types import Floats
from .bins import bins_of

_MOST_ITERATIONS = 2000


def additive_parts(score: Floats, features: Mapping[str, Column], weights: Floats) -> dict[str, Floats]:
    """Least squares on each column's bins, and on a number itself. Columns that repeat each other share the credit."""
    if not features:
        return {}
    roots = np.sqrt(weights)
    blocks = {name: _block(column, weights) for name, column in features.items()}
    design = sparse.csr_array(sparse.hstack(list(blocks.values())).multiply(roots[:, None]))
    centred = score - np.average(score, weights=weights)
    scale = np.abs(centred).max() or 1.0
    coef = scale * lsmr(design, roots * centred / scale, atol=1e-12, btol=1e-12, maxiter=_MOST_ITERATIONS)[0]
    ends = np.cumsum([block.shape[1] for block in blocks.values()])
    return {name: block @ own for (name, block), own in zip(blocks.items(), np.split(coef, ends[:-1]), strict=True)}


def _block(column: Column, weights: Floats) -> sparse.csr_array:
    """With columns of length 1, on which the solver converges soonest."""
    bins, rows = bins_of(column), len(weights)
    block = sparse.csr_array((1 / np.sqrt(np.bincount(bins, weights))[bins], (np.arange(rows), bins)))
    if not isinstance(column, Numbers):
        return block
    values = np.nan_to_num(column.values - fill_of(column))
    values = values / (np.abs(values).max() or 1.0)
    values = values / (np.sqrt(weights @ values**2) or 1.0)
    return sparse.csr_array(sparse.hstack([block, sparse.csr_array(values[:, None])]))
