"""Split data: ML keeps its own columns, and multiplies Comp's encrypted ones by them.

Turns: Inquiry → a Roster of ids for each file, and Matched. Then the keys. For each question, any new SensitiveColumn,
then Ask → Answered, Lengths and Sums.
"""

from .._limits import MAX_TERMS
from .._needs import Needs

# For a review or a score test, which have no fitter.
SUMS_ONLY = Needs(
    name="split_review",
    comp="",
    ml=f"{__name__}.ml:SplitMl",
    solve="comp",
    split=True,
    most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
    refreshes=False,
)
