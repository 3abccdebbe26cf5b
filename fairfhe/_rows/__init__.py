"""Comp's choice of the rows to examine, and its count of those that were left out."""
