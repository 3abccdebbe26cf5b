"""Logistic regression solved under encryption by ML's learner. Comp says when it has converged.

Turns: Penalty, after the rows. Then Train → Trained, and Continue → Trained until the fit has converged.
"""

from ..._limits import MAX_TERMS_AT_ML, MAX_TERMS_BOOTSTRAPPED
from ..._needs import Needs

NEEDS = Needs(
    name="logistic_at_ml",
    comp=f"{__name__}.comp:LogisticAtMl",
    ml=f"{__name__}.ml:LogisticSolvingMl",
    kind="logistic",
    solve="ml",
    split=False,
    most_terms={"interactive": MAX_TERMS_AT_ML, "bootstrap": MAX_TERMS_BOOTSTRAPPED},
)
