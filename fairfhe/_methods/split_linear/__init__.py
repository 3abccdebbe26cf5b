"""Least squares when ML keeps its own columns, and multiplies Comp's encrypted ones by them.

Turns: Inquiry and Ids → Matched. After the keys and each SensitiveColumn, SplitProducts → Lengths and Sums, once for
all fits. For each score, ScoreSums → Scored, Lengths and Sums. For each sensitive feature, BinSums → Binned,
Lengths and Sums. A review has the same turns, and no fit.
"""

from ..._limits import MAX_TERMS
from ..._needs import Needs

NEEDS = Needs(
    name="split_linear",
    kind="linear",
    solve="comp",
    split=True,
    most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
    refreshes=False,
)
