"""Least squares on split data. The cosines that every split audit measures serve all its fits.

It has no turns of its own. A parity test takes this method too, and asks for no fit.
"""

from ...._limits import MAX_TERMS
from ...._needs import Needs

NEEDS = Needs(
    name="split_linear",
    kind="linear",
    solve="comp",
    split=True,
    most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
    refreshes=False,
)
