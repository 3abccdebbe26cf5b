"""What noise may have done to a fit whose sums have passed their check."""

import numpy as np

from ...._errors import AuditError, RunStatus
from ...._fitting.check import LINEAR, Estimate
from ...._types import Bools

# The error of one cosine, unless the check measures more. A test holds both SEAL back ends to the first figure.
CKKS_NOISE = 3e-11
_ROUND_OFF = 1e-15


def require_precise(estimate: Estimate, encrypted: Bools, rows: int, mismatch: float) -> None:
    """Refuses a linear fit that noise could move beyond the tolerance. `encrypted` marks Comp's columns."""
    noise = max(CKKS_NOISE, mismatch)
    coef, inverse, inflation = estimate.coef, estimate.inverse, np.diag(estimate.inverse)
    # Every cosine of one of Comp's columns was encrypted. The target is among ML's.
    own, theirs = np.linalg.norm(coef[encrypted]), np.hypot(np.linalg.norm(coef[~encrypted]), 1)
    score_error = noise * np.sqrt(inflation[~encrypted].sum() * own**2 + inflation[encrypted].sum() * theirs**2)
    score_error += _ROUND_OFF * np.sqrt(inflation.sum()) * (own + theirs)
    residual_error = 2 * noise * own * theirs + _ROUND_OFF * (own + theirs) ** 2
    score_error += noise * np.sqrt(inflation[encrypted].sum()) * own
    residual_error += noise * own**2
    mixing = np.linalg.norm(inverse[:, encrypted], axis=1) * np.linalg.norm(inverse[:, ~encrypted], axis=1)
    variance = max(estimate.variance, np.finfo(float).tiny)
    se_error = residual_error / (2 * variance * (rows - len(coef))) + noise * np.max(mixing / inflation)
    if score_error / np.sqrt(variance) > LINEAR.coef or se_error > LINEAR.se:
        raise AuditError(
            "The columns are so nearly collinear, or fit the target so nearly exactly, that noise could move a result "
            "beyond its tolerance. Leave out a column that all but repeats others or the target.",
            RunStatus.CHECK_FAILED,
        )
