"""Logistic regression in the CryptoCredit paper's own mode: ML takes every step under encryption, and bootstraps.

Comp decrypts a fit's coefficients and its Hessian, and re-encrypts nothing.

Turns: Penalty, after the rows. Then, for each fit, Preconditioner and Train → a Stepped for each step, and Trained.
Continue → the same, until the fit has converged. Last, Curvature → Sums.
"""

from ..._limits import MAX_TERMS_STEPPED
from ..._needs import Needs

NEEDS = Needs(
    name="logistic_bootstrapped",
    comp=f"{__name__}.comp:LogisticBootstrapped",
    ml=f"{__name__}.ml:SteppingMl",
    kind="logistic",
    solve="comp",
    split=False,
    most_terms={"bootstrap": MAX_TERMS_STEPPED},
    bootstraps_in_clear=True,
)
