"""The audit of the CryptoCredit paper: its algorithms, and the ways to fit its models."""
