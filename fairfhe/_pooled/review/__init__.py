"""A review of a table that holds both the score and the sensitive columns. Comp needs no help, and no encryption."""

from ..._needs import Needs

NEEDS = Needs(
    name="pooled_review", kind="linear", solve="comp", split=False, most_terms={}, uses_ml=False, refreshes=False
)
