"""Least squares from one matrix of encrypted cross-products, which Comp decrypts and solves.

Turns: CrossProducts → Sums, in the first fit only.
"""

from ..._limits import MAX_TERMS
from ..._needs import Needs

NEEDS = Needs(
    name="linear_at_comp",
    comp=f"{__name__}.comp:LinearAtComp",
    ml=f"{__name__}.ml:CrossProductsMl",
    kind="linear",
    solve="comp",
    split=False,
    most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
)
