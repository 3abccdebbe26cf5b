"""Comp's keys, its link to ML, and its display of progress."""
