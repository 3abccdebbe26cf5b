"""Sums of ML's plain vectors times Comp's encrypted columns."""
