"""The tests, in folders named after the packages that they test."""

import os

import pytest

# Both must come before conftest.py imports NumPy and the support package.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tests already run side by side
pytest.register_assert_rewrite("tests.support")
