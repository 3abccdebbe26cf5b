"""Comp's check of a fit against its own rows, and the two ways for a logistic fit to have no optimum.

The check costs O(rows × terms). It accepts or refuses, and never repairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._errors import AuditError, RunStatus, listing
from .._rows.sample import DesignMatrix
from .._types import Floats

_PROBES = 16
_MOST_JOINT_ERROR = 0.1  # in the variance of any combination of terms; the bound on each term's own needs it small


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


# How far an encrypted fit may be from the plain one. The README promises these.
LINEAR = Tolerance(coef=1e-3, se=1e-3)
LOGISTIC = Tolerance(coef=1e-2, se=1e-3)


def solve_linear(products: Floats, columns: list[int], rows: int) -> Estimate:
    """The normal equations, from cross-products whose last column is the target's."""
    square, with_target = products[np.ix_(columns, columns)], products[columns, -1]
    inverse = invert(square)
    coef = np.linalg.solve(square, with_target)
    return Estimate(coef, inverse, (products[-1, -1] - coef @ with_target) / (rows - len(columns)))


def check_linear(design: DesignMatrix, columns: Sequence[int], estimate: Estimate, tolerance: Tolerance) -> None:
    x = design.matrix[:, list(columns)]
    residual = design.matrix[:, [-1]].toarray().ravel() - x @ estimate.coef
    variance = residual @ residual / (design.rows - len(columns))
    _require(abs(estimate.variance / variance - 1) <= tolerance.se / 2, "the residual variance is wrong")
    root = _probe(x, np.ones(design.rows), np.zeros(len(columns)), estimate.inverse, tolerance)
    # The score's length in the inverse's metric bounds every coefficient's error, in standard errors.
    error = np.linalg.norm(root.T @ (x.T @ residual)) / np.sqrt(variance)
    _require(error <= tolerance.coef, "the coefficients do not solve the score equation")


def check_logistic(design: DesignMatrix, columns: Sequence[int], estimate: Estimate, tolerance: Tolerance) -> None:
    chosen = list(columns)
    x, penalty = design.matrix[:, chosen], design.penalty[chosen]
    miss = expit(-(x @ estimate.coef))  # the probability given to the wrong label
    root = _probe(x, design.weights * miss * (1 - miss), penalty, estimate.inverse, tolerance)
    whitened = root.T @ (x.T @ (design.weights * miss) - penalty * estimate.coef)
    # Under separation the score fades away, while Newton's next step stays long.
    drift = np.abs(root @ whitened * design.typical[chosen]).max()
    solved = np.linalg.norm(whitened) * np.sqrt(design.weight_scale) <= tolerance.coef and drift <= 10 * tolerance.coef
    _require(solved, "the coefficients do not solve the score equation")


def _probe(x: sparse.csr_array, weights: Floats, penalty: Floats, inverse: Floats, tolerance: Tolerance) -> Floats:
    """Returns L, where inverse = LLᵀ, after checking that Lᵀ(XᵀWX + penalty)L leaves random vectors unchanged."""
    try:
        root: Floats = np.linalg.cholesky(inverse).astype(np.float64)
    except np.linalg.LinAlgError:
        raise failed("the covariance is not positive definite") from None

    def error_on(probes: Floats) -> Floats:
        images = [x.T @ (weights * (x @ probe)) + penalty * probe for probe in (root @ probes).T]
        return np.asarray((root.T @ np.column_stack(images) - probes) / np.sqrt(_PROBES))

    # Never seeded: an ML that knew the probes could hide an error from them.
    probes = np.random.default_rng().standard_normal((len(inverse), _PROBES))
    error = float(np.linalg.norm(error_on(probes)))  # bounds the relative error of any combination's variance
    if tolerance.se / 2 < error <= _MOST_JOINT_ERROR:  # too blunt for nearly collinear terms
        # If that matrix is I + E, a term in direction u has its variance off by uᵀEu − (Eu)ᵀ(I + E)⁻¹(Eu).
        per_term = root / np.sqrt(np.diag(inverse))[:, None]
        moved = error_on(per_term.T @ probes)
        second_order = min(error, float(np.linalg.norm(moved))) ** 2 / (1 - error)
        error = float(np.linalg.norm(per_term @ moved)) + second_order
    # A variance has twice a standard error's tolerance. A quarter of that leaves room for unlucky probes.
    _require(error <= tolerance.se / 2, "the standard errors are wrong")
    return root


def _require(passed: bool | np.bool_, problem: str) -> None:
    if not passed:
        raise failed(problem)


def failed(problem: str) -> AuditError:
    return AuditError(
        f"ML's result failed Comp's check: {problem}. Either ML left the protocol, or nearly collinear "
        "columns cost too much precision.",
        RunStatus.CHECK_FAILED,
    )


def invert(matrix: Floats) -> Floats:
    try:
        root = np.linalg.inv(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError as error:
        raise failed("its matrix is not positive definite") from error
    return np.asarray(root.T @ root, dtype=np.float64)


def bfgs(inverse: Floats, step: Floats, change: Floats) -> Floats:
    """The quasi-Newton update of an inverse Hessian, after a step that changed the gradient so much."""
    if (curvature := step @ change) <= 0:
        return inverse
    # Away from the start the likelihood flattens in every direction at once, so all steps should lengthen.
    inverse = inverse * np.clip(curvature / (change @ inverse @ change), 1, 2)
    project = np.eye(len(step)) - np.outer(step, change) / curvature
    return np.asarray(project @ inverse @ project.T + np.outer(step, step) / curvature)


def not_converged(why: str) -> AuditError:
    return AuditError(
        f"The logistic fit did not converge: {why}. There is no verdict. Try a larger model.ridge, "
        "or trim extreme values.",
        RunStatus.NOT_CONVERGED,
    )


def separated(terms: Sequence[str], *, together: bool = False) -> AuditError:
    verb = "settles" if len(terms) == 1 else "together settle" if together else "settle"
    return AuditError(
        f"Separation: {listing(terms)} {verb} the outcome of some rows, so the logistic fit has no optimum and there "
        "is no verdict. Set model.ridge (1.0 is mild), or join rare levels with data.merge.",
        RunStatus.SEPARATION,
    )
