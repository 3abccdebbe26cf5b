"""Comp's side of the evidence: the groups, and the figures that follow from their sums."""
