"""What Comp's logistic fits share: the quasi-Newton update, and the two ways to have no optimum."""

from collections.abc import Sequence

import numpy as np

from .._errors import AuditError, RunStatus, listing
from .._types import Floats


def bfgs(inverse: Floats, step: Floats, change: Floats) -> Floats:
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
