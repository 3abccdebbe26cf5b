"""Sums, matrices and functions on ciphertexts, and the workers that share the rows. It has public keys only."""
