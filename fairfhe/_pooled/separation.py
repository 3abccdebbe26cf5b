"""Separation: data on which an unpenalised logistic fit has no optimum."""

from collections.abc import Sequence

import numpy as np

from .._design.matrix import DesignMatrix
from .._design.terms import Term, values_of
from .._fitting.convergence import separated


def refuse_separating_column(design: DesignMatrix, permitted: Sequence[int]) -> None:
    """Finds the common cases, one level or one number, before anything is encrypted."""
    sample = design.sample
    columns, positive = {**sample.features, **sample.sensitive}, sample.target == 1
    terms = [design.terms[j] for group in (permitted, *design.sensitive.values(), design.rest) for j in group]
    intercept = terms[0].column is None
    tested = [term for term in terms if term.column is not None]
    levels: dict[str, list[str]] = {}
    for term in (term for term in tested if not term.is_share):
        levels.setdefault(str(term.column), []).extend(term.levels or ())
    found = []
    for term in tested:
        values = values_of(term, columns, sample.rows)
        for above, below in ((values[positive], values[~positive]), (values[~positive], values[positive])):
            if above.min() >= below.max() if intercept else above.min() >= 0 >= below.max():
                found.append(term.name)
    for name, others in levels.items():
        baseline = values_of(Term(name, name, tuple(others)), columns, sample.rows) == 0
        if intercept and len(others) > 1 and baseline.any() and np.ptp(sample.target[baseline]) == 0:
            found.append(f"the baseline level of {name}")
    if found:
        raise separated(found)


def refuse_separation(design: DesignMatrix, columns: Sequence[int]) -> None:
    """Looks for any direction along which no row's likelihood falls. It is slow, so it runs after a failure."""
    from scipy.optimize import linprog

    rows = design.matrix[:, list(columns)].multiply(1 / design.largest[list(columns)]).tocsr()
    best = linprog(-rows.sum(axis=0), A_ub=-rows, b_ub=np.zeros(design.rows), bounds=(-1, 1))
    if best.x is not None and (rows @ best.x).max() > 1e-4:
        names = design.names([j for j, weight in zip(columns, best.x, strict=True) if abs(weight) > 1e-6])
        raise separated(names, together=True)
