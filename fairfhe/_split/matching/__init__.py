"""Matching the rows of the two files. ML names its rows, and Comp finds them in its own file without saying which."""
