"""The folder of public tables that may not be redistributed. CONTRIBUTING.md says where each comes from."""

import os
from pathlib import Path

PUBLIC_TABLES = Path(os.environ.get("FAIRFHE_DATA") or Path(__file__).parents[2] / "shared/data").absolute()
