"""Reading a CSV of a million rows, against `pandas.read_csv`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from fairfhe._tables.files import read_table

ROWS = 1_000_000
_REPEATS = 3
_SCENARIO = """
[data]
path = "loans.csv"
target = "approved"
positive = "1"
sensitive = ["sex"]
features = ["income", "loan", "rate", "ratio", "months", "score", "purpose", "region"]
"""


def loans(rows: int) -> pd.DataFrame:
    """Ten columns: decimals, nearly all distinct in two of them, whole numbers and text."""
    rng = np.random.default_rng(0)
    score = rng.integers(300, 851, rows)
    columns = {
        "income": rng.lognormal(11, 0.5, rows).round(2),
        "loan": rng.integers(1000, 900_000, rows),
        "rate": rng.uniform(2, 12, rows).round(3),
        "ratio": rng.random(rows).round(8),
        "months": rng.integers(0, 360, rows),
        "score": score,
        "purpose": rng.choice(["purchase", "refinance", "home improvement", "other"], rows),
        "region": rng.choice(["North", "South", "East", "West", "Central"], rows),
        "sex": rng.choice(["Female", "Male"], rows),
        "approved": (rng.logistic(600, 80, rows) < score).astype(int),
    }
    return pd.DataFrame(columns)


def _least_seconds(job: Callable[[], object]) -> float:
    seconds = []
    for _ in range(_REPEATS):
        started = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def _process_seconds(*arguments: str | Path) -> float:
    return _least_seconds(lambda: subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL))


def convert_all(path: Path) -> None:
    table = read_table(path)
    for name in table.names:
        table.column(name)


def measure() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        path, scenario = Path(folder, "loans.csv"), Path(folder, "loans.toml")
        loans(ROWS).to_csv(path, index=False)
        scenario.write_text(_SCENARIO)
        pandas_call = _least_seconds(lambda: pd.read_csv(path))
        pandas_process = _process_seconds("-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", path)
        reading = _least_seconds(lambda: convert_all(path))
        dry_run = _process_seconds("-m", "fairfhe.actors", "run", scenario, "--dry-run")
        init = _process_seconds("-m", "fairfhe.actors", "init", path)
    runs = {
        "Reading and converting every column, in process": {"seconds": reading, "pandas_seconds": pandas_call},
        "`run --dry-run`, whole process": {"seconds": dry_run, "pandas_seconds": pandas_process},
        "`init`, whole process": {"seconds": init, "pandas_seconds": pandas_process},
    }
    return {"rows": ROWS, "runs": runs}
