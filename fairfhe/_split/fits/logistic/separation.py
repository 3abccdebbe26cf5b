"""A sensitive level with one outcome, which the cosines with the target show before any fit."""

import numpy as np

from ...._design.design import Design
from ...._fitting.convergence import separated

_NO_ROW = 1e-3  # of a row's mean weight; far above the noise of a cosine


def refuse_separating_level(design: Design, columns: list[int]) -> None:
    levels = [j for j in columns if design.terms[j].levels and not design.terms[j].is_share]
    rows = design.rows * design.means[levels]
    positives = design.covariance[levels, -1] * design.scale[levels] * design.scale[-1] + rows * design.means[-1]
    names = list(design.names(levels))
    if levels == columns and design.terms[0].column is None:
        names.append(f"the baseline level of {design.terms[columns[0]].column}")
        positives = np.append(positives, design.rows * design.means[-1] - positives.sum())
        rows = np.append(rows, design.rows - rows.sum())
    found = [
        name for name, count, hits in zip(names, rows, positives, strict=True) if min(hits, count - hits) < _NO_ROW
    ]
    if found:
        raise separated(found)
