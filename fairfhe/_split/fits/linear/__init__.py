"""Least squares on split data. The cosines that every split audit measures serve all its fits.

It has no turns of its own.
"""

from ...._limits import MAX_TERMS
from ...._needs import Needs

NEEDS = Needs(
    name="split_linear",
    comp=f"{__name__}.comp:SplitLinear",
    ml="fairfhe._split.ml:SplitMl",
    kind="linear",
    solve="comp",
    split=True,
    most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
    refreshes=False,
)
