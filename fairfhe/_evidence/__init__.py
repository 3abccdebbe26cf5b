"""The score's side of the evidence: plain vectors over the rows, which are then summed by group.

Whoever holds the score runs this: Comp for a pooled table, and ML for split data.
"""
