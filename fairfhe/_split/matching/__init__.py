"""Matching the rows of the two files by their ids."""
