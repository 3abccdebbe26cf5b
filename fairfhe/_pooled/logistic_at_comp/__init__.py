"""Logistic regression by Comp's Newton steps on ML's encrypted gradients and Hessians.

Turns: Point → Sums and Curvature → Sums, until the fit has converged.
"""

from ..._limits import MAX_TERMS
from ..._needs import Needs

NEEDS = Needs(
    name="logistic_at_comp",
    comp=f"{__name__}.comp:LogisticAtComp",
    ml=f"{__name__}.ml:DerivativesMl",
    kind="logistic",
    solve="comp",
    split=False,
    most_terms={"interactive": MAX_TERMS},
)
