"""Sums by group: the holder's named vectors times Comp's columns. Every figure of a report is read from such sums."""
