"""The evidence on a score. Its holder turns it into named vectors, and Comp reads their sums by group."""
