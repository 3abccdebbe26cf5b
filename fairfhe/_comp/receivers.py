"""Comp's part in one fit. Each receiver answers one of ML's learners and returns a checked estimate."""

from collections.abc import Sequence

import numpy as np

from .._types import Floats
from . import check
from .check import Estimate, Tolerance
from .design import Design
from .session import Session


class LinearFromSums:
    """Solves the normal equations from the decrypted cross-products, which come once."""

    digits = 6  # decimal places of a standard error that are kept: far above the noise
    tolerance = Tolerance(coef=1e-3, se=1e-3)

    def __init__(self, session: Session, design: Design) -> None:
        self._session, self._design = session, design
        self._products: Floats | None = None

    def fit(self, columns: Sequence[int]) -> Estimate:
        job, target, chosen = self._session.job, self._design.target, list(columns)
        if self._products is None:
            self._products = self._session.cross_products(job.layout.plan(range(len(job.names)), job.sources))
        square, with_target = self._products[np.ix_(chosen, chosen)], self._products[chosen, target]
        inverse = invert(square)
        coef = np.linalg.solve(square, with_target).astype(np.float64)
        variance = (self._products[target, target] - coef @ with_target) / (job.rows - len(chosen))
        estimate = Estimate(coef, inverse, variance)
        check.check_linear(self._design, columns, estimate, self.tolerance)
        return estimate


def invert(matrix: Floats) -> Floats:
    try:
        root = np.linalg.inv(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError as error:
        raise check.failed("the cross-products are not positive definite") from error
    return np.asarray(root.T @ root, dtype=np.float64)
