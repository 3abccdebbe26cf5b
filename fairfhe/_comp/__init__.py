"""Comp: everything that sees plain data or holds the secret key."""
