"""Least squares solved under encryption by ML's learner.

Turns: Train → Trained.
"""

from ..._limits import MAX_TERMS_AT_ML, MAX_TERMS_BOOTSTRAPPED
from ..._needs import Needs

NEEDS = Needs(
    name="linear_at_ml",
    comp=f"{__name__}.comp:LinearAtMl",
    ml="fairfhe._pooled.ml:SolvingMl",
    kind="linear",
    solve="ml",
    split=False,
    most_terms={"interactive": MAX_TERMS_AT_ML, "bootstrap": MAX_TERMS_BOOTSTRAPPED},
)
