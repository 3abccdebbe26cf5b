"""A review of a score that ML holds. With a cut-off and controls, the turns of `regression` give its odds ratios."""

from ..._limits import MAX_TERMS
from ..._needs import Needs

NEEDS = Needs(
    name="split_review",
    kind="linear",
    solve="comp",
    split=True,
    most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
    refreshes=False,
)
