"""The holder's side of the evidence: a score, and the vectors that describe it."""
