"""Benchmarks. Run them from the checkout with `.venv/bin/python -m bench`."""
