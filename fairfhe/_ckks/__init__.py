"""CKKS arithmetic with public keys only. Nothing here can decrypt."""
