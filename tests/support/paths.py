"""Where the repository, the reference values and the optional real tables are."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "tests/reference"
STORED_53C1BBE = ROOT / "tests/release_53c1bbe/stored"
SHARED = ROOT.parent / "shared/data"
needs_shared_data = pytest.mark.skipif(not SHARED.is_dir(), reason="these tables may not be redistributed")
