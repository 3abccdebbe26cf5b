"""Logistic regression on split data. Its turns are those of `regression`, once for each sensitive feature."""

from ...._limits import MAX_TERMS_SPLIT_LOGISTIC
from ...._needs import Needs

NEEDS = Needs(
    name="split_logistic",
    comp=f"{__name__}.comp:SplitLogistic",
    ml="fairfhe._split.ml:SplitMl",
    kind="logistic",
    solve="comp",
    split=True,
    most_terms={"none": MAX_TERMS_SPLIT_LOGISTIC, "interactive": MAX_TERMS_SPLIT_LOGISTIC},
    refreshes=False,
)
