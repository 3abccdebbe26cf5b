"""Comp's check of a fit against its own rows, at O(rows × terms). It accepts or refuses; it never repairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._errors import AuditError
from .._types import Floats
from .design import Design

_PROBES = 16


@dataclass(frozen=True)
class Estimate:
    """A fit in the design's units. The covariance is `variance × inverse`."""

    coef: Floats
    inverse: Floats
    variance: float = 1.0


@dataclass(frozen=True)
class Tolerance:
    coef: float  # in standard errors
    se: float  # relative


def check_linear(design: Design, columns: Sequence[int], estimate: Estimate, tolerance: Tolerance) -> None:
    x = design.matrix[:, list(columns)]
    residual = design.matrix[:, [design.target]].toarray().ravel() - x @ estimate.coef
    variance = residual @ residual / (design.rows - len(columns))
    _require(abs(estimate.variance / variance - 1) <= tolerance.se / 2, "the residual variance is wrong")
    root = _probe(x, np.ones(design.rows), estimate.inverse, tolerance)
    # The score's length in the inverse's metric bounds every coefficient's error, in standard errors.
    error = np.linalg.norm(root.T @ (x.T @ residual)) / np.sqrt(variance)
    _require(error <= tolerance.coef, "the coefficients do not solve the score equation")


def _probe(x: sparse.csr_array, weights: Floats, inverse: Floats, tolerance: Tolerance) -> Floats:
    """With inverse = LLᵀ, the matrix Lᵀ(XᵀWX)L must leave random vectors unchanged. Returns L."""
    try:
        root: Floats = np.linalg.cholesky(inverse).astype(np.float64)
    except np.linalg.LinAlgError as error:
        raise failed("the covariance is not positive definite") from error
    # Never seeded: an ML that knew the probes could hide an error from them.
    probes = np.random.default_rng().standard_normal((len(inverse), _PROBES))
    image = root.T @ np.column_stack([x.T @ (weights * (x @ probe)) for probe in (root @ probes).T])
    # A variance has twice a standard error's tolerance. A quarter of that leaves room for unlucky probes.
    _require(np.linalg.norm(image - probes) / np.sqrt(_PROBES) <= tolerance.se / 2, "the standard errors are wrong")
    return root


def _require(passed: bool | np.bool_, problem: str) -> None:
    if not passed:
        raise failed(problem)


def failed(problem: str) -> AuditError:
    return AuditError(
        f"ML's result failed Comp's check: {problem}. Either ML left the protocol, or nearly collinear "
        "columns cost too much precision.",
        "check-failed",
    )
