"""With split data Comp has no rows to check a fit against. It can still bound what noise may have done to it."""

import numpy as np

from ..._comp.check import LINEAR, Estimate
from ..._errors import AuditError
from ..._types import Bools

# The error of one cosine. A test holds both SEAL back ends to the first figure.
CKKS_NOISE = 2e-11
_ROUND_OFF = 1e-15


def require_precise(estimate: Estimate, encrypted: Bools, rows: int, *, weighted: bool) -> None:
    """Refuses a linear fit that noise could move beyond the tolerance. `encrypted` marks Comp's columns."""
    coef, inverse, inflation = estimate.coef, estimate.inverse, np.diag(estimate.inverse)
    # Only the cosines between a column of Comp's and one of ML's, the target among them, were encrypted.
    own, theirs = np.linalg.norm(coef[encrypted]), np.hypot(np.linalg.norm(coef[~encrypted]), 1)
    score_error = CKKS_NOISE * np.sqrt(inflation[~encrypted].sum() * own**2 + inflation[encrypted].sum() * theirs**2)
    score_error += _ROUND_OFF * np.sqrt(inflation.sum()) * (own + theirs)
    residual_error = 2 * CKKS_NOISE * own * theirs + _ROUND_OFF * (own + theirs) ** 2
    if weighted:  # the cosines among Comp's own columns were encrypted too
        score_error += CKKS_NOISE * np.sqrt(inflation[encrypted].sum()) * own
        residual_error += CKKS_NOISE * own**2
    mixing = np.linalg.norm(inverse[:, encrypted], axis=1) * np.linalg.norm(inverse[:, ~encrypted], axis=1)
    variance = max(estimate.variance, np.finfo(float).tiny)
    se_error = residual_error / (2 * variance * (rows - len(coef))) + CKKS_NOISE * np.max(mixing / inflation)
    if score_error / np.sqrt(variance) > LINEAR.coef or se_error > LINEAR.se:
        raise AuditError(
            "The columns are so nearly collinear, or fit the target so nearly exactly, that noise could move a result "
            "beyond its tolerance. Leave out a column that all but repeats others or the target.",
            "check-failed",
        )
