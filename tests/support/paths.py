"""Where the repository, the reference values and the optional real tables are."""

from pathlib import Path

import pytest

from bench.tables import PUBLIC_TABLES

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "tests/reference"
STORED_53C1BBE = ROOT / "tests/release_53c1bbe/stored"
SHARED = PUBLIC_TABLES
needs_shared_data = pytest.mark.skipif(not SHARED.is_dir(), reason="FAIRFHE_DATA names no folder of public tables")
