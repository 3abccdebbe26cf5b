"""ML: everything that computes on ciphertexts. It imports nothing from `_comp`."""
